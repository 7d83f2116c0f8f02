/*
 * The jailed process that reads one task's terminal. Over its socket the supervisor sends:
 *   attach, with a client's socket and frame     input {data}     text {history, drain}
 * and gets:
 *   ready, or failed {error}     size {rows, cols}     modes {text}     text {text}, in order
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct screen_server_plan {
	int control, terminal;
	int rows, cols;
	size_t scrollback;
	const char *modes; /* The last that an earlier process reported, or NULL for the first. */
	int delay_ms;      /* Before the terminal is first read. */
};

/* In a forked child. */
_Noreturn void screen_server_run(const struct screen_server_plan *plan);
