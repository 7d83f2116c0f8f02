/*
 * Git and editors save a config file by writing another beside it and renaming that. The host's
 * rename passes no guard, so the agent must not touch such a file unless it has made it.
 */
#pragma once

#include "session/guard/holds/hold_index.h"

/* `own` is a table that the caller keeps for these two. */
bool hold_saves_disturbs(struct hold_index *x, const struct dict *own,
			 const struct file_change *change);

/* After a change that has been made. */
void hold_saves_note(struct hold_index *x, struct dict *own, const struct file_change *change);
