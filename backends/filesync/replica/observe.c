/* Learns of changes on both sides, and of the agent's reads, from inotify. */
#include <dirent.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

#include "backends/filesync/replica/private.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

enum {
	NAMING = IN_CREATE | IN_DELETE | IN_MOVE,
	CHANGES = NAMING | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_EXCL_UNLINK,
	BIG = 1 << 20,
	READS_MAX = 1024, /* More than the kernel queues, and yet an end to a flood. */
};

struct watch {
	int number;
	enum side side;
	struct pair *dir;
};

typedef void event_fn(struct replica *r, const struct inotify_event *event, const void *arg);

static int by_number(const void *a, const void *b)
{
	return ((const struct watch *)a)->number - ((const struct watch *)b)->number;
}

static struct watch *find(void *const *tree, int number)
{
	struct watch *const *found = tfind(&(struct watch){ .number = number }, tree, by_number);

	return found ? *found : NULL;
}

static int *slot_of(const struct replica *r, void **tree, const struct watch *w)
{
	return tree == &r->read_watches ? &w->dir->read_watch : &w->dir->watch[w->side];
}

static void unlist(struct replica *r, void **tree, int number)
{
	AUTO_FREE struct watch *w = find(tree, number);

	if (!w)
		return;
	*slot_of(r, tree, w) = 0;
	tdelete(w, tree, by_number);
}

static void drop(struct replica *r, int inotify, void **tree, int number)
{
	if (number)
		inotify_rm_watch(inotify, number);
	unlist(r, tree, number);
}

/* A directory that has moved has its watch still, which it brings to the new pair. */
static int add(struct replica *r, void **tree, struct watch wanted, int dir, uint32_t events)
{
	int inotify = tree == &r->read_watches ? r->reads : r->inotify;
	int *slot = slot_of(r, tree, &wanted);
	char path[32];

	snprintf(path, sizeof path, "/proc/self/fd/%d", dir);
	wanted.number = inotify_add_watch(inotify, path, events);
	int cause = errno;

	if (wanted.number == *slot)
		return 0;
	drop(r, inotify, tree, *slot);
	errno = cause;
	if (wanted.number < 0)
		return -1;
	unlist(r, tree, wanted.number);
	if (!tsearch(xmemdup(&wanted, sizeof wanted), tree, by_number))
		abort();
	*slot = wanted.number;
	return 0;
}

/* Reads have a queue of their own, which may overflow without harm. */
void observe_open(struct replica *r)
{
	r->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	r->reads = r->with.relayed ? -1 : inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
}

static void stop_watching_reads(struct replica *r)
{
	fd_drop(&r->reads);
	while (r->read_watches)
		unlist(r, &r->read_watches, (*(struct watch **)r->read_watches)->number);
}

void observe_close(struct replica *r)
{
	stop_watching_reads(r);
	fd_drop(&r->inotify);
	while (r->watches)
		unlist(r, &r->watches, (*(struct watch **)r->watches)->number);
}

void observe_directory(struct visit *v, enum side side, int dir)
{
	struct replica *r = v->r;
	struct watch wanted = { .side = side, .dir = v->p };
	int result = add(r, &r->watches, wanted, dir, CHANGES);

	/* When watches run out, changes matter more. */
	if (result < 0 && errno == ENOSPC && r->reads >= 0) {
		stop_watching_reads(r);
		result = add(r, &r->watches, wanted, dir, CHANGES);
	}
	if (result < 0) {
		replica_tell(r, REPLICA_UNWATCHED, v->path, errno);
		replica_mark(r, v->p, &r->slow);
	} else if (side == COPY && r->reads >= 0) {
		add(r, &r->read_watches, wanted, dir, IN_ACCESS | IN_EXCL_UNLINK);
	}
}

void observe_forget(struct replica *r, struct pair *p)
{
	drop(r, r->inotify, &r->watches, p->watch[HOST]);
	drop(r, r->inotify, &r->watches, p->watch[COPY]);
	drop(r, r->reads, &r->read_watches, p->read_watch);
}

