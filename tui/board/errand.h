/*
 * Runs a subcommand for the board, as a child, so that a key does exactly what the command does and
 * never holds up the window. Its question, if it asks one, is put to the user.
 */
#pragma once

#include "tui/core/state.h"

enum errand_shows {
	ERRAND_MESSAGE, /* Its last line, in the bar. */
	ERRAND_STARTED, /* It prints the name of a new session. */
	ERRAND_PAGE,    /* All that it prints. */
	ERRAND_PATCH,
};

struct errand_order {
	const char *words[6]; /* Those after the program's name. */
	enum errand_shows shows;
	const char *question;  /* If not NULL, it runs only after a yes. */
	bool may_ask;          /* It has questions of its own. Needs ERRAND_PAGE. */
	const char *return_to; /* If not NULL, its page leads back to that line of the board. */
};
void errand_run(struct app *app, const struct errand_order *order);

/* Whether the open dialog is an errand's page. */
bool errand_is_shown(const struct app *app);

/* Waits briefly for those that are under way. */
void errand_close_all(struct app *app);
