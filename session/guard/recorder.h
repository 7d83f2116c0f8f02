/* The rule that notes what the agent reads and changes, and saves what a change would destroy. */
#pragma once

#include "session/guard/rule/context.h"

struct recorder *recorder_new(const struct guard_context *c, struct err *e);
void recorder_free(struct recorder *r); /* Accepts NULL. */
void recorder_receive(struct recorder *r, const json_t *message);

/* These are as in guard.h. The recorder is asked last, and never about a partial change. */
void recorder_opened(struct recorder *r, const char *path);
int recorder_begin(struct recorder *r, const struct file_change *change);
void recorder_end(struct recorder *r, const struct file_change *change, int error);
