/* What subcommands print and ask. Text is escaped here, so callers pass it as it is. */
#pragma once

#include "base/js.h"

/* One line on stdout; one line on stderr after "bellglass: ". */
PRINTF(1, 2) void print_line(const char *fmt, ...);
PRINTF(1, 2) void print_notice(const char *fmt, ...);
PRINTF(1, 2) void print_aside(const char *fmt, ...); /* On stderr, as it is. */

/* Redraws a progress bar on stderr, if that is a terminal. A NULL `what` erases it. */
void print_progress(const char *what, int64_t done, int64_t total);

void print_json(const json_t *value); /* One line on stdout. */

/* Prints cells, row after row, in aligned columns. The first row is the heading. */
void print_table(const struct strv *cells, size_t columns);

/* Asks on the terminal. Returns 0 for yes; the error for no terminal names --yes. */
int print_confirm(const char *question, struct err *e);
