/* Walks the copy itself, trusting no event, before it is thrown away. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/filesync/private.h"

static bool is_work(const struct visit *v)
{
	const struct pair *p = v->p;
	const struct stamp *now = &v->now[COPY];

	if (!now->mode || text_starts(p->name, SYNC_TEMPORARY))
		return false;
	if (stamp_same_content(now, &p->agreed[COPY]) && !p->written[COPY])
		return false;
	return !visit_passes_over(v, COPY);
}

static int look(struct visit *v, struct replica *r, struct pair *p)
{
	*v = (struct visit){ .r = r, .p = p, .path = pair_path(p), .dir = { -1, -1 } };
	r->with.busy(r->with.arg, r->visits);
	return strlen(v->path) < PATH_MAX ? visit_look(v, COPY) : -1;
}

/* Sorted, so that a database comes before the files beside it. */
static void list(struct visit *v, struct strv *names)
{
	visit_list(v, COPY, names);
	strv_sort(names);
}

static bool mark(struct replica *r, struct pair *p)
{
	AUTO_VISIT struct visit v = { 0 };
	AUTO_STRV struct strv names = { 0 };
	bool any = look(&v, r, p) == 0 && is_work(&v);

	if (any && p->queue != &r->waiting)
		replica_mark(r, p, &r->soon);
	if (S_ISDIR(v.now[COPY].mode) && !visit_passes_over(&v, COPY))
		list(&v, &names);
	visit_close(&v);
	for (size_t i = 0; i < names.count; i++)
		any |= mark(r, pair_add(r, p, names.items[i]));
	return any;
}

bool leftovers_mark(struct replica *r)
{
	return mark(r, r->root);
}

/* The files beside a database stay or go with it. */
static void prune_file(struct visit *v)
{
	if (is_work(v) || (S_ISREG(v->now[COPY].mode) && database_of(v, COPY)))
		return;
	unlinkat(v->dir[COPY], v->p->name, 0);
	if (v->p->database)
		database_remove_logs(v, COPY);
}

static void prune(struct replica *r, struct pair *p)
{
	AUTO_VISIT struct visit v = { 0 };
	AUTO_STRV struct strv names = { 0 };

	if (look(&v, r, p) < 0)
		return;
	if (!S_ISDIR(v.now[COPY].mode)) {
		prune_file(&v);
		return;
	}
	if ((v.now[COPY].mode & S_IRWXU) != S_IRWXU &&
	    fchmodat(v.dir[COPY], p->parent ? p->name : ".", S_IRWXU, 0) < 0)
		return;
	list(&v, &names);
	visit_close(&v);
	for (size_t i = 0; i < names.count; i++)
		prune(r, pair_add(r, p, names.items[i]));
	if (p->parent && look(&v, r, p) == 0)
		unlinkat(v.dir[COPY], p->name, AT_REMOVEDIR);
}

/* It is renamed first, so that no later process can take its emptying for the agent's work. */
int replica_discard(struct replica *r, struct err *e)
{
	int own = r->with.own;
	AUTO_FREE char *name = xasprintf(COPIES_UNSAVED "%lld", (long long)clock_wall_ms());

	fd_drop(&r->journal);
	if (renameat(own, COPIES_FILES, own, name) < 0)
		return err_set(e, errno, "put its copy away");
	unlinkat(own, COPIES_JOURNAL, 0);
	sentinel_remove(r);
	prune(r, r->root);
	if (unlinkat(own, name, AT_REMOVEDIR) < 0)
		replica_tell(r, REPLICA_LEFT_OVER, name, 0);
	return 0;
}
