/* The files that processes have mapped shared, and so can change without raising an event. */
#pragma once

#include "session/supervisor/core/session.h"

/* Adds the paths below `root`. With `writable`, only those that it can write to now. */
void mapped_add(const char *root, long long pid, bool writable, struct strv *out);

/* The same for each of the sandbox's processes. */
void mapped_add_inside(struct session *s, const char *root, bool writable, struct strv *out);
