/* Questions in the bar: a line of text, or yes or no. One at a time, and it has all the keys. */
#pragma once

#include "tui/core/rpc.h"

/* Each has a history of its own. Commands are completed too. */
enum prompt_kind {
	PROMPT_COMMAND,
	PROMPT_SEARCH,
	PROMPT_RULE,
	PROMPT_COMMENT,
	PROMPT_TASK,
	PROMPT_KINDS
};

/* Gets text that is trimmed and not empty. */
typedef void prompt_done_fn(struct app *app, const char *text, json_t *about);

void prompt_open(struct app *app);
void prompt_close(struct app *app);

/* Takes `about`, which may be NULL, and lends it to done. */
void prompt_ask(struct app *app, enum prompt_kind kind, const char *label, const char *initial,
		prompt_done_fn *done, json_t *about);

/* Asks, and on yes makes the call, which it takes. */
PRINTF(3, 4) void prompt_confirm(struct app *app, struct rpc call, const char *fmt, ...);

void prompt_cancel(struct app *app);
bool prompt_active(const struct app *app);
void prompt_input(struct app *app, const struct input *in);

/* Writes the question, and what could be typed next. Returns the cursor's column. */
int prompt_render(const struct app *app, int width, struct line *out, struct line *help);
