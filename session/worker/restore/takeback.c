#include "session/worker/restore/takeback.h"

#include <unistd.h>

#include "base/mem.h"
#include "session/worker/restore/file_attributes.h"

/* A node on its way into the plan. */
struct visit {
	struct plan *plan;
	const struct past_node *node;
	const char *path;
	const struct entry *stored; /* What the checkpoint has there, or NULL. */
	const struct visit *group;  /* The left-out path that it is or lies in, or NULL. */
};

static const char *action_of(const struct past_node *node)
{
	const struct version *v = &node->rewind.now;

	if (!node->found.mode || !v->status.mode)
		return node->found.mode ? "delete" : "create";
	return v->source == FROM_MERGE ? "merge" : "restore";
}

static bool is_directory(const struct past_node *node)
{
	uint32_t mode = node->rewind.now.status.mode;

	return S_ISDIR(mode ? mode : node->found.mode);
}

static struct step *add(const struct visit *v, enum step_kind kind, const char *action)
{
	const struct past_node *node = v->node;
	uint32_t mode = node->rewind.now.status.mode;
	struct entry want = { .name = "",
			      .kind = S_ISDIR(mode)   ? ENTRY_DIR
				      : S_ISLNK(mode) ? ENTRY_LINK
						      : ENTRY_FILE,
			      .mode = mode & 07777 };

	/* Root cannot tell whose set-id file it was. */
	if (geteuid() == 0 && S_ISREG(mode))
		want.mode &= 01777;
	plan_add(v->plan, kind, v->path, NULL, &want);
	struct step *step = &v->plan->steps[v->plan->count - 1];

	step->past = node;
	step->found = node->found;
	step->action = v->group ? action_of(v->group->node) : action;
	if (v->group)
		step->group =
			xasprintf("%s%s", v->group->path, is_directory(v->group->node) ? "/" : "");
	return step;
}

static char *parked_name(const struct plan *p, const struct past_node *node)
{
	return xasprintf("%s-%zx", p->temporary, node->number);
}

static int plan_node(struct visit *v, struct err *e);

static int plan_children(const struct visit *dir, struct err *e)
{
	AUTO_PAST_NODES struct past_nodes children = past_node_children(dir->node);
	AUTO_LISTING struct listing stored = { 0 };

	/* A checkpoint that cannot be read must not stop what does not need it. */
	if (children.count && tree_view_list(dir->plan->view, dir->stored, &stored, e) < 0)
		listing_free(&stored);
	for (size_t i = 0; i < children.count; i++) {
		const struct past_node *child = children.items[i];
		AUTO_FREE char *path =
			xasprintf("%s%s%s", dir->path, *dir->path ? "/" : "", child->name);
		struct visit v = { dir->plan, child, path, listing_find(&stored, child->name),
				   dir->group };

		if (past_node_moved(child) && !child->rewind.now.status.mode)
			continue;
		if (past_node_moved(child) && child->found.mode)
			add(&v, STEP_UNPARK, "create")->parked = parked_name(dir->plan, child);
		if (plan_node(&v, e) < 0)
			return -1;
	}
	return 0;
}

static bool is_left_out(const struct visit *v)
{
	AUTO_FREE char *home = past_node_home(v->node);
	const struct node *seen = node_find(v->plan->view->file_index->top, home);

	return entry_is(v->stored, ENTRY_OUT) || (seen && seen->entry.kind == ENTRY_OUT);
}

static void plan_leaf(const struct visit *v)
{
	const struct past_node *node = v->node;
	uint32_t mode = node->rewind.now.status.mode;

	if (past_node_rewritten(node))
		add(v, mode ? STEP_WRITE : STEP_REMOVE, action_of(node));
	else if (mode != node->found.mode && !S_ISLNK(mode))
		add(v, STEP_SET_MODE, "restore");
	if (!past_node_rewritten(node) && file_attributes_differ(node))
		add(v, STEP_SET_ATTRIBUTES, "restore");
}

static int plan_node(struct visit *v, struct err *e)
{
	const struct past_node *node = v->node;
	uint32_t found = node->found.mode, wanted = node->rewind.now.status.mode;
	bool shut = S_ISDIR(found) && (found & 0500) != 0500 && node->children;

	if (!v->group && is_left_out(v))
		v->group = v;
	if (!S_ISDIR(found) && !S_ISDIR(wanted)) {
		plan_leaf(v);
		return 0;
	}
	if (found && !S_ISDIR(found))
		add(v, STEP_REMOVE, "delete");
	if (!S_ISDIR(found))
		add(v, STEP_MAKE_DIR, node->children ? NULL : "create");
	if (shut)
		add(v, STEP_SET_MODE, NULL)->want.mode = (found | S_IRWXU) & 07777;
	if (S_ISDIR(found) && S_ISDIR(wanted) && file_attributes_differ(node))
		add(v, STEP_SET_ATTRIBUTES, "restore");
	if (plan_children(v, e) < 0)
		return -1;
	if (!S_ISDIR(wanted))
		add(v, STEP_REMOVE_DIR, node->children ? NULL : "delete");
	if (!S_ISDIR(wanted) && wanted)
		add(v, STEP_WRITE, "create")->found = (struct status){ 0 };
	if (S_ISDIR(wanted) && (wanted != found || shut))
		add(v, STEP_SET_MODE, S_ISDIR(found) && wanted != found ? "restore" : NULL)->found =
			(struct status){ .mode = S_IFDIR };
	return 0;
}

static size_t depth_of(const struct past_node *node)
{
	size_t depth = 0;

	while ((node = node->home))
		depth++;
	return depth;
}

static int deepest_first(const void *a, const void *b)
{
	size_t one = depth_of(*(struct past_node *const *)a);
	size_t other = depth_of(*(struct past_node *const *)b);

	return (one < other) - (one > other);
}

/* What was renamed is first parked at the top, so that no order of renames can get in a tangle. */
int takeback_plan(struct plan *p, const struct past *past, struct err *e)
{
	AUTO_PAST_NODES struct past_nodes moved = { 0 };

	p->past = past;
	for (struct past_node *node = past->all; node; node = node->next)
		if (node->found.mode && past_node_moved(node)) {
			moved.items = xgrow(moved.items, &moved.room, moved.count, sizeof(void *));
			moved.items[moved.count++] = node;
		}
	if (moved.count)
		qsort(moved.items, moved.count, sizeof(void *), deepest_first);
	for (size_t i = 0; i < moved.count; i++) {
		AUTO_FREE char *home = past_node_home(moved.items[i]);
		struct visit v = { .plan = p, .node = moved.items[i], .path = home };

		if (v.node->rewind.now.status.mode)
			add(&v, STEP_PARK, "delete")->parked = parked_name(p, v.node);
		else if (plan_node(&v, e) < 0)
			return -1;
	}
	return plan_node(&(struct visit){ p, past->top, "", &p->target, NULL }, e);
}
