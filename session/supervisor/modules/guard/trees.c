/* Which directories of the plan get a guard. */
#include "session/supervisor/modules/guard/private.h"

#include <string.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/paths.h"

static bool is_a(const char *path, mode_t type)
{
	struct stat st;

	return lstat(path, &st) == 0 && (st.st_mode & S_IFMT) == type;
}

struct guarded_tree *guarded_over(const struct session *s, const char *target)
{
	struct guarded_tree *t, *best = NULL;

	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		if (paths_within(target, t->target) &&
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

struct mount *trees_mount(const struct guarded_tree *t)
{
	return mount_at(&t->session->plan, t->target);
}

static int overlay_at(const struct guarded *all, const char *root)
{
	for (size_t i = 0; i < all->overlay_count; i++)
		if (strcmp(all->overlays[i].root, root) == 0)
			return all->overlays[i].mount;
	return -1;
}

static void add_tree(struct session *s, const char *target)
{
	struct guarded *all = s->guarded;
	const struct guarded_tree *over = guarded_over(s, target);
	const struct mount *m = mount_at(&s->plan, target);

	if (!m || !launch_is_bind(m) || !is_a(m->source, S_IFDIR) ||
	    (over && strcmp(over->target, target) == 0))
		return;
	all->trees = xgrow(all->trees, &all->room, all->count, sizeof *all->trees);
	all->trees[all->count++] = (struct guarded_tree){
		.session = s,
		.root = xstrdup(m->source),
		.target = xstrdup(target),
		.overlay = overlay_at(all, m->source),
		.writable = m->kind == MOUNT_RW,
		.workspace = strcmp(target, s->workspace) == 0,
	};
}

/* A mount that hides a file is lost when the host replaces that file, and cannot mask one. */
static bool needs_rules(const struct session *s, const struct mount *m)
{
	for (const struct setting *it = NULL; (it = settings_next(s->settings, NULL, it));) {
		bool names_file =
			!strcmp(it->key, "dotenv.file") || !strcmp(it->key, "sandbox.hide");
		AUTO_FREE char *real = names_file ? realpath(it->value, NULL) : NULL;

		if (real && paths_within(real, m->source))
			return true;
	}
	return false;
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
		if (over ? m->kind == MOUNT_RW && !over->writable
			 : !paths_within(plan->home, m->source) && needs_rules(s, m))
			add_tree(s, m->target);
	}
}

/* A second name for a tree, or for what holds one, would lead around its guard. */
static void redirect_alias(const struct guarded *all, struct mount *m)
{
	for (const struct guarded_tree *t = all->trees; t < all->trees + all->count; t++) {
		bool inside = paths_within(m->source, t->root);

		if (!inside && !paths_within(t->target, m->source))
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
static bool absorb(struct guarded_tree *t, const struct mount *m)
{
	const char *below = m->target + strlen(t->target);

	if (!*below++)
		return m != trees_mount(t);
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

		if (t && absorb(t, m))
			launch_unmount(plan, i);
		else if (!t && launch_is_bind(m))
			redirect_alias(s->guarded, m);
	}
}
