/* Learns of changes on both sides, and of the agent's reads, from inotify. */
#include <dirent.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/filesync/private.h"

enum {
	NAMING = IN_CREATE | IN_DELETE | IN_MOVE,
	CHANGES = NAMING | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_EXCL_UNLINK,
	BIG = 1 << 20,
};

struct reading {
	struct replica *r;
	const struct pair *own;
};

/* Where a pair has that watch of the set. */
static int *slot_of(struct replica *r, const struct watches *set, struct pair *p, int number)
{
	return set == &r->reads ? &p->read_watch
				: &p->watch[p->watch[HOST] == number ? HOST : COPY];
}

static void drop(struct watches *set, int *slot)
{
	watches_remove(set, *slot);
	*slot = 0;
}

/* A directory that has moved has its watch still, which it brings to the new pair. */
static void claim(struct replica *r, struct watches *set, int number, struct pair *p, int *slot)
{
	struct pair *before = watches_owner(set, number);

	if (number <= 0)
		return;
	if (before)
		*slot_of(r, set, before, number) = 0;
	watches_set_owner(set, number, p);
	*slot = number;
}

static int add(struct visit *v, struct watches *set, int *slot, int dir, uint32_t events)
{
	int number = watches_add(set, dir, events), cause = errno;

	if (number != *slot)
		drop(set, slot);
	claim(v->r, set, number, v->p, slot);
	errno = cause;
	return number;
}

/* Reads have a queue of their own, which may overflow without harm. */
void observe_open(struct replica *r)
{
	watches_open(&r->changes);
	r->reads.fd = -1;
	if (!r->with.relayed)
		watches_open(&r->reads);
}

void observe_close(struct replica *r)
{
	watches_close(&r->reads);
	watches_close(&r->changes);
}

void observe_directory(struct visit *v, enum side side, int dir)
{
	struct replica *r = v->r;
	int result = add(v, &r->changes, &v->p->watch[side], dir, CHANGES);

	/* When watches run out, changes matter more. */
	if (result < 0 && errno == ENOSPC && r->reads.fd >= 0) {
		watches_close(&r->reads);
		result = add(v, &r->changes, &v->p->watch[side], dir, CHANGES);
	}
	if (result < 0) {
		replica_tell(r, REPLICA_UNWATCHED, v->path, errno);
		replica_mark(r, v->p, &r->slow);
	} else if (side == COPY && r->reads.fd >= 0) {
		add(v, &r->reads, &v->p->read_watch, dir, IN_ACCESS | IN_EXCL_UNLINK);
	}
}

void observe_forget(struct replica *r, struct pair *p)
{
	drop(&r->changes, &p->watch[HOST]);
	drop(&r->changes, &p->watch[COPY]);
	drop(&r->reads, &p->read_watch);
}

static void hand_over(struct replica *r, struct watches *set, int number, struct pair *to,
		      int *slot)
{
	if (number && number != *slot) {
		drop(set, slot);
		claim(r, set, number, to, slot);
	}
}

void observe_move(struct replica *r, struct pair *from, struct pair *to)
{
	hand_over(r, &r->changes, from->watch[HOST], to, &to->watch[HOST]);
	hand_over(r, &r->changes, from->watch[COPY], to, &to->watch[COPY]);
	hand_over(r, &r->reads, from->read_watch, to, &to->read_watch);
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
void observe_meet(struct replica *r, const struct pair *p)
{
	AUTO_FREE char *path = pair_path(p);

	if (!guard_hides(r->with.guard, path))
		guard_meet(r->with.guard, path, DT_UNKNOWN);
}

static void note(struct replica *r, enum side side, const struct watch_event *event)
{
	/* A file with no name yet has events too, under one that the kernel makes up. */
	struct pair *p = !event->name           ? event->owner
			 : event->mask & NAMING ? pair_add(r, event->owner, event->name)
						: pair_child(event->owner, event->name);

	if (!p)
		return;
	if (event->mask & NAMING)
		note_name(r, p, side, event->mask);
	if (side == HOST && event->mask & (IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE))
		observe_meet(r, p);
	p->closed[side] |= event->mask & IN_CLOSE_WRITE;
	if (!(event->mask & IN_MODIFY) || event->mask & IN_ISDIR) {
		replica_mark(r, p, &r->soon);
		return;
	}
	p->written[side] = true;
	replica_mark(r, p, p->agreed[side].size > BIG ? &r->slow : &r->late);
}

static void take_change(void *arg, const struct watch_event *event)
{
	struct replica *r = arg;
	struct pair *dir = event->owner;

	if (!dir) {
		r->overflowed = true;
		replica_mark(r, r->root, &r->soon);
	} else if (!event->name || !text_starts(event->name, SYNC_TEMPORARY)) {
		enum side side = dir->watch[HOST] == event->number ? HOST : COPY;

		note(r, side, event);
		if (event->mask & IN_IGNORED)
			dir->watch[side] = 0;
	}
}

static void take_read(void *arg, const struct watch_event *event)
{
	const struct reading *reading = arg;
	struct pair *dir = event->owner,
		    *p = dir && event->name ? pair_child(dir, event->name) : NULL;

	if (dir && event->mask & IN_IGNORED)
		dir->read_watch = 0;
	if (!p || p == reading->own || p->read || event->mask & IN_ISDIR)
		return;
	AUTO_FREE char *path = pair_path(p);

	p->read = true;
	guard_note_read(reading->r->with.guard, path);
}

bool observe_changes(struct replica *r)
{
	return watches_drain(&r->changes, take_change, r) != WATCHES_QUIET;
}

bool observe_reads(struct replica *r, const struct pair *own)
{
	return watches_drain(&r->reads, take_read, &(struct reading){ r, own }) != WATCHES_QUIET;
}

void observe_own_write(struct visit *v, enum side side)
{
	int saved = errno;

	observe_changes(v->r);
	v->p->written[side] = v->p->closed[side] = false;
	errno = saved;
}
