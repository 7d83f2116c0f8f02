/*
 * The workspace and its repository. The files from which the host's git takes commands are
 * read-only, and each directory above one is a mount point, so that it cannot be swapped by rename.
 */
#include <string.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/setup/listing.h"
#include "session/setup/view.h"

enum { NESTED_MAX = 128 };

/* Returns false if there is nothing to mount: the name is missing, or is a link. */
static bool guard(struct view *v, enum mount_kind kind, const char *dir, const char *name)
{
	AUTO_FREE char *path = name ? xasprintf("%s/%s", dir, name) : xstrdup(dir);
	struct stat st;

	if (lstat(path, &st) < 0 || (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode)))
		return false;
	launch_mount(v->plan, kind, ROLE_GUARD, path, path);
	return true;
}

static void guard_commands(struct view *v, const char *git_dir)
{
	guard(v, MOUNT_RO, git_dir, "config");
	guard(v, MOUNT_RO, git_dir, "config.worktree");
	guard(v, MOUNT_RO, git_dir, "hooks");
}

/* A submodule's name may have slashes, so its git directory can lie at any depth. */
static void guard_submodules(struct view *v, const char *git_dir)
{
	AUTO_STRV struct strv todo = { 0 };

	strv_addf(&todo, "%s/modules", git_dir);
	for (size_t i = 0; i < todo.count && i < NESTED_MAX; i++) {
		const char *dir = todo.items[i];

		if (!guard(v, MOUNT_RW, dir, NULL))
			continue;
		if (guard(v, MOUNT_RO, dir, "config")) {
			guard(v, MOUNT_RO, dir, "config.worktree");
			guard(v, MOUNT_RO, dir, "hooks");
			strv_addf(&todo, "%s/modules", dir);
		} else {
			listing_add(dir, DT_DIR, NESTED_MAX, &todo);
		}
	}
}

/* Worktrees outside the workspace are the user's, or another agent's. */
static void guard_worktrees(struct view *v)
{
	AUTO_FREE char *list = xasprintf("%s/worktrees", v->project.common_dir);
	AUTO_STRV struct strv entries = { 0 };

	if (!guard(v, MOUNT_RW, list, NULL))
		return;
	listing_add(list, DT_DIR, NESTED_MAX, &entries);
	for (size_t i = 0; i < entries.count; i++) {
		AUTO_FREE char *dot_git = project_read_pointer(entries.items[i], "gitdir", "");

		if (!dot_git || !paths_within(dot_git, v->plan->workspace))
			guard(v, MOUNT_RO, entries.items[i], NULL);
	}
}

static void guard_linked(struct view *v)
{
	const struct project *p = &v->project;

	guard(v, MOUNT_RW, p->git_dir, NULL);
	guard(v, MOUNT_RO, p->git_dir, "commondir");
	guard(v, MOUNT_RO, p->git_dir, "gitdir");
	guard(v, MOUNT_RO, p->git_dir, "config.worktree");
	guard_submodules(v, p->git_dir);

	/* The main worktree's. */
	guard(v, MOUNT_RO, p->common_dir, "HEAD");
	guard(v, MOUNT_RO, p->common_dir, "index");
	guard(v, MOUNT_RO, p->common_dir, "modules");
}

static void guard_repository(struct view *v)
{
	const struct project *p = &v->project;
	bool inside = paths_within(p->common_dir, p->top);

	if (!inside)
		launch_mount(v->plan, MOUNT_RW, ROLE_WORKSPACE, p->common_dir, p->common_dir);
	guard(v, inside ? MOUNT_RW : MOUNT_RO, p->top, ".git");
	guard_commands(v, p->common_dir);
	guard_worktrees(v);
	if (strcmp(p->git_dir, p->common_dir) != 0)
		guard_linked(v);
	else
		guard_submodules(v, p->git_dir);
}

void repository_plan(struct view *v)
{
	const struct project *p = &v->project;
	const char *workspace = v->plan->workspace;

	launch_mount(v->plan, MOUNT_RW, ROLE_WORKSPACE, workspace, workspace);
	if (p->disowned) {
		guard(v, MOUNT_RO, workspace, ".git");
		session_notice(v->session,
			       "the git directory that .git names does not point back, so "
			       "it is not shown; if it is yours, give it with --rw");
	}
	if (!p->top)
		return;
	if (strcmp(p->top, workspace) == 0) {
		guard_repository(v);
		return;
	}
	launch_mount(v->plan, MOUNT_RO, ROLE_WORKSPACE, p->top, p->top);
	if (!paths_within(p->common_dir, p->top))
		launch_mount(v->plan, MOUNT_RO, ROLE_WORKSPACE, p->common_dir, p->common_dir);
}
