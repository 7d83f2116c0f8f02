/* Which directories of the plan get a guard. */
#include "session/supervisor/modules/guard/private.h"

#include <string.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/supervisor/modules/mounts/bare.h"

static bool is_a(const char *path, mode_t type)
{
	struct stat st;

	return lstat(path, &st) == 0 && (st.st_mode & S_IFMT) == type;
}

struct guarded_tree *guarded_over(const struct session *s, const char *target)
{
	struct guarded_tree *t, *best = NULL;

	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		if (!t->withdrawn && paths_within(target, t->target) &&
		    (!best || paths_within(t->target, best->target)))
			best = t;
	return best;
}

/* At one target the last mount wins. */
static struct mount *mount_at(const struct launch *plan, const char *target)
{
	for (size_t i = plan->mount_count; i-- > 0;)
		if (strcmp(plan->mounts[i].target, target) == 0)
			return &plan->mounts[i];
	return NULL;
}

struct mount *trees_mount(const struct launch *plan, const struct guarded_tree *t)
{
	return mount_at(plan, t->target);
}

static int overlay_at(const struct guarded *all, const char *root)
{
	for (size_t i = 0; i < all->overlay_count; i++)
		if (strcmp(all->overlays[i].root, root) == 0)
			return all->overlays[i].mount;
	return -1;
}

static struct guarded_tree *new_tree(struct session *s, const struct mount *m)
{
	struct guarded *all = s->guarded;
	struct guarded_tree *t = xcalloc(1, sizeof *t);

	*t = (struct guarded_tree){
		.session = s,
		.root = xstrdup(m->source),
		.target = xstrdup(m->target),
		.overlay = overlay_at(all, m->source),
		.writable = m->kind == MOUNT_RW,
		.workspace = strcmp(m->target, s->workspace) == 0,
	};
	all->trees = xgrow(all->trees, &all->room, all->count, sizeof(struct guarded_tree *));
	return all->trees[all->count++] = t;
}

static bool binds_directory(const struct mount *m)
{
	return m && launch_is_bind(m) && is_a(m->source, S_IFDIR);
}

static void add_tree(struct session *s, const char *target)
{
	const struct guarded_tree *over = guarded_over(s, target);
	const struct mount *m = mount_at(&s->plan, target);

	if (binds_directory(m) && !(over && strcmp(over->target, target) == 0))
		new_tree(s, m);
}

static void find_trees(struct session *s)
{
	const struct launch *plan = &s->plan;

	add_tree(s, s->workspace);
	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (m->role == ROLE_WORKSPACE)
			add_tree(s, m->target);
	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++) {
		const struct guarded_tree *over = guarded_over(s, m->target);

		if (m->role != ROLE_USER || !launch_is_bind(m) || strcmp(m->source, m->target) != 0)
			continue;
		if (over ? m->kind == MOUNT_RW && !over->writable : !bare_directory(s, m->source))
			add_tree(s, m->target);
	}
}

/* As bellglass's own files are, of which the private home is one. */
static bool is_hidden(const struct guarded_tree *t, const char *source)
{
	const char *below = source + strlen(t->root);

	return *below && paths_within_any(below + 1, &t->hidden);
}

/* A second name for a tree, or for what holds one, would lead around its guard. */
static void redirect_alias(const struct guarded *all, struct mount *m)
{
	for (size_t i = 0; i < all->count; i++) {
		const struct guarded_tree *t = all->trees[i];
		bool inside = paths_within(m->source, t->root);

		if (inside ? m->role == ROLE_SESSION || is_hidden(t, m->source)
			   : !paths_within(t->target, m->source))
			continue;
		char *own = inside ? xasprintf("%s%s", t->target, m->source + strlen(t->root))
				   : xstrdup(m->source);

		if (strcmp(own, m->target) != 0)
			m->kind = MOUNT_LINK;
		if (m->kind == MOUNT_LINK) {
			free(m->source);
			m->source = own;
			return;
		}
		free(own);
	}
}

/* Returns whether the tree's guard now does the mount's job. */
static bool absorb(const struct launch *plan, struct guarded_tree *t, const struct mount *m)
{
	const char *below = m->target + strlen(t->target);

	if (!*below++)
		return m != trees_mount(plan, t);
	if (m->kind == MOUNT_HIDE) {
		strv_add(&t->hidden, below);
		return true;
	}
	AUTO_FREE char *own = xasprintf("%s/%s", t->root, below);

	/* A socket that the user has named is meant to be reached. */
	if (!launch_is_bind(m) || strcmp(m->source, own) != 0 || is_a(own, S_IFSOCK))
		return false;
	if (m->kind == MOUNT_RO)
		strv_add(&t->read_only, below);
	return m->kind == MOUNT_RO || t->writable;
}

void trees_plan(struct session *s)
{
	struct launch *plan = &s->plan;

	find_trees(s);
	for (size_t i = plan->mount_count; i-- > 0;) {
		struct mount *m = &plan->mounts[i];
		struct guarded_tree *t = guarded_over(s, m->target);

		if (t && absorb(plan, t, m))
			launch_unmount(plan, i);
		else if (!t && launch_is_bind(m))
			redirect_alias(s->guarded, m);
	}
}

void trees_add_shown(struct session *s, struct launch *more)
{
	struct guarded_tree *t;
	size_t first = s->guarded->count;

	for (const struct mount *m = more->mounts; m < more->mounts + more->mount_count; m++)
		if (binds_directory(m) && !bare_directory(s, m->source))
			new_tree(s, m)->late = true;
	for (size_t k = first; (t = guarded_at(s, k)); k++)
		for (size_t i = more->mount_count; i-- > 0;)
			if (paths_within(more->mounts[i].target, t->target) &&
			    absorb(more, t, &more->mounts[i]))
				launch_unmount(more, i);
}
