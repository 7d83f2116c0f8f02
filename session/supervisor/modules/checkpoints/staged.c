#include "session/supervisor/modules/checkpoints/staged.h"

#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/records/project.h"
#include "session/supervisor/modules/checkpoints/state.h"

#define STAGED "staged"

char *staged_host_path(const struct session *s, const char *path)
{
	if (!js_bool(s->checkpoints->saved, "staged") || !paths_within(path, s->workspace))
		return xstrdup(path);
	return xasprintf("%s/" STAGED "%s", s->path, path + strlen(s->workspace));
}

int staged_plan(struct session *s, struct err *e)
{
	AUTO_PROJECT struct project project = { 0 };

	project_find(s->workspace, &project);
	if (!backend_contains(s->row))
		return err_set(e, 0,
			       "--staged cannot be enforced on a row that contains nothing; "
			       "choose another row");
	for (struct mount *m = s->plan.mounts; m < s->plan.mounts + s->plan.mount_count; m++) {
		if (m->kind != MOUNT_RO && m->kind != MOUNT_RW)
			continue;
		AUTO_FREE char *source = m->source;

		/* A linked worktree's git directory is not copied, so it must not change either. */
		if (project.common_dir && paths_within(source, project.common_dir) &&
		    !paths_within(source, s->workspace))
			m->kind = MOUNT_RO;
		m->source = staged_host_path(s, source);
	}
	return file_make_dirs(s->dir, STAGED, 0700, e);
}
