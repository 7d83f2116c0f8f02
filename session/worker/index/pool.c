#include "session/worker/index/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/param.h>

struct shared {
	const struct pool_job *job;
	atomic_size_t next;
	atomic_bool failed;
	struct err *error;
};

struct per_thread {
	struct shared *shared;
	size_t number;
	pthread_t thread;
};

static void *work(void *arg)
{
	const struct per_thread *self = arg;
	struct shared *s = self->shared;
	const struct pool_job *job = s->job;
	struct err e = { 0 };
	size_t first;

	while (!s->failed && (first = atomic_fetch_add(&s->next, job->step)) < job->count)
		for (size_t i = first; i < MIN(first + job->step, job->count); i++) {
			if (job->run(job->arg, self->number, i, &e) == 0)
				continue;
			if (!atomic_exchange(&s->failed, true))
				*s->error = e;
			break;
		}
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
	struct per_thread threads[POOL_THREADS] = { { .shared = &shared } };
	size_t wanted = MIN(job->threads, POOL_THREADS), started = 1;

	if (wanted > 1) {
		size_t available = processors();

		wanted = MIN(wanted, available);
	}
	for (; started < wanted; started++) {
		threads[started] = (struct per_thread){ .shared = &shared, .number = started };
		if (pthread_create(&threads[started].thread, NULL, work, &threads[started]) != 0)
			break;
	}
	work(&threads[0]);
	while (--started)
		pthread_join(threads[started].thread, NULL);
	return shared.failed ? -1 : 0;
}
