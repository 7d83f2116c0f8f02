/* The rule that makes a write wait for the user if it would have the host run code. */
#pragma once

#include "session/guard/holds/messages.h"
#include "session/guard/rule/context.h"

struct holds *holds_new(const struct guard_context *c,
			const struct holds_setup *setup); /* Borrows. */
void holds_learn(struct holds *h, const struct hold_host_file *file);
void holds_answer(struct holds *h, const struct hold_answer *answer);
void holds_meet(struct holds *h, const char *path);

/* Whether what the file says could make the host run code. It need not exist yet. */
bool holds_cover(struct holds *h, const struct file_ref *file);

/* These are as in guard.h. */
int holds_begin(struct holds *h, const struct file_change *change);
void holds_end(struct holds *h, const struct file_change *change, int error);
