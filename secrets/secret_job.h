/* Slow work on the host, done in a child so that the loop runs on. What it prints is a secret. */
#pragma once

#include "base/strv.h"
#include "secrets/secret.h"

struct event_base;
struct secret_job;

struct secret_job_spec {
	const char *name; /* Of the process. */
	int fd;           /* The child's standard input, or -1. */
	int timeout_ms;

	/* Runs in the child. It writes its result to `out` and returns 0, or fills e. */
	int (*work)(void *input, int out, struct err *e);
	void *input;

	/* Takes the result, which is NULL after a failure. The job is gone by then. */
	void (*done)(void *arg, struct secret *result, const struct err *e);
	void *arg;
};

struct secret_job *secret_job_start(struct event_base *loop, const struct secret_job_spec *spec,
				    struct err *e);
void secret_job_cancel(struct secret_job *job); /* Without calling done. Accepts NULL. */
