#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/filesync/private.h"

enum {
	SOON_MS = 15, /* Lets the steps of one save come together. */
	LATE_MS = 250,
	SLOW_MS = 2000,
	READS_MS = 50,
	FLUSH_PASSES = 3,
	SLACK = 1 << 16, /* Pairs and records that are not worth tidying away. */
};

void replica_tell(struct replica *r, enum replica_news what, const char *path, int error)
{
	r->with.news(r->with.arg, what, path, error);
}

/* In `soon` the order is that of the last changes, so that a git ref follows its objects. */
void replica_mark(struct replica *r, struct pair *p, struct pairs *queue)
{
	if (p->queue == &r->batch || p->queue == &r->last)
		return;
	if (queue == &r->soon && TAILQ_EMPTY(queue))
		r->soon_at = clock_ms() + SOON_MS;
	if (queue == &r->late && TAILQ_EMPTY(queue))
		r->late_at = clock_ms() + LATE_MS;
	if (queue == &r->slow && TAILQ_EMPTY(queue))
		r->slow_at = clock_ms() + SLOW_MS;
	pair_queue(p, queue);
}

static void take_up(struct replica *r, struct pairs *queue)
{
	while (!TAILQ_EMPTY(queue))
		pair_queue(TAILQ_FIRST(queue), &r->batch);
}

static void relist_all(struct pair *p)
{
	p->relist = true;
	DICT_FOREACH (child, &p->children)
		relist_all(child->value);
}

static void tidy(struct replica *r)
{
	if (r->halted)
		return;
	if (r->count > 2 * r->swept + SLACK)
		pair_sweep(r);
	if (r->journal < 0 || r->records > 2 * r->count + SLACK)
		journal_rewrite(r);
}

/* Renames go first, while their old names still stand for the same files. */
static void carry_arrivals(struct replica *r)
{
	AUTO_FREE struct pair **all = NULL;
	size_t count = 0, room = 0;
	struct pair *p;

	TAILQ_FOREACH (p, &r->batch, turn) {
		if (!p->arrived)
			continue;
		p->arrived = false;
		all = xgrow(all, &room, count, sizeof *all);
		all[count++] = p;
	}
	for (size_t i = 0; i < count; i++)
		visit_arrival(r, all[i]);
}

/* It ends, since what changes meanwhile is left for the next. */
static void pass(struct replica *r, bool hurry)
{
	r->pass++;
	r->doubting = r->overflowed;
	r->overflowed = false;
	if (r->doubting) {
		relist_all(r->root);
		pair_queue(r->root, &r->batch);
	}
	if (r->retry)
		take_up(r, &r->waiting);
	r->retry = false;
	if (hurry || !clock_left(r->slow_at))
		take_up(r, &r->slow);
	if (hurry || !clock_left(r->late_at))
		take_up(r, &r->late);
	take_up(r, &r->soon);
	carry_arrivals(r);
	while (!TAILQ_EMPTY(&r->batch) || !TAILQ_EMPTY(&r->last)) {
		r->ending = TAILQ_EMPTY(&r->batch);
		visit_pair(r, TAILQ_FIRST(r->ending ? &r->last : &r->batch));
	}
	r->ending = r->doubting = r->resuming = false;
}

static int sooner(int timeout, const struct pairs *queue, int64_t due)
{
	if (TAILQ_EMPTY(queue))
		return timeout;
	return timeout >= 0 && timeout < clock_left(due) ? timeout : clock_left(due);
}

static int until_next_pass(const struct replica *r)
{
	if (r->overflowed || (r->retry && !TAILQ_EMPTY(&r->waiting)))
		return 0;
	return sooner(sooner(sooner(-1, &r->soon, r->soon_at), &r->late, r->late_at), &r->slow,
		      r->slow_at);
}

/* Neither is polled while its next look is set, or each of the agent's calls would wake us. */
void replica_fds(const struct replica *r, int out[2])
{
	out[0] = TAILQ_EMPTY(&r->soon) && !clock_left(r->events_at) ? r->changes.fd : -1;
	out[1] = clock_left(r->reads_at) ? -1 : r->reads.fd;
}

int replica_changes_fd(const struct replica *r)
{
	return r->changes.fd;
}

int replica_timeout(const struct replica *r)
{
	const int64_t rests[] = { r->events_at, r->reads_at };
	int timeout = until_next_pass(r);

	for (size_t i = 0; i < COUNT(rests); i++)
		if (clock_left(rests[i]) && (timeout < 0 || clock_left(rests[i]) < timeout))
			timeout = clock_left(rests[i]);
	return timeout;
}

void replica_work(struct replica *r)
{
	if (observe_changes(r))
		r->events_at = clock_ms() + SOON_MS;
	if (observe_reads(r, NULL))
		r->reads_at = clock_ms() + READS_MS;
	if (until_next_pass(r) != 0)
		return;
	pass(r, false);
	tidy(r);
}

