/*
 * Answers that may need the vault's passphrase, and the prompt for it. The prompt opens only on the
 * reply to the user's own answer, and nothing of the agent's is on the screen while it is open.
 */
#pragma once

#include "tui/app/state.h"

/* Answers `row` with a call, taking args, and says `outcome` once that has worked. */
void unlock_call(struct app *app, const char *op, json_t *args, const json_t *row,
		 const char *outcome);

void unlock_close(struct app *app);
void unlock_input(struct app *app, const struct input *in);
void unlock_draw(struct app *app, struct rect frame);