static void hand_over(struct replica *r, void **tree, int number, struct pair *to)
{
	struct watch *w = find(tree, number);

	if (!w)
		return;
	*slot_of(r, tree, w) = 0;
	w->dir = to;
	*slot_of(r, tree, w) = number;
}

void observe_move(struct replica *r, struct pair *from, struct pair *to)
{
	hand_over(r, &r->watches, from->watch[HOST], to);
	hand_over(r, &r->watches, from->watch[COPY], to);
	hand_over(r, &r->read_watches, from->read_watch, to);
}

static void note_name(struct replica *r, struct pair *p, enum side side, uint32_t mask)
{
	if (side == COPY) {
		p->arrived |= mask & IN_MOVED_TO;
		if (mask & IN_MOVED_FROM)
			p->moved_in_pass = r->pass;
		return;
	}
	p->on_host = !(mask & (IN_DELETE | IN_MOVED_FROM));
}

/* The rules hear of a name at once, before any other that may lead to the same file is read. */
static void meet(struct replica *r, const struct pair *p)
{
	AUTO_FREE char *path = pair_path(p);
	struct stamp now;

	if (!r->with.rules->hides(r->with.arg, path) && stamp_at(r->top[HOST], path, &now) == 0)
		r->with.rules->meet(r->with.arg, path, (unsigned char)IFTODT(now.mode));
}

static void note(struct replica *r, const struct watch *w, const struct inotify_event *event)
{
	enum side side = w->side;
	/* A file with no name yet has events too, under one that the kernel makes up. */
	struct pair *p = !event->len            ? w->dir
			 : event->mask & NAMING ? pair_add(r, w->dir, event->name)
						: pair_child(w->dir, event->name);

	if (!p)
		return;
	if (event->mask & NAMING)
		note_name(r, p, side, event->mask);
	if (side == HOST && event->mask & (IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE))
		meet(r, p);
	p->closed[side] |= event->mask & IN_CLOSE_WRITE;
	if (!(event->mask & IN_MODIFY) || event->mask & IN_ISDIR) {
		replica_mark(r, p, &r->soon);
		return;
	}
	p->written[side] = true;
	replica_mark(r, p, p->agreed[side].size > BIG ? &r->slow : &r->late);
}

static void take_change(struct replica *r, const struct inotify_event *event,
			UNUSED const void *arg)
{
	const struct watch *w = find(&r->watches, event->wd);

	if (event->mask & IN_Q_OVERFLOW) {
		r->overflowed = true;
		replica_mark(r, r->root, &r->soon);
	}
	if (!w || (event->len && text_starts(event->name, SYNC_TEMPORARY)))
		return;
	note(r, w, event);
	if (event->mask & IN_IGNORED)
		unlist(r, &r->watches, event->wd);
}

static void take_read(struct replica *r, const struct inotify_event *event, const void *own)
{
	const struct watch *w = find(&r->read_watches, event->wd);
	struct pair *p = w && event->len ? pair_child(w->dir, event->name) : NULL;

	if (event->mask & IN_IGNORED)
		unlist(r, &r->read_watches, event->wd);
	if (!p || p == own || p->read || event->mask & IN_ISDIR)
		return;
	AUTO_FREE char *path = pair_path(p);

	p->read = true;
	r->with.rules->opened(r->with.arg, path);
}

static bool take_events(struct replica *r, int inotify, event_fn *take, const void *arg)
{
	_Alignas(struct inotify_event) char events[4096];

	for (int i = 0; inotify >= 0 && i < READS_MAX; i++) {
		ssize_t size = read(inotify, events, sizeof events);

		if (size <= 0)
			return i > 0;
		for (size_t at = 0; at < (size_t)size;) {
			const struct inotify_event *event = (const void *)(events + at);

			take(r, event, arg);
			at += sizeof *event + event->len;
		}
	}
	return inotify >= 0;
}

bool observe_changes(struct replica *r)
{
	return take_events(r, r->inotify, take_change, NULL);
}

bool observe_reads(struct replica *r, const struct pair *own)
{
	return take_events(r, r->reads, take_read, own);
}

void observe_own_write(struct visit *v, enum side side)
{
	int saved = errno;

	observe_changes(v->r);
	v->p->written[side] = v->p->closed[side] = false;
	errno = saved;
}