/* A pass raises events of its own, and may find that a file has changed under it. */
void replica_flush(struct replica *r, bool still)
{
	r->still = still;
	r->retry = true; /* What waited for room may have it by now. */
	observe_reads(r, NULL);
	for (int i = 0; i < FLUSH_PASSES; i++) {
		observe_changes(r);
		if (i && TAILQ_EMPTY(&r->soon) && !r->overflowed && !r->retry)
			break;
		pass(r, true);
	}
	r->still = false;
	tidy(r);
}

size_t replica_waiting(const struct replica *r)
{
	const struct pair *p;
	size_t count = 0;

	TAILQ_FOREACH (p, &r->waiting, turn)
		count++;
	return count;
}

void replica_cancel(struct replica *r)
{
	if (r->filling)
		r->halted = ECANCELED;
}

void replica_retry(struct replica *r)
{
	r->retry = true;
}

void replica_stale(struct replica *r, const char *path)
{
	struct pair *p = pair_at(r->root, path, NULL);

	if (!p)
		return;
	p->stale = true;
	if (p->queue != &r->waiting)
		replica_mark(r, p, &r->soon);
}

void replica_mapped(struct replica *r, const char *path)
{
	struct pair *p = pair_at(r->root, path, NULL);

	if (!p || p->queue == &r->waiting)
		return;
	p->closed[COPY] = true;
	replica_mark(r, p, &r->soon);
}

void replica_drain(struct replica *r)
{
	r->draining = true;
	replica_flush(r, true);
	if (leftovers_mark(r))
		replica_flush(r, true);
}

static int open_copy(struct replica *r)
{
	fd_drop(&r->top[COPY]);
	r->top[COPY] = openat(r->with.own, COPIES_FILES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return r->top[COPY];
}

/* The journal comes last, so a copy that has none was never used. */
static int fill(struct replica *r, struct err *e)
{
	int own = r->with.own;

	unlinkat(own, COPIES_JOURNAL, 0);
	if (file_remove_tree(own, COPIES_FILES, e) < 0)
		return -1;
	if (sentinel_post(r) < 0 || mkdirat(own, COPIES_FILES, 0700) < 0 || open_copy(r) < 0 ||
	    sentinel_post(r) < 0)
		return err_set(e, errno, "make a copy");
	r->filling = true;
	pair_queue(r->root, &r->batch);
	pass(r, true);
	r->filling = false;
	if (!r->halted && journal_rewrite(r) == 0)
		return 0;
	if (!r->halted)
		r->halted = errno;
	if (r->halted == ENOSPC || r->halted == EDQUOT)
		room_explain(r, e);
	else
		err_set(e, r->halted, "make a copy");
	file_remove_tree(own, COPIES_FILES, &(struct err){ 0 });
	return -1;
}

static void set_up(struct replica *r, struct replica_options options)
{
	struct pairs *queues[] = { &r->soon, &r->late, &r->slow, &r->waiting, &r->batch, &r->last };

	r->with = options;
	r->root = xmemdup(&(struct pair){ .name = "" }, sizeof *r->root);
	r->top[HOST] = options.root;
	r->top[COPY] = r->journal = -1;
	for (size_t i = 0; i < COUNT(queues); i++)
		TAILQ_INIT(queues[i]);
	observe_open(r);
}

static void tear_down(struct replica *r)
{
	observe_close(r);
	fd_drop(&r->journal);
	pair_free(r->root);
	fd_drop(&r->top[COPY]);
	free(r->by_inode[HOST]);
	free(r->by_inode[COPY]);
	dict_free(&r->configs);
}

/* After a crash of the machine, even a file that seems to be in step may have lost its data. */
static int start_anew(struct replica *r, bool salvage, struct err *e)
{
	struct replica_options options = r->with;

	if (salvage && sentinel_post(r) == 0)
		salvage_run(r);
	if (replica_discard(r, e) < 0)
		return -1;
	tear_down(r);
	memset(r, 0, sizeof *r);
	set_up(r, options);
	return fill(r, e);
}

int replica_start(struct replica *r, struct err *e)
{
	if (open_copy(r) < 0 || faccessat(r->with.own, COPIES_JOURNAL, F_OK, 0) < 0)
		return r->with.takes_over ? err_set(e, errno, "open its copy") : fill(r, e);
	int journal = journal_load(r, e);

	if (journal < 0)
		return -1;
	if (journal != JOURNAL_TRUSTED && r->with.takes_over)
		return err_set(e, 0, "it is not the directory that the session started in");
	if (journal != JOURNAL_TRUSTED)
		return start_anew(r, journal == JOURNAL_REBOOTED, e);
	if (sentinel_post(r) < 0)
		return err_set(e, errno, "take up its copy");
	r->overflowed = r->resuming = true;
	journal_rewrite(r);
	return 0;
}

struct replica *replica_new(const struct replica_options *options)
{
	struct replica *r = xcalloc(1, sizeof *r);

	set_up(r, *options);
	return r;
}

void replica_free(struct replica *r)
{
	if (r)
		tear_down(r);
	free(r);
}
