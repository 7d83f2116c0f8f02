#include "session/guard/holds/hold_losses.h"

#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/guard/holds/hold_repository.h"
#include "session/policy/hold_files.h"

static char *hooks_folder(const char *git_dir)
{
	AUTO_FREE char *list = paths_parent(git_dir), *common = paths_parent(list);

	return xasprintf("%s/hooks", strcmp(paths_last(list), "worktrees") ? git_dir : common);
}

/* Not what a hook links to, which is often a tracked file that a checkout takes away. */
static bool touches(const struct hold_host *host, const struct file_ref *file, const char *hooks)
{
	AUTO_FREE char *path =
		xasprintf("%s/%s", host->context->target, file->path ? file->path : "");

	return !file->path || hold_files_rest(path, hooks) || hold_files_rest(hooks, path);
}

static bool runs(struct hold_lookup *l, const char *path)
{
	AUTO_HOLD_FILE struct hold_file file = hold_lookup_find(l, path, NULL);
	AUTO_BUF struct buf text = { 0 };

	if (!S_ISREG(file.st.st_mode) || !(file.st.st_mode & S_IXUSR))
		return false;
	hold_lookup_read(l, &file, &text);
	return text.len || l->blind;
}

void hold_losses_find(struct hold_index *x, const struct file_change *change,
		      struct hold_judgement *out)
{
	const char *git_dir = x->host->setup->git_dir;
	AUTO_FREE char *hooks = out->sites.count && *git_dir ? hooks_folder(git_dir) : NULL;

	if (!hooks || !(touches(x->host, &change->at, hooks) ||
			(change_moves(change) && touches(x->host, &change->from, hooks))))
		return;

	AUTO_SCAN struct hold_scan before = { .lookup.host = x->host };
	AUTO_SCAN struct hold_scan after = { .lookup = { .host = x->host, .change = change } };
	struct hold_repository r = { .scan = &after };

	for (const char *const *name = hold_files_hooks; *name; name++) {
		AUTO_FREE char *path = xasprintf("%s/%s", hooks, *name);

		if (runs(&before.lookup, path) && !runs(&after.lookup, path))
			hold_repository_note(&r, path, *name, &(struct buf){ 0 },
					     "is a hook that git would no longer run");
	}
	DICT_FOREACH (finding, &after.findings)
		if (!dict_get(&x->known, finding->key))
			dict_move(&out->findings, finding);
}
