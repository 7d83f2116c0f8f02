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
	bool index_forced, made;
	/* What the present try has found. */
	int64_t wanted;
	bool refs_move, index_differs;
};

/* NULL if nothing is noted of the one that holds `path`, unless `make` is set. */
static struct repository *repository_of(struct past *p, const char *path, bool make)
{
	const char *below = below_git(p, path);

	if (!below || (!make && !p->repositories.count))
		return NULL;
	AUTO_FREE char *top = top_of(path, below);

	if (make && !dict_get(&p->repositories, top))
		dict_put(&p->repositories, top, xcalloc(1, sizeof(struct repository)), free);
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

	return repository && repository->index_forced && is_index(below_git(p, entry->path));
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
		if (is_ref(below) && !S_ISDIR(r->now.status.mode | node->found.mode)) {
			repository->refs_move = true;
			want_cutoff(repository, checked_out_since(node, path, below));
		}
		return false;
	}
	struct log_entry entry = changelog_entry(r->latest);
	int64_t deleted = r->since ? r->since - 1 : INT64_MAX;

	if (is_ref(below))
		want_cutoff(repository,
			    MAX(entry.time, r->now.status.mode ? r->now.status.modified : deleted));
	if (is_index(below))
		repository->index_differs = true;
	return true;
}

/*
 * Any `git status` writes the index again. If the refs go back it must go with them, or it would
 * stage all that was taken back.
 */
static bool review(struct repository *r, bool last)
{
	bool later = r->wanted > r->cutoff;
	bool index = r->refs_move && r->index_differs && !r->index_forced;

	if (later)
		r->cutoff = last ? INT64_MAX : r->wanted;
	*r = (struct repository){ r->cutoff, !later && (index || r->index_forced),
				  .made = r->made };
	return later || index;
}

bool repositories_review(struct past *p, bool last)
{
	bool again = false;

	DICT_FOREACH (each, &p->repositories) {
		again |= review(each->value, last);
		if (((struct repository *)each->value)->cutoff)
			past_conflict_at(p, each->key,
					 "you have used git since the agent did, so the repository "
					 "goes back only to your last change");
	}
	return again;
}
