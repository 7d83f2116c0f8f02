/* One run of the user's ssh, which carries a link to `bellglass serve` on another machine. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/buf.h"

struct event_base;

struct ssh_target {
	const char *host, *program;
	char link[33]; /* The name by which the other side finds the link again. */
};

struct ssh {
	pid_t pid; /* 0 unless it runs. */
	bool asks; /* It may use the terminal, and what it says is shown on stderr. */
	struct event *errors;
	struct buf line;
	size_t shown;
	char said[200]; /* Its last line, which may be the other machine's. */
};

/* Gives the ends of the carrier. `asks` must be set, and the rest zero. */
int ssh_start(struct ssh *ssh, struct event_base *loop, const struct ssh_target *target,
	      bool resume, int carrier[2], struct err *e);

/* Waits that long for it to end by itself, and then ends it. Returns its own status, or -1. */
int ssh_finish(struct ssh *ssh, int patience_ms);

/* Says why a run that ended with that status never reached bellglass, and what to do. */
void ssh_explain(const struct ssh *ssh, const struct ssh_target *target, int status, struct err *e);
