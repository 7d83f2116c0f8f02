#include "session/worker/past/repositories.h"

#include <string.h>
#include <sys/param.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

enum { TICK_NS = 10000000 }; /* A file's time can be behind the log's by this much. */

/* The part of a path below its .git, or NULL. */
static const char *below_git(const struct past *p, const char *path)
{
	const char *nested = strstr(path, "/.git/");

	if (p->log->of_git)
		return path;
	if (text_starts(path, ".git/"))
		return path + strlen(".git/");
	return nested ? nested + strlen("/.git/") : log_in_git(path) ? "" : NULL;
}

/* The git directory itself. */
static char *top_of(const char *path, const char *below)
{
	return xstrndup(path, below == path ? 0 : strlen(path) - (*below ? strlen(below) + 1 : 0));
}

struct repository {
	int64_t cutoff;
	bool made;
	struct dict
		forced; /* By an index's path: the time after which its changes go in any case. */
	/* What the present try has found. */
	int64_t wanted;
	struct strv indexes_in_conflict;
};

static void repository_free(void *arg)
{
	AUTO_FREE struct repository *r = arg;

	dict_free(&r->forced);
	strv_free(&r->indexes_in_conflict);
}

/* NULL if nothing is noted of the one that holds `path`, unless `make` is set. */
static struct repository *repository_of(struct past *p, const char *path, bool make)
{
	const char *below = below_git(p, path);

	if (!below || (!make && !p->repositories.count))
		return NULL;
	AUTO_FREE char *top = top_of(path, below);

	if (make && !dict_get(&p->repositories, top))
		dict_put(&p->repositories, top, xcalloc(1, sizeof(struct repository)),
			 repository_free);
	return dict_value(&p->repositories, top);
}

/* Submodules and linked worktrees have the same names further down. */
static bool has_part(const char *below, const char *part)
{
	const char *found = strstr(below, part);

	return found && (found == below || found[-1] == '/');
}

static bool is_ref(const char *below)
{
	const char *name = paths_last(below);

	if (has_part(below, "refs/remotes/") || text_ends(name, ".lock"))
		return false;
	return strcmp(name, "HEAD") == 0 || strcmp(name, "packed-refs") == 0 ||
	       has_part(below, "reftable/") || has_part(below, "refs/");
}

static bool is_index(const char *below)
{
	return strcmp(paths_last(below), "index") == 0 && !is_ref(below);
}

/* What the host's git would run is no part of the history, and goes back by itself. */
static bool is_setting(const char *below)
{
	return !is_ref(below) &&
	       (text_starts(paths_last(below), "config") || has_part(below, "hooks/"));
}

bool repositories_keep(struct past *p, const struct log_entry *entry)
{
	const struct repository *repository = repository_of(p, entry->path, false);

	if (!repository && entry->type != LOG_CHANGE)
		repository = repository_of(p, entry->data, false);
	if (!repository || entry->time > repository->cutoff)
		return false;
	return entry->type != LOG_CHANGE || !is_setting(below_git(p, entry->path)) ||
	       repository->made;
}

bool repositories_force(struct past *p, const struct log_entry *entry)
{
	const struct repository *repository = repository_of(p, entry->path, false);
	const struct dict_entry *index =
		repository ? dict_get(&repository->forced, entry->path) : NULL;

	return index && entry->time > (int64_t)index->number;
}

static void spare(struct past_node *node)
{
	AUTO_PAST_NODES struct past_nodes children = past_node_children(node);

	rewind_settle(&node->past->rewinder, &node->rewind);
	node->rewind.conflict = NULL;
	if (!node->rewind.now.status.mode && !past_node_moved(node))
		rewind_reset(&node->rewind, &node->found);
	for (size_t i = 0; i < children.count; i++)
		spare(children.items[i]);
}

void repositories_spare_objects(struct past_node *node)
{
	if (strcmp(node->name, "objects") != 0 || !S_ISDIR(node->rewind.now.status.mode))
		return;
	AUTO_FREE char *path = past_node_path(node);
	AUTO_PAST_NODES struct past_nodes children = past_node_children(node);

	const char *below = below_git(node->past, path);

	if (!below || is_ref(below))
		return;
	/* objects/info holds no objects, but it can name a place to borrow them from. */
	for (size_t i = 0; i < children.count; i++)
		if (strcmp(children.items[i]->name, "info") != 0)
			spare(children.items[i]);
}

static void want_cutoff(struct repository *repository, int64_t time)
{
	repository->wanted = MAX(repository->wanted, time);
}

static int64_t newest_below(const struct past_node *node)
{
	AUTO_PAST_NODES struct past_nodes children = past_node_children(node);
	const struct status *status = &node->rewind.now.status;
	int64_t newest = !S_ISDIR(status->mode) || !children.count ? status->modified : 0;

	for (size_t i = 0; i < children.count; i++) {
		int64_t time = newest_below(children.items[i]);

		newest = MAX(newest, time);
	}
	return newest;
}

/* The session made this repository, and someone else has put something in it. */
void repositories_note_survivor(const struct past_node *node)
{
	if (strcmp(node->name, ".git") != 0 || !node->touched)
		return;
	AUTO_FREE char *path = past_node_path(node);
	struct repository *repository = repository_of(node->past, path, true);

	repository->made = true;
	want_cutoff(repository, MAX(newest_below(node), node->rewind.since));
}

