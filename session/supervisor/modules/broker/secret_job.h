/* Slow work on the host, done in a child so that the loop runs on. What it prints is a secret. */
#pragma once

#include "base/strv.h"
#include "secrets/secret.h"

struct event_base;
struct errand;

struct errand_spec {
	const char *name; /* Of the process. */
	int fd;           /* The child's standard input, or -1. */
	int timeout_ms;

	/* Runs in the child. It writes its result to `out` and returns 0, or fills e. */
	int (*work)(void *input, int out, struct err *e);
	void *input;

	/* Takes the result, which is NULL after a failure. The errand is gone by then. */
	void (*done)(void *arg, struct secret *result, const struct err *e);
	void *arg;
};

struct errand *errand_start(struct event_base *loop, const struct errand_spec *spec, struct err *e);
void errand_cancel(struct errand *errand); /* Without calling done. Accepts NULL. */
