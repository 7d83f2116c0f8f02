/*
 * The latest commands that a watched sandbox started, and the latest system calls it was refused.
 */
#pragma once

#include <linux/seccomp.h>

#include "backends/sandbox/sandbox.h"

struct activity_log {
	json_t *commands, *blocked;
	uint32_t last_pid; /* Of the latest command. */
};
void activity_log_free(struct activity_log *activity_log);

/* Each notes a call that is held in the kernel. */
void activity_log_command(struct activity_log *activity_log, const struct seccomp_notif *call);
void activity_log_blocked(struct activity_log *activity_log, const struct seccomp_notif *call);

/* Sets the members "commands" and, if anything can be refused, "blocked". */
void activity_log_describe(const struct activity_log *activity_log, bool confined, json_t *out);
