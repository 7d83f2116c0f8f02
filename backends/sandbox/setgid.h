/*
 * Setting a directory's setgid bit, which is harmless and which `git init --shared` does. No filter
 * can tell a directory from a file, and a task could swap them after a look. So the guest init
 * makes the call for it, in a way that only a directory can take.
 */
#pragma once

#include <linux/seccomp.h>

#include "backends/sandbox/backend.h"

/* True if the call is such a chmod, and will be answered. `refused` hears if it was for a file. */
bool setgid_attend(struct sandbox *box, int listener, const struct seccomp_notif *call,
		   void (*refused)(struct watch *watch, const struct seccomp_notif *call));
