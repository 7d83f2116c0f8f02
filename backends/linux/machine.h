/* What this machine has to give, and what one process has taken of it. Sizes are in bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct machine_memory {
	int64_t total;
	int64_t spare; /* What can still be had, swap included. */
	int64_t held;  /* By programs and tmpfs, so that it cannot simply be dropped. */
};
struct machine_memory machine_memory(void);

/* How many processes and threads this user can have. */
int64_t machine_tasks(void);

struct footprint {
	pid_t pid;
	bool running; /* Or ready to, or waiting for a disk. */
	int64_t threads;
	int64_t anonymous, shared; /* Resident. A page counts in full for each who maps it. */
	int64_t written;           /* To disks, so far, and by the children that it has reaped. */
};
bool machine_footprint(pid_t pid, struct footprint *out); /* False if it is gone. */

/* Divides each page among those who map it. That walks the page tables, so it is slow. */
void machine_apportion(struct footprint *f);

/* The oom_score_adj with which a sandbox's processes are killed before the user's own. */
int machine_expendable_score(void);
void machine_expend(pid_t pid); /* Gives it that score, if it is dumpable. */
