#include "session/worker/past/past.h"

#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/worker/index/scope.h"
#include "session/worker/past/databases.h"
#include "session/worker/past/repositories.h"

enum { TRIES = 8, SCOPE_MAX = 4096, DEPTH_MAX = 4096 };

static char *respelled(const char *path, const char *from, const char *to)
{
	return xasprintf("%s%s", to, path + strlen(from));
}

static bool add_other_names(struct strv *scope, const char *from, const char *to)
{
	size_t count = scope->count;

	for (size_t i = 0; i < count && scope->count < SCOPE_MAX; i++) {
		const char *path = scope->items[i];
		AUTO_FREE char *other = paths_within(path, from) ? respelled(path, from, to)
					: !*path || paths_within(from, path) ? xstrdup(to)
									     : NULL;

		if (other && scope_of(scope, other) != SCOPE_INSIDE)
			strv_add(scope, other);
	}
	return scope->count > count;
}

/* A rename is one change with two ends, so asking for either takes back both. */
static void widen_scope(struct past *p)
{
	bool grew = p->paths && p->paths->count;

	if (grew)
		strv_add_all(&p->scope, p->paths->items);
	databases_widen_scope(p);
	for (int round = 0; grew && p->log->renames && round < TRIES; round++) {
		grew = false;
		for (size_t i = 0; i < p->log->count; i++) {
			struct log_entry entry = changelog_entry(
				p->log->entries[round % 2 ? p->log->count - 1 - i : i]);

			if (entry.type == LOG_CHANGE)
				continue;
			grew |= add_other_names(&p->scope, entry.data, entry.path);
			grew |= add_other_names(&p->scope, entry.path, entry.data);
		}
	}
}

static void believe(struct past_node *node, const struct status *status)
{
	if (!node->unseen || node->touched)
		return;
	node->found = *status;
	rewind_reset(&node->rewind, status);
	node->touched = true;
}

static bool is_forced(struct past *p, const struct log_entry *entry)
{
	if (p->aim == PAST_OF_A_SCAN || (p->aim == PAST_EVERYTHING && !log_in_git(entry->path)))
		return true;
	/* The file that a rollback was writing when it died. */
	if (entry->after.state == LOG_BUSY && text_starts(paths_last(entry->path), LOG_TEMPORARY))
		return true;
	return repositories_force(p, entry);
}

static void undo_change(struct past *p, const struct log_entry *entry)
{
	if (scope_of(&p->scope, entry->path) != SCOPE_INSIDE)
		return;
	struct past_node *node = past_node_at(p, entry->path);

	if (p->aim == PAST_OF_A_SCAN && entry->image == IMAGE_PREFIX &&
	    node->rewind.now.source == FROM_PRESENT)
		rewind_reset(&node->rewind,
			     entry->after.state ? &entry->after.status : &entry->before);
	if (p->aim != PAST_OF_A_SCAN)
		believe(node,
			entry->after.state == LOG_DONE ? &entry->after.status : &entry->before);
	node->touched = true;
	rewind_step(&p->rewinder, &node->rewind, entry, is_forced(p, entry));
	if (S_ISDIR(node->rewind.now.status.mode))
		node->directory_mode = node->rewind.now.status.mode;
}

static void move_back(struct past_node *moved, struct past_node *origin)
{
	if (!past_settle(origin, false)) {
		past_node_swap(moved, origin);
		return;
	}
	if (!S_ISDIR(moved->rewind.now.status.mode) || !S_ISDIR(origin->rewind.now.status.mode)) {
		past_conflict(moved, "the agent renamed it, and you have used its old name since");
		return;
	}
	/* Someone has put files under the old name, and these join them. */
	past_node_add_all(moved);
	AUTO_PAST_NODES struct past_nodes children = past_node_children(moved);

	for (size_t i = 0; i < children.count; i++)
		if (past_settle(children.items[i], false))
			move_back(children.items[i],
				  past_node_child(origin, children.items[i]->name));
	origin->rewind.now.status.mode = origin->directory_mode = moved->rewind.now.status.mode;
	origin->touched = moved->touched = true;
	rewind_reset(&moved->rewind, &(struct status){ 0 });
}

