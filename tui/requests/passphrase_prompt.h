/*
 * Answers that may need the vault's passphrase, and the prompt for it. The prompt opens only on the
 * reply to the user's own answer, and nothing of the agent's is on the screen while it is open.
 */
#pragma once

#include "tui/core/state.h"

/* Answers `row` with a call, taking args, and says `outcome` once that has worked. */
void passphrase_prompt_call(struct app *app, const char *op, json_t *args, const json_t *row,
			    const char *outcome);

void passphrase_prompt_close(struct app *app);
void passphrase_prompt_input(struct app *app, const struct input *in);
void passphrase_prompt_draw(struct app *app, struct rect frame);
