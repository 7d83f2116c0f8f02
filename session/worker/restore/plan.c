#include "session/worker/restore/plan.h"

#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/worker/restore/branches.h"

/* In a pair, `before` is what the workspace has and `after` is what is wanted. */

void plan_add(struct plan *p, enum step_kind kind, const char *path, const struct entry *have,
	      const struct entry *want)
{
	p->steps = xgrow(p->steps, &p->room, p->count, sizeof *p->steps);
	p->steps[p->count++] = (struct step){
		.kind = kind, .path = xstrdup(path), .have = have, .want = entry_ref_of(want).copy
	};
}

void plan_add_bytes(struct plan *p, const char *path, const struct entry *have,
		    const struct entry *want, struct buf *bytes)
{
	plan_add(p, STEP_WRITE, path, have, want);
	p->steps[p->count - 1].bytes = xmemdup(bytes, sizeof *bytes);
	*bytes = (struct buf){ 0 };
}

bool plan_touches(const struct plan *p, const char *path)
{
	for (size_t i = 0; i < p->count; i++)
		if (strcmp(p->steps[i].path, path) == 0)
			return true;
	return false;
}

/* A directory that is shut is opened to look inside, and shut again. */
bool plan_changes_nothing(const struct plan *p)
{
	for (size_t i = 0; i < p->count; i++)
		if (p->steps[i].kind != STEP_SET_MODE || !p->steps[i].past || p->steps[i].action)
			return false;
	return true;
}

static bool both_directories(const struct pair *pair)
{
	return entry_is(pair->before, ENTRY_DIR) && entry_is(pair->after, ENTRY_DIR);
}

static bool is_object_directory(const struct pair *pair)
{
	if (!both_directories(pair) || strcmp(pair->name, "objects") != 0 ||
	    !log_in_git(pair->path))
		return false;
	return strcmp(pair->parent->name, ".git") == 0 || strcmp(pair->parent->name, "lfs") == 0 ||
	       node_child(node_of(pair->parent->before), "HEAD");
}

/* objects/info holds no objects, but it can name a place to borrow them from. */
static bool is_object(const struct plan *p, const struct pair *pair)
{
	return p->objects && !paths_within(pair->path + strlen(p->objects->path) + 1, "info");
}

static bool is_kept(const struct plan *p, const struct pair *pair)
{
	if (p->keep_git && strcmp(pair->name, ".git") == 0)
		return true;
	if (!pair->after && is_object(p, pair))
		return true;
	if (!both_directories(pair) && p->foreign.count &&
	    scope_of(&p->foreign, pair->path) == SCOPE_INSIDE)
		return pair->before || !strstr(pair->path, "/worktrees/");
	return dict_get(&p->kept, pair->path);
}

/* A directory's mode may have been loosened for the work. */
static bool has_original_mode(const struct pair *pair)
{
	return !entry_is(pair->third, ENTRY_DIR) || pair->before->mode == pair->third->mode ||
	       pair->before->mode == (pair->third->mode | S_IRWXU);
}

/* When finishing a rollback: whether the path is as it was left, and not someone's later work. */
static bool is_unfinished(const struct pair *pair)
{
	if (entry_is(pair->before, ENTRY_DIR))
		return entry_is(pair->third, ENTRY_DIR) || entry_is(pair->after, ENTRY_DIR);
	if (pair->before)
		return entry_same(pair->before, pair->third);
	return !pair->third ||
	       (pair->third->kind == ENTRY_DIR) != entry_is(pair->after, ENTRY_DIR) ||
	       pair->third->kind == ENTRY_OUT;
}

static int enter_uncovered(struct plan *p, const struct pair *pair)
{
	if (entry_is(pair->before, ENTRY_OUT) && pair->after && pair->after->kind != ENTRY_OUT)
		nodes_add(&p->blocked, node_of(pair->before));
	return TREE_VIEW_SKIP;
}

/* A pipe or a socket holds nothing, so it may make way. */
static bool is_uncovered(const struct pair *pair)
{
	return entry_is(pair->after, ENTRY_OUT) ||
	       (entry_is(pair->before, ENTRY_OUT) &&
		!(pair->after && pair->before->mode == OUT_SPECIAL));
}

static int enter(void *arg, const struct pair *pair, struct err *e)
{
	struct plan *p = arg;
	const struct entry *have = pair->before, *want = pair->after;
	enum scope scope = scope_of(&p->paths, pair->path);

	if (p->from && !want && entry_is_blob(have) && *p->temporary &&
	    text_starts(pair->name, p->temporary)) {
		plan_add(p, STEP_REMOVE, pair->path, have, NULL);
		return TREE_VIEW_SKIP;
	}
	if (scope == SCOPE_OUTSIDE || is_kept(p, pair) || (p->from && !is_unfinished(pair)))
		return TREE_VIEW_SKIP;
	if (is_uncovered(pair))
		return enter_uncovered(p, pair);
	if (!entry_is(have, ENTRY_DIR) && !entry_is(want, ENTRY_DIR)) {
		if (scope == SCOPE_INSIDE)
			plan_add(p, want ? STEP_WRITE : STEP_REMOVE, pair->path, have, want);
		return TREE_VIEW_SKIP;
	}
	if (!entry_is(have, ENTRY_DIR)) {
		if (have)
			plan_add(p, STEP_REMOVE, pair->path, have, NULL);
		plan_add(p, STEP_MAKE_DIR, pair->path, NULL, want);
	}
	if (!p->objects && is_object_directory(pair))
		p->objects = pair;
	if (both_directories(pair) && strcmp(pair->name, ".git") == 0 &&
	    branches_plan(p, pair, e) < 0)
		return -1;
	return TREE_VIEW_DESCEND;
}

static void leave(void *arg, const struct pair *pair)
{
	struct plan *p = arg;
	const struct entry *have = pair->before, *want = pair->after;
	bool inside = scope_of(&p->paths, pair->path) == SCOPE_INSIDE;

	if (p->objects == pair)
		p->objects = NULL;
	if (both_directories(pair)) {
		if (inside && have->mode != want->mode && (!p->from || has_original_mode(pair)))
			plan_add(p, STEP_SET_MODE, pair->path, have, want);
	} else if (entry_is(want, ENTRY_DIR)) {
		plan_add(p, STEP_SET_MODE, pair->path, NULL, want);
	} else if (inside) {
		plan_add(p, STEP_REMOVE_DIR, pair->path, have, NULL);
		if (want)
			plan_add(p, STEP_WRITE, pair->path, NULL, want);
	}
}

static void clear(struct plan *p)
{
	for (size_t i = 0; i < p->count; i++) {
		struct step *step = &p->steps[i];

		if (step->bytes)
			buf_free(step->bytes);
		free(step->bytes);
		free(step->path);
		free(step->parked);
		free(step->group);
	}
	p->count = p->blocked.count = 0;
	p->objects = NULL;
	strv_free(&p->foreign);
	strv_free(&p->pins);
	strv_free(&p->notes);
	dict_free(&p->overwritten);
}

int plan_make(struct plan *p, struct err *e)
{
	struct comparison c = { .enter = enter, .leave = leave, .arg = p };

	clear(p);
	return tree_view_compare(p->view, &p->view->file_index->top->entry, &p->target, p->from, &c,
				 e);
}

void plan_free(struct plan *p)
{
	clear(p);
	free(p->steps);
	free(p->blocked.items);
	strv_free(&p->paths);
	dict_free(&p->kept);
	dict_free(&p->outside);
}
