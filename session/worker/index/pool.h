/* Runs a loop on several threads. They last only as long as the loop. */
#pragma once

#include <stddef.h>

#include "base/err.h"

enum { POOL_THREADS = 8 };

struct pool_job {
	size_t count;
	size_t step;    /* How many neighbouring items a thread takes at a time. */
	size_t threads; /* At most; the processors set a limit too. */
	/* Thread 0 is the caller's. The first failure ends the loop. */
	int (*run)(void *arg, size_t thread, size_t index, struct err *e);
	void *arg;
};

int pool_run(const struct pool_job *job, struct err *e);
