#include "session/fileserver/threads.h"

#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

enum { THREADS_MAX = 32, STACK_SIZE = 256 << 10 };

enum job_kind { DROP_PAGES, DROP_NAME, SYNC, SYNC_DATA };

struct job {
	TAILQ_ENTRY(job) link;
	enum job_kind kind;
	uint64_t node; /* 0 for a sync. */
	int64_t added;
	fuse_req_t req;
	int fd;
	uint32_t *done;
	char name[];
};
TAILQ_HEAD(jobs, job);

struct threads {
	struct fuse_session *fuse;
	pthread_mutex_t lock;
	pthread_cond_t wanted;
	struct jobs waiting, running;
	unsigned count, idle;
	int ended;
};

struct threads *threads_new(struct fuse_session *fuse)
{
	struct threads *p = xcalloc(1, sizeof *p);

	*p = (struct threads){ .fuse = fuse,
			       .lock = PTHREAD_MUTEX_INITIALIZER,
			       .wanted = PTHREAD_COND_INITIALIZER,
			       .ended = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) };
	TAILQ_INIT(&p->waiting);
	TAILQ_INIT(&p->running);
	return p;
}

int threads_fd(const struct threads *p)
{
	return p->ended;
}

static void run(const struct threads *p, const struct job *job)
{
	if (job->kind == DROP_PAGES) {
		fuse_lowlevel_notify_inval_inode(p->fuse, job->node, 0, 0);
	} else if (job->kind == DROP_NAME) {
		fuse_lowlevel_notify_inval_entry(p->fuse, job->node, job->name, strlen(job->name));
	} else {
		int result = job->kind == SYNC ? fsync(job->fd) : fdatasync(job->fd);
		int error = result < 0 ? errno : 0;

		close(job->fd);
		fuse_reply_err(job->req, error);
		__atomic_store_n(job->done, 0, __ATOMIC_RELEASE);
	}
}

/* One node takes one thread at most, so that a directory which stays locked holds up no other. */
static struct job *next_job(const struct threads *p)
{
	struct job *job, *other;

	TAILQ_FOREACH (job, &p->waiting, link) {
		TAILQ_FOREACH (other, &p->running, link)
			if (job->node && other->node == job->node)
				break;
		if (!other)
			return job;
	}
	return NULL;
}

static void *work(void *arg);

/* With the lock held. */
static void find_thread(struct threads *p)
{
	pthread_attr_t small;
	pthread_t thread;

	if (p->idle || p->count == THREADS_MAX) {
		pthread_cond_signal(&p->wanted);
		return;
	}
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, STACK_SIZE);
	if (pthread_create(&thread, &small, work, p) == 0) {
		p->count++;
		p->idle++;
	}
	pthread_attr_destroy(&small);
}

static void *work(void *arg)
{
	struct threads *p = arg;

	pthread_mutex_lock(&p->lock);
	for (struct job *job;; free(job)) {
		while (!(job = next_job(p)))
			pthread_cond_wait(&p->wanted, &p->lock);
		TAILQ_REMOVE(&p->waiting, job, link);
		TAILQ_INSERT_TAIL(&p->running, job, link);
		p->idle--;
		if (next_job(p))
			find_thread(p);
		pthread_mutex_unlock(&p->lock);
		run(p, job);
		pthread_mutex_lock(&p->lock);
		TAILQ_REMOVE(&p->running, job, link);
		p->idle++;
		if (job->node)
			eventfd_write(p->ended, 1);
	}
	return NULL;
}

static void add(struct threads *p, const struct job *like, const char *name)
{
	size_t size = strlen(name) + 1;
	struct job *job = xcalloc(1, sizeof *job + size);

	*job = *like;
	job->added = clock_ms();
	memcpy(job->name, name, size);
	pthread_mutex_lock(&p->lock);
	TAILQ_INSERT_TAIL(&p->waiting, job, link);
	find_thread(p);
	pthread_mutex_unlock(&p->lock);
}

void threads_drop_pages(struct threads *p, uint64_t node)
{
	add(p, &(struct job){ .kind = DROP_PAGES, .node = node }, "");
}

void threads_drop_name(struct threads *p, uint64_t parent, const char *name)
{
	add(p, &(struct job){ .kind = DROP_NAME, .node = parent }, name);
}

void threads_sync(struct threads *p, fuse_req_t req, int fd, bool data_only, uint32_t *done)
{
	add(p,
	    &(struct job){
		    .kind = data_only ? SYNC_DATA : SYNC, .req = req, .fd = fd, .done = done },
	    "");
}

static bool has_drops(const struct jobs *list, uint64_t only, threads_stuck *stuck, void *arg)
{
	const struct job *job;

	TAILQ_FOREACH (job, list, link)
		if (job->node && (!only || job->node == only) && !stuck(arg, job->node, job->added))
			return true;
	return false;
}

bool threads_busy(struct threads *p, uint64_t only, threads_stuck *stuck, void *arg)
{
	pthread_mutex_lock(&p->lock);
	bool busy = has_drops(&p->running, only, stuck, arg) ||
		    has_drops(&p->waiting, only, stuck, arg);

	pthread_mutex_unlock(&p->lock);
	return busy;
}