/* When someone else last made `head` name the branch, or 0. */
static int64_t switched_to(struct past *p, const char *head, const char *branch)
{
	AUTO_FREE char *wanted = xasprintf("ref: %s\n", branch);
	AUTO_BUF struct buf text = { 0 };
	struct stat st;

	if (past_touches(p, head) || status_read(p->root, head, &st) < 0 ||
	    file_read_beneath(p->root, head, PATH_MAX, &text, &(struct err){ 0 }) < 0)
		return 0;
	return strcmp(buf_text(&text), wanted) == 0 ? status_of(&st).modified : 0;
}

/* To check out a branch that the session has moved, in any worktree, is to build on that move. */
static int64_t checked_out_since(const struct past_node *node, const char *path, const char *below)
{
	if (!text_starts(below, "refs/heads/"))
		return 0;
	int length = (int)(below - path);
	AUTO_FREE char *head = xasprintf("%.*sHEAD", length, path);
	AUTO_FREE char *list = xasprintf("%.*sworktrees", length, path);
	AUTO_FD int dir = dir_open_beneath(node->past->root, list);
	AUTO_STRV struct strv names = { 0 };
	int64_t last = switched_to(node->past, head, below);

	if (dir >= 0)
		dir_list(dir, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *other = xasprintf("%s/%s/HEAD", list, names.items[i]);
		int64_t time = switched_to(node->past, other, below);

		last = MAX(last, time);
	}
	return last + TICK_NS > node->rewind.since ? last + TICK_NS : 0;
}

bool repositories_note(const struct past_node *node)
{
	const struct rewind *r = &node->rewind;

	if (!r->conflict && !past_node_rewritten(node))
		return false;
	AUTO_FREE char *path = past_node_path(node);
	const char *below = below_git(node->past, path);

	if (!below || !*below || is_setting(below) || (r->conflict && !r->latest.segment))
		return false;
	struct repository *repository = repository_of(node->past, path, true);

	if (!r->conflict) {
		if (is_ref(below) && !S_ISDIR(r->now.status.mode | node->found.mode))
			want_cutoff(repository, checked_out_since(node, path, below));
		return false;
	}
	struct log_entry entry = changelog_entry(r->latest);
	int64_t deleted = r->since ? r->since - 1 : INT64_MAX;

	if (is_ref(below))
		want_cutoff(repository,
			    MAX(entry.time, r->now.status.mode ? r->now.status.modified : deleted));
	if (is_index(below))
		strv_add(&repository->indexes_in_conflict, path);
	return true;
}

/* What the files that say where a worktree's HEAD is will be like. */
struct head {
	bool moves;
	int64_t since;
};

/* Returns whether there will be such a file. */
static bool weigh(const struct past *p, const char *dir, const char *name, struct head *head)
{
	AUTO_FREE char *path = xasprintf("%s%s", dir, name);
	AUTO_FREE char *copy = xstrdup(path);
	const struct past_node *node = p->top;
	struct stat st = { 0 };

	for (char *rest = copy, *part; node && (part = strsep(&rest, "/"));)
		node = past_node_find(node, part);
	if (!node)
		status_read(p->root, path, &st);
	struct status status = node ? node->rewind.now.status : status_of(&st);

	head->moves |= node && past_node_rewritten(node);
	head->since = MAX(head->since, status.mode ? status.modified : 0);
	return status.mode;
}

static struct head head_beside(const struct past *p, const char *index)
{
	AUTO_FREE char *own = xstrndup(index, (size_t)(paths_last(index) - index));
	const char *linked = strstr(below_git(p, index), "worktrees/");
	AUTO_FREE char *common = linked ? xstrndup(index, (size_t)(linked - index)) : xstrdup(own);
	AUTO_FREE char *path = xasprintf("%sHEAD", own);
	AUTO_BUF struct buf text = { 0 };
	struct head head = { 0 }, shared = { 0 };

	weigh(p, own, "HEAD", &head);
	if (!head.moves &&
	    file_read_beneath(p->root, path, PATH_MAX, &text, &(struct err){ 0 }) == 0 &&
	    text_starts(buf_text(&text), "ref: ") &&
	    !weigh(p, common, text_trim(text.data + strlen("ref: ")), &head))
		weigh(p, common, "packed-refs", &shared);
	weigh(p, own, "logs/HEAD", &head);
	weigh(p, own, "reftable/tables.list", &head);
	weigh(p, common, "reftable/tables.list", &head);
	head.moves |= shared.moves;
	return head;
}

/*
 * Any `git status` writes the index again. If its HEAD goes back it must go too, or it would stage
 * all that was taken back. If it went further than HEAD, it would stage the loss of a commit.
 */
static bool review(const struct past *p, struct repository *r, bool last)
{
	AUTO_STRV struct strv indexes = r->indexes_in_conflict;
	bool later = r->wanted > r->cutoff;
	size_t forced = r->forced.count;

	if (later) {
		r->cutoff = last ? INT64_MAX : r->wanted;
		dict_free(&r->forced);
	}
	for (size_t i = 0; !later && i < indexes.count; i++) {
		struct head head = head_beside(p, indexes.items[i]);

		if (head.moves)
			dict_add(&r->forced, indexes.items[i])->number = head.since;
	}
	r->wanted = 0;
	r->indexes_in_conflict = (struct strv){ 0 };
	return later || r->forced.count > forced;
}

bool repositories_review(struct past *p, bool last)
{
	bool again = false;

	DICT_FOREACH (each, &p->repositories) {
		again |= review(p, each->value, last);
		if (((struct repository *)each->value)->cutoff)
			past_conflict_at(p, each->key,
					 "you have used git since the agent did, so the repository "
					 "goes back only to your last change");
	}
	return again;
}
