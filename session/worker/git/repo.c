#include "session/worker/git/repo.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/worker/store/sealing.h"

enum { EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_CLOSE_WRITE | IN_MOVE_SELF };

void repo_open(struct repo *r, const struct git_place *place, const char *root, const char *outside)
{
	*r = (struct repo){ .place = place,
			    .root = root,
			    .outside = outside && *outside ? outside : NULL,
			    .start = json_loads(place->start ? place->start : "", 0, NULL),
			    .refs = { -1, -1 },
			    .watches.fd = -1,
			    .stale = true };
}

static void let_go(struct repo *r)
{
	fd_drop(&r->refs.own);
	fd_drop(&r->refs.common);
	odb_close(&r->odb);
}

void repo_close(struct repo *r)
{
	let_go(r);
	watches_close(&r->watches);
	js_drop(&r->start);
}

static void on_event(void *arg, const struct watch_event *event)
{
	struct repo *r = arg;

	r->stale |= !event->name || !text_ends(event->name, ".lock");
}

bool repo_is_stale(struct repo *r, const struct file_index *m)
{
	const struct node *git = m->top ? node_child(m->top, ".git") : NULL;

	watches_drain(&r->watches, on_event, r);
	if (git) {
		r->stale |=
			git->entry.kind == ENTRY_OUT || !git_oid_equal(&git->entry.oid, &r->seen);
		r->seen = git->entry.oid;
	}
	return r->stale || m->watcher.blind || ((!git || r->outside) && r->watches.fd < 0);
}

static int open_below(int dir, const char *path)
{
	return file_open_beneath(dir, path && *path ? path : ".", O_RDONLY | O_DIRECTORY, 0);
}

static void watch(struct repo *r, int dir, const char *path)
{
	AUTO_FD int fd = r->watches.fd < 0 ? -1 : open_below(dir, path);
	int number = fd < 0 ? -1 : watches_add(&r->watches, fd, EVENTS);

	if (number > 0)
		watches_set_owner(&r->watches, number, r);
}

static void watch_branch(struct repo *r)
{
	AUTO_FREE char *path = xasprintf(REFS_HEADS "%s", r->head.branch);

	for (char *slash; (slash = strrchr(path, '/'));) {
		*slash = '\0';
		watch(r, r->refs.common, path);
	}
}

/* Each directory can be replaced, so each is found anew. */
static void find(struct repo *r)
{
	const struct git_place *p = r->place;
	AUTO_FD int top = open(r->outside ? r->outside : r->root, O_PATH | O_DIRECTORY | O_CLOEXEC);

	let_go(r);
	r->refs.common = open_below(top, r->outside ? "" : ".git");
	r->refs.own = open_below(r->refs.common, p->worktree);
	odb_add(&r->odb, open_below(r->refs.common, "objects"));
	for (size_t i = 0; i < p->alternates.count; i++)
		odb_add(&r->odb, open(p->alternates.items[i], O_PATH | O_DIRECTORY | O_CLOEXEC));
	watch(r, r->refs.own, "");
	watch(r, r->refs.own, "reftable");
	watch(r, r->refs.common, "");
	watch(r, r->refs.common, "reftable");
}

bool repo_look(struct repo *r)
{
	struct head before = r->head;

	find(r);
	refs_head(&r->refs, &r->head);
	/* Once more: a new branch was not yet watched, and git may have been packing its refs. */
	if (strcmp(before.branch, r->head.branch) != 0 || (*before.id && !*r->head.id)) {
		watch_branch(r);
		refs_head(&r->refs, &r->head);
	}
	watch_branch(r);
	r->stale = !*r->head.branch && !*r->head.id;
	return strcmp(before.branch, r->head.branch) != 0 || strcmp(before.id, r->head.id) != 0;
}

void repo_record(struct repo *r)
{
	json_decref(r->start);
	r->start = json_pack("{ss ss so}", "time", clock_stamp(clock_wall_ms()).text, "head",
			     r->head.id, "branches", refs_branches(&r->refs));
}

int repo_head(const struct repo *r, git_oid *out, struct err *e)
{
	*out = (git_oid){ 0 };
	if (!*r->head.branch && !*r->head.id)
		return err_set(e, 0, "the workspace is not in a git repository");
	if (strlen(r->head.id) > OID_DIGITS)
		return err_set(e, 0, "bellglass cannot read the commits of a SHA-256 repository");
	oid_parse(r->head.id, out);
	return 0;
}

bool repo_tip(const struct repo *r, const char *name, git_oid *out)
{
	return oid_parse(js_str(json_object_get(r->start, "branches"), name, NULL), out);
}

int repo_tree(struct repo *r, const git_oid *commit, struct entry *out, struct err *e)
{
	struct odb_commit c = { 0 };

	if (!git_oid_is_zero(commit) && odb_commit(&r->odb, commit, &c, e) < 0)
		return -1;
	return odb_find(&r->odb, &c.tree, r->place->prefix ? r->place->prefix : "", out, e);
}

bool repo_same(struct repo *r, const struct tree_view *v, const struct entry *committed,
	       const struct entry *file)
{
	AUTO_BUF struct buf bytes = { 0 };

	if (!entry_is_blob(committed) || !entry_is_blob(file))
		return !entry_is_blob(committed) && !tree_view_as_file(file);
	if (entry_git_mode(committed) != entry_git_mode(file))
		return false;
	return git_oid_equal(&committed->oid, &file->oid) ||
	       (sealing_is_sealed(v->store, &file->oid) &&
		odb_read(&r->odb, &committed->oid, GIT_OBJECT_BLOB, SEALING_SIZE_MAX, &bytes,
			 &(struct err){ 0 }) == 0 &&
		sealing_matches(v->store, bytes.data, bytes.len, &file->oid));
}
