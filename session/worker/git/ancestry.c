#include "session/worker/git/ancestry.h"

#include <string.h>
#include <sys/param.h>

#include "base/mem.h"

enum { COMMITS_MAX = 20000 };

void ancestry_free(struct ancestry *a)
{
	dict_free(&a->all);
	free(a->queue);
	free(a->own);
}

static struct ancestor *find(const struct ancestry *a, const git_oid *oid)
{
	return dict_value(&a->all, oid_show(oid).text);
}

/* The queue is in order of time, and is taken from its end. */
static void enqueue(struct ancestry *a, struct ancestor *c)
{
	a->queue = xgrow(a->queue, &a->queue_room, a->queued, sizeof(void *));
	size_t at = a->queued++;

	for (; at && a->queue[at - 1]->commit.time >= c->commit.time; at--)
		a->queue[at] = a->queue[at - 1];
	a->queue[at] = c;
}

/* A commit that turns out to be known is expanded again, so that its parents learn of it. */
static void reach(struct ancestry *a, const git_oid *oid, const char *known)
{
	struct ancestor *c = find(a, oid);
	struct odb_commit commit;

	if (!c) {
		a->cut |= a->all.count >= COMMITS_MAX;
		if (a->cut || odb_commit(a->odb, oid, &commit, &(struct err){ 0 }) < 0)
			return;
		c = xmemdup(&(struct ancestor){ .oid = *oid, .commit = commit }, sizeof *c);
		dict_put(&a->all, oid_show(oid).text, c, free);
		enqueue(a, c);
	}
	if (!known || c->known)
		return;
	c->known = known;
	c->rank = a->ranks++;
	if (c->expanded)
		enqueue(a, c);
}

void ancestry_exclude(struct ancestry *a, const git_oid *oid, const char *name)
{
	reach(a, oid, name);
}

/* Whether all that is left is known, and older than whatever is not. */
static bool is_settled(const struct ancestry *a)
{
	int64_t newest = a->queue[a->queued - 1]->commit.time;

	for (size_t i = a->own_count; i--;)
		if (!a->own[i]->known && a->own[i]->commit.time <= newest)
			return false;
	for (size_t i = 0; i < a->queued; i++)
		if (!a->queue[i]->known)
			return false;
	return true;
}

static void offer_fork(struct ancestry *a, const git_oid *oid)
{
	const struct ancestor *c = find(a, oid), *best = a->fork;

	if (c && c->known &&
	    (!best || c->commit.time > best->commit.time ||
	     (c->commit.time == best->commit.time && c->rank < best->rank)))
		a->fork = c;
}

void ancestry_walk(struct ancestry *a, const git_oid *one)
{
	size_t kept = 0;

	reach(a, one, NULL);
	while (a->queued && !is_settled(a)) {
		struct ancestor *c = a->queue[--a->queued];

		c->expanded = true;
		if (!c->known) {
			a->own = xgrow(a->own, &a->own_room, a->own_count, sizeof(void *));
			a->own[a->own_count++] = c;
		}
		for (size_t i = 0; i < c->commit.parent_count; i++)
			reach(a, &c->commit.parents[i], c->known);
	}
	offer_fork(a, one);
	for (size_t i = 0; i < a->own_count; i++) {
		struct ancestor *c = a->own[i];

		if (c->known)
			continue;
		a->own[kept++] = c;
		for (size_t k = 0; k < c->commit.parent_count; k++)
			offer_fork(a, &c->commit.parents[k]);
	}
	a->own_count = kept;
}
