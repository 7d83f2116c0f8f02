/* One run of a shell command in the sandbox, with a deadline. Its output is kept, never parsed. */
#pragma once

#include "session/supervisor/core/session.h"

enum { CHECK_OUTPUT_MAX = 256 << 10 };

struct check_run {
	int status;
	bool overdue;
	struct buf output; /* The end of it. */
	int64_t dropped;   /* Bytes before that. */

	struct session *session;
	void (*done)(struct session *s);
	struct task *task;
	struct event *reading, *deadline;
};

/* `done` is called once, from the loop, unless the run is freed first. */
struct check_run *check_run_start(struct session *s, const char *command, int64_t timeout_ms,
				  void (*done)(struct session *s));

/* Before `done`, only once the sandbox is gone. Accepts NULL. */
void check_run_free(struct check_run *r);
