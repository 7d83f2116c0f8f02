/* The rule that makes a write wait for the user if it would have the host run code. */
#pragma once

#include "session/guard/rule/context.h"

struct holds *holds_new(const struct guard_context *c, struct err *e);
void holds_free(struct holds *h); /* Accepts NULL. */
void holds_receive(struct holds *h, const json_t *message);
void holds_meet(struct holds *h, const char *path, unsigned char type);

/* Whether what the file says could make the host run code. It need not exist yet. */
bool holds_cover(struct holds *h, const struct file_ref *file);

/* These are as in guard.h. */
int holds_begin(struct holds *h, const struct file_change *change);
void holds_end(struct holds *h, const struct file_change *change, int error);
