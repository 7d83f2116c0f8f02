/* The workspace, and what its repository has outside it. */
#include <string.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

/* The guard takes these over, so they hold by path, whatever the host does to the files. */
static void keep(struct mount_plan *v, const char *dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
	struct stat st;

	if (!(v->plan->weaken & WEAKEN_WORKSPACE) &&
	    !(lstat(path, &st) == 0 && S_ISLNK(st.st_mode)))
		launch_mount(v->plan, MOUNT_RO, ROLE_HIDDEN, path, path);
}

/* What ties a linked worktree to its repository, and what belongs to the main one. */
static void keep_linked(struct mount_plan *v)
{
	const struct project *p = &v->project;

	keep(v, p->git_dir, "commondir");
	keep(v, p->git_dir, "gitdir");
	keep(v, p->common_dir, "HEAD");
	keep(v, p->common_dir, "index");
	keep(v, p->common_dir, "modules");
}

void repository_plan(struct mount_plan *v)
{
	const struct project *p = &v->project;
	const char *workspace = v->plan->workspace;

	launch_mount(v->plan, MOUNT_RW, ROLE_WORKSPACE, workspace, workspace);
	if (p->disowned) {
		keep(v, workspace, ".git");
		session_notice(v->session,
			       "the git directory that .git names does not point back, so "
			       "it is not shown; if it is yours, give it with --rw");
	}
	if (!p->top)
		return;
	if (strcmp(p->top, workspace) != 0) {
		launch_mount(v->plan, MOUNT_RO, ROLE_WORKSPACE, p->top, p->top);
		/* Each tree is a filesystem of its own inside, and git stops at the edge of one. */
		strv_setenv(&v->plan->env, "GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
	}
	if (!paths_within(p->common_dir, workspace))
		launch_mount(v->plan, MOUNT_RW, ROLE_WORKSPACE, p->common_dir, p->common_dir);
	if (!paths_within(p->git_dir, p->top))
		keep(v, p->top, ".git");
	if (strcmp(p->git_dir, p->common_dir) != 0)
		keep_linked(v);
}
