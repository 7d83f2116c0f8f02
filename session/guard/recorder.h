/* The rule that notes what the agent reads and changes, and saves what a change would destroy. */
#pragma once

#include "session/guard/messages.h"
#include "session/guard/rule/context.h"

/* Without a setup it records nothing. */
struct recorder *recorder_new(const struct guard_context *c, struct record_setup *setup,
			      struct err *e);
void recorder_seen(struct recorder *r);
void recorder_answer(struct recorder *r, const struct record_answer *given); /* NULL: retry. */

/* These are as in guard.h. The recorder is asked last, and never about a partial change. */
void recorder_note_read(struct recorder *r, const char *path);
int recorder_begin(struct recorder *r, const struct file_change *change);
void recorder_end(struct recorder *r, const struct file_change *change, int error);
