#include "session/worker/index/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/param.h>

struct shared {
	const struct pool_job *job;
	atomic_size_t next, helpers;
	atomic_bool failed;
	struct err *error;
};

static void work(struct shared *s, size_t thread)
{
	const struct pool_job *job = s->job;
	struct err e = { 0 };
	size_t first;

	while (!s->failed && (first = atomic_fetch_add(&s->next, job->step)) < job->count)
		for (size_t i = first; i < MIN(first + job->step, job->count); i++) {
			if (job->run(job->arg, thread, i, &e) == 0)
				continue;
			if (!atomic_exchange(&s->failed, true))
				*s->error = e;
			break;
		}
}

static void *help(void *arg)
{
	struct shared *s = arg;

	work(s, ++s->helpers);
	return NULL;
}

static size_t processors(void)
{
	cpu_set_t set;

	return sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t)CPU_COUNT(&set) : 1;
}

int pool_run(const struct pool_job *job, struct err *e)
{
	struct shared shared = { .job = job, .error = e };
	pthread_t threads[POOL_THREADS];
	size_t available = job->threads > 1 ? processors() : 1, started = 1;

	while (started < MIN(job->threads, MIN(available, POOL_THREADS)) &&
	       pthread_create(&threads[started], NULL, help, &shared) == 0)
		started++;
	work(&shared, 0);
	while (--started)
		pthread_join(threads[started], NULL);
	return shared.failed ? -1 : 0;
}
