/* The workspace, and what its repository has outside it. */
#include <string.h>

#include "base/paths.h"
#include "session/setup/view.h"

void repository_plan(struct view *v)
{
	const struct project *p = &v->project;
	const char *workspace = v->plan->workspace;

	launch_mount(v->plan, MOUNT_RW, ROLE_WORKSPACE, workspace, workspace);
	if (p->disowned)
		session_notice(v->session,
			       "the git directory that .git names does not point back, so "
			       "it is not shown; if it is yours, give it with --rw");
	if (!p->top)
		return;
	if (strcmp(p->top, workspace) != 0)
		launch_mount(v->plan, MOUNT_RO, ROLE_WORKSPACE, p->top, p->top);
	if (!paths_within(p->common_dir, workspace))
		launch_mount(v->plan, MOUNT_RW, ROLE_WORKSPACE, p->common_dir, p->common_dir);
}
