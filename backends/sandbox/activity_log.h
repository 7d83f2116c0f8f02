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

/* Notes an execve that is held in the kernel, and reads its arguments. False for a repeat. */
bool activity_log_command(struct activity_log *activity_log, const struct seccomp_notif *call,
			  struct strv *argv);

/* Notes a held call that is being refused, and who made it. Its name is lent until the next. */
const char *activity_log_blocked(struct activity_log *activity_log,
				 const struct seccomp_notif *call, struct sandbox_program *by);

/* Sets the members "commands" and, if anything can be refused, "blocked". */
void activity_log_describe(const struct activity_log *activity_log, bool confined, json_t *out);
