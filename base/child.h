/* Child processes. Each is reaped by whoever started it: nothing here or elsewhere waits for -1. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/strv.h"

struct event_base;

/*
 * Forks. The child is called `name` (15 bytes show), dies with its parent, has default signal
 * handling except that SIGPIPE is ignored, and keeps only descriptors 0 to 2 and those in keep. It
 * must end with _exit, and must not touch the parent's event loop.
 */
pid_t child_fork(const char *name, const int *keep, size_t count, struct err *e);

/*
 * Restores SIGPIPE and runs a program. Returns only on failure, with 126 or 127 as a shell would.
 * A NULL env stands for child_environment's.
 */
int child_exec(const char *path, char *const argv[], char *const env[]);

/* Reaps pid and returns its status as a shell gives it: 128+N for signal N. -1 on timeout. */
int child_wait(pid_t pid, int timeout_ms);

/* Kills and reaps pid, if it is above 0. */
void child_kill(pid_t pid);

/* Reaps pid from the event loop and calls done, after which the watch is gone. */
struct child_watch *child_watch(struct event_base *loop, pid_t pid,
				void (*done)(void *arg, int status), void *arg, struct err *e);

/* Reaps pid from the event loop, and tells nobody. Nothing is left if the loop is freed first. */
void child_abandon(struct event_base *loop, pid_t pid);

/* Waits for a watched child without the loop or done. After timeout_ms, kills it and returns -1. */
int child_watch_finish(struct child_watch *watch, int timeout_ms);

/* Kills and reaps a watched child without calling done. Accepts NULL. */
void child_cancel(struct child_watch *watch);

/*
 * Says, once for the process and its forks, how to list the directories that any agent could have
 * written. The list is costly, so it is made only when a program lies outside the system's own.
 */
void child_distrust(void (*list)(struct strv *dirs));

/* Whether an absolute path leads through no distrusted directory. */
bool child_out_of_reach(const char *path);

/*
 * Finds a host program on PATH, then in the system's directories. Relative entries are passed over,
 * and so is any path that leads through a distrusted directory or one of `writable` (or NULL).
 */
char *child_find(const char *name, const struct strv *writable);

/*
 * This process's environment for a host program. PATH leaves out the same, and so does each
 * variable that tells a loader or an interpreter where to find code.
 */
void child_environment(const struct strv *writable, struct strv *env);

struct child_job {
	char *const *argv; /* argv[0] is a path. */
	char *const *env;  /* NULL: child_environment's. */
	const char *dir;   /* NULL: "/". */
	const char *input; /* Its standard input; NULL for none. */
	struct buf *out;   /* Standard output, or NULL to drop it. */
	struct buf *errors;
	size_t max;     /* The most that is kept of each; 0 means 1 MiB. */
	int timeout_ms; /* 0 means 30 seconds. */
};

/* Runs a job to its end. Returns its status, or -1 if it could not start or timed out. */
int child_run(const struct child_job *job, struct err *e);

/* Starts a job and returns its pid. Its output goes to these descriptors; -1 drops it. */
pid_t child_spawn(const struct child_job *job, int out, int errors, struct err *e);

/* Turns a forked child into the job, with these descriptors; -1 stands for /dev/null. */
_Noreturn void child_become(const struct child_job *job, const int stdio[3]);
