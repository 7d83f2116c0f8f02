/* Where each key goes: to a prompt, to an action, or to the program in the focused pane. */
#pragma once

#include "tui/core/state.h"

void keys_open(struct app *app);
void keys_close(struct app *app);

void keys_input(struct app *app, const struct input *in); /* Anything but the mouse. */

/*
 * Delivers what was held back for a call's reply. A key may switch sessions, so this is not for a
 * client's callback.
 */
void keys_replay(struct app *app);

void keys_forget(struct app *app); /* Wipes what is held back. */
