#include "session/worker/past/repositories.h"

#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

/* The part of a path below its .git, or NULL. */
static const char *below_git(const char *path)
{
	const char *nested = strstr(path, "/.git/");

	if (text_starts(path, ".git/"))
		return path + strlen(".git/");
	return nested ? nested + strlen("/.git/") : log_in_git(path) ? "" : NULL;
}

/* {cutoff, index_forced} last from try to try; {wanted, refs_move, index_differs} are a try's. */
static json_t *repository_of(const struct past *p, const char *path, bool make)
{
	const char *below = below_git(path);

	if (!below || (!make && !json_object_size(p->repositories)))
		return NULL;
	AUTO_FREE char *top = xstrndup(path, strlen(path) - (*below ? strlen(below) + 1 : 0));

	if (make && !json_object_get(p->repositories, top))
		json_object_set_new_nocheck(p->repositories, top, json_object());
	return json_object_get(p->repositories, top);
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

bool repositories_keep(const struct past *p, const struct log_entry *entry)
{
	const json_t *repository = repository_of(p, entry->path, false);

	if (!repository && entry->type != LOG_CHANGE)
		repository = repository_of(p, entry->data, false);
	if (!repository || entry->time > js_int(repository, "cutoff", 0))
		return false;
	return entry->type != LOG_CHANGE || !is_setting(below_git(entry->path)) ||
	       js_bool(repository, "made");
}

bool repositories_force(const struct past *p, const struct log_entry *entry)
{
	return js_bool(repository_of(p, entry->path, false), "index_forced") &&
	       is_index(below_git(entry->path));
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

	if (!log_in_git(path) || is_ref(below_git(path)))
		return;
	/* objects/info holds no objects, but it can name a place to borrow them from. */
	for (size_t i = 0; i < children.count; i++)
		if (strcmp(children.items[i]->name, "info") != 0)
			spare(children.items[i]);
}

static void want_cutoff(json_t *repository, int64_t time)
{
	js_set_int(repository, "wanted", MAX(js_int(repository, "wanted", 0), time));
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
	json_t *repository = repository_of(node->past, path, true);

	js_set_bool(repository, "made", true);
	want_cutoff(repository, MAX(newest_below(node), node->rewind.since));
}

bool repositories_note(const struct past_node *node)
{
	const struct rewind *r = &node->rewind;

	if (!r->conflict && !past_node_rewritten(node))
		return false;
	AUTO_FREE char *path = past_node_path(node);
	const char *below = below_git(path);

	if (!below || !*below || is_setting(below) || (r->conflict && !r->latest.segment))
		return false;
	json_t *repository = repository_of(node->past, path, true);

	if (!r->conflict) {
		if (is_ref(below) && !S_ISDIR(r->now.status.mode | node->found.mode))
			js_set_bool(repository, "refs_move", true);
		return false;
	}
	struct log_entry entry = changelog_entry(r->latest);
	int64_t deleted = r->since ? r->since - 1 : INT64_MAX;

	if (is_ref(below))
		want_cutoff(repository,
			    MAX(entry.time, r->now.status.mode ? r->now.status.modified : deleted));
	if (is_index(below))
		js_set_bool(repository, "index_differs", true);
	return true;
}

/*
 * Any `git status` writes the index again. If the refs go back it must go with them, or it would
 * stage all that was taken back.
 */
static bool review(json_t *repository, bool last)
{
	int64_t cutoff = js_int(repository, "cutoff", 0), wanted = js_int(repository, "wanted", 0);
	bool index = js_bool(repository, "refs_move") && js_bool(repository, "index_differs") &&
		     !js_bool(repository, "index_forced");

	json_object_del(repository, "wanted");
	json_object_del(repository, "refs_move");
	json_object_del(repository, "index_differs");
	if (wanted > cutoff) {
		js_set_int(repository, "cutoff", last ? INT64_MAX : wanted);
		json_object_del(repository, "index_forced");
	} else if (index) {
		js_set_bool(repository, "index_forced", true);
	}
	return wanted > cutoff || index;
}

bool repositories_review(struct past *p, bool last)
{
	const char *path;
	json_t *repository;
	bool again = false;

	json_object_foreach (p->repositories, path, repository) {
		again |= review(repository, last);
		if (js_int(repository, "cutoff", 0))
			json_object_set_new_nocheck(
				p->conflicts, path,
				json_string(
					"you have used git since the agent did, so the repository "
					"goes back only to your last change"));
	}
	return again;
}
