/*
 * The latest commands that a watched sandbox started, and the latest system calls it was refused.
 */
#pragma once

#include <linux/seccomp.h>

#include "backends/sandbox/sandbox.h"

struct trail {
	json_t *commands, *blocked;
	uint32_t last_pid; /* Of the latest command. */
};
void trail_free(struct trail *trail);

/* Each notes a call that is held in the kernel. */
void trail_command(struct trail *trail, const struct seccomp_notif *call);
void trail_blocked(struct trail *trail, const struct seccomp_notif *call);

/* Sets the members "commands" and, if anything can be refused, "blocked". */
void trail_describe(const struct trail *trail, bool confined, json_t *out);