static void undo_rename(struct past *p, const struct log_entry *entry, const char *from,
			const char *to)
{
	struct past_node *moved = past_node_at(p, to), *origin = past_node_at(p, from);
	bool whole = strcmp(to, entry->path) == 0;

	if (p->aim == PAST_OF_A_SCAN) {
		past_node_swap(moved, origin);
		return;
	}
	believe(moved, &entry->before);
	if (entry->type == LOG_MOVE)
		believe(origin, &(struct status){ 0 });
	rewind_settle(&p->rewinder, &moved->rewind);
	const struct status *now = &moved->rewind.now.status;

	if (entry->after.state == LOG_BUSY && whole && now->inode != entry->before.inode)
		return;
	if (entry->type == LOG_EXCHANGE)
		past_node_swap(moved, origin);
	else if (whole && !now->mode)
		past_conflict(origin,
			      "the agent renamed it, and you have deleted or moved it since");
	else
		move_back(moved, origin);
}

static void undo_renames(struct past *p, const struct log_entry *entry)
{
	if (paths_within(entry->path, entry->data) || paths_within(entry->data, entry->path))
		return;
	enum scope scope = scope_of(&p->scope, entry->path);

	if (scope == SCOPE_INSIDE)
		undo_rename(p, entry, entry->data, entry->path);
	for (size_t i = 0; scope == SCOPE_ABOVE && i < p->scope.count; i++) {
		const char *to = p->scope.items[i];
		AUTO_FREE char *above = paths_parent(to);

		if (!paths_within(to, entry->path) || scope_of(&p->scope, above) == SCOPE_INSIDE)
			continue;
		AUTO_FREE char *from = respelled(to, entry->path, entry->data);

		undo_rename(p, entry, from, to);
	}
}

/* The tree is walked by recursion. */
static bool is_too_deep(const char *path)
{
	size_t depth = 0;

	while ((path = strchr(path, '/')) && depth++ < DEPTH_MAX)
		path++;
	return path != NULL;
}

static bool is_left(struct past *p, const struct log_entry *entry)
{
	const char *other = entry->type == LOG_CHANGE ? "" : entry->data;

	if (entry->after.state == LOG_FAILED || is_too_deep(entry->path) || is_too_deep(other))
		return true;
	if (p->keep_git && (log_in_git(entry->path) || log_in_git(other)))
		return true;
	return repositories_keep(p, entry) || databases_keep(p, entry);
}

static void try(struct past *p)
{
	past_node_free_all(p);
	dict_free(&p->conflicts);
	p->top = past_node_new(p, NULL, "");
	for (size_t i = p->log->count; i--;) {
		struct log_entry entry = changelog_entry(p->log->entries[i]);

		if (!is_left(p, &entry))
			(entry.type == LOG_CHANGE ? undo_change : undo_renames)(p, &entry);
	}
	if (p->aim != PAST_OF_A_SCAN)
		past_settle(p->top, true);
}

static bool review(struct past *p, bool last)
{
	bool again = repositories_review(p, last);

	return databases_review(p, last) || again;
}

void past_make(struct past *p)
{
	p->rewinder = (struct rewinder){ p->log, past_node_read_present };
	widen_scope(p);
	try(p);
	for (int left = TRIES; review(p, left == 1) && left; left--)
		try(p);
}

void past_free(struct past *p)
{
	past_node_free_all(p);
	strv_free(&p->scope);
	dict_free(&p->repositories);
	dict_free(&p->databases);
	dict_free(&p->conflicts);
}

bool past_touches(const struct past *p, const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	const struct past_node *node = p->top;

	for (char *rest = copy, *name; node && (name = strsep(&rest, "/"));) {
		node = past_node_find(node, name);
		if (node && past_node_moved(node))
			return true;
	}
	return node && (node->touched || node->children);
}
