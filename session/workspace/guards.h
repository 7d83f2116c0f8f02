/* A rename on the host removes a mount over the name. This puts the sandbox's guards back. */
#pragma once

#include "session/session.h"

/* Watches the plan's guards. Call it before the sandbox starts. */
struct guards *guards_new(struct session *s);
void guards_free(struct guards *g); /* Accepts NULL. */

/* Adds the directories that have come to exist since. Accepts NULL. */
void guards_rewatch(const struct guards *g);

int guards_fd(const struct guards *g); /* Its inotify descriptor, or -1. */
