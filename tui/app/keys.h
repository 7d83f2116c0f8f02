/* Where each key goes: to a prompt, to an action, or to the program in the focused pane. */
#pragma once

#include "tui/core/state.h"

void keys_open(struct app *app);
void keys_close(struct app *app);

void keys_input(struct app *app, const struct input *in); /* Anything but the mouse. */

/* Whether the prefix was the last key. */
bool keys_prefixed(const struct app *app);

/*
 * Between these, what is typed for a pane is kept back. They bracket a call whose reply may open
 * the passphrase prompt, so that a passphrase typed ahead never reaches the agent. They nest.
 */
void keys_hold(struct app *app);
void keys_release(struct app *app);

/* Wipes what is held, and lets keys through again. */
void keys_forget(struct app *app);
