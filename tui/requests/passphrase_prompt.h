/*
 * Answers that may need the vault's passphrase, and the prompt for it. The prompt opens only on the
 * reply to the user's own answer, and nothing of the agent's is on the screen while it is open.
 */
#pragma once

#include "tui/core/rpc.h"

/* Makes a call that answers the request in call.about, and asks for the passphrase if need be. */
void passphrase_prompt_call(struct app *app, struct rpc call);

void passphrase_prompt_close(struct app *app);
void passphrase_prompt_input(struct app *app, const struct input *in);
void passphrase_prompt_draw(struct app *app, struct rect frame);
