#include "session/guard/holds/hold_saves.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

/* Older ones are left over, and may be cleared away. */
enum { LOCK_SECONDS = 60, OTHER_SECONDS = 5 };

static bool is_settings(struct hold_index *x, const char *key, const char *name, size_t length)
{
	AUTO_FREE char *sibling =
		xasprintf("%.*s%.*s", (int)(paths_last(key) - key), key, (int)length, name);

	return hold_index_watched(x, sibling, strlen(sibling)) & WATCH_SETTINGS;
}

/* For how many seconds a file of this name may be a save that is under way; 0 for most. */
static int save_seconds(struct hold_index *x, const struct file_ref *file)
{
	struct hold_coverage coverage = hold_index_coverage(x, file);
	const char *name = paths_last(coverage.key), *stem = name + (*name == '.');

	/* Git's own copy of a rebase's todo list is never renamed. */
	if (!(coverage.parent & WATCH_BESIDE) || text_ends(name, ".backup") ||
	    is_settings(x, coverage.key, name, strlen(name)))
		return 0;
	for (const char *end = name; (end = strpbrk(end, ".~-")); end++)
		if (end > stem && (is_settings(x, coverage.key, name, (size_t)(end - name)) ||
				   is_settings(x, coverage.key, stem, (size_t)(end - stem))))
			return strcmp(end, ".lock") ? OTHER_SECONDS : LOCK_SECONDS;
	if (fnmatch("@(sed??????|?(.)tmp*|.goutputstream*)", name, FNM_EXTMATCH) == 0 &&
	    is_settings(x, coverage.key, "config", strlen("config")))
		return OTHER_SECONDS;
	return 0;
}

static bool is_others(struct hold_index *x, const struct dict *own, const struct file_ref *file)
{
	int seconds = S_ISREG(file->st.st_mode) && file->path ? save_seconds(x, file) : 0;
	const char *made = seconds ? dict_value(own, file->path) : NULL;

	return seconds && !(made && strcmp(made, hold_lookup_inode(&file->st).key) == 0) &&
	       clock_wall_ms() / 1000 - file->st.st_ctim.tv_sec <= seconds;
}

bool hold_saves_disturbs(struct hold_index *x, const struct dict *own,
			 const struct file_change *change)
{
	bool moves = change_moves(change);

	if (is_others(x, own, &change->at))
		return true;
	if (change_has_from(change) && is_others(x, own, &change->from))
		return true;

	/* A rename replaces a file that appears after this check. Only a backup is made that way.
	 */
	int seconds = moves ? save_seconds(x, &change->at) : 0;

	if (change->kind == CHANGE_EXCHANGE)
		return seconds || save_seconds(x, &change->from);
	return seconds == LOCK_SECONDS ||
	       (seconds && !(hold_index_coverage(x, &change->from).here & WATCH_SETTINGS));
}

void hold_saves_note(struct hold_index *x, struct dict *own, const struct file_change *change)
{
	const char *path = change->at.path;
	bool made = !change->at.st.st_mode || change->kind == CHANGE_RENAME;
	struct stat st;

	if (change->kind == CHANGE_RENAME)
		dict_remove(own, change->from.path);
	if (path && change->kind == CHANGE_REMOVE)
		dict_remove(own, path);
	else if (path && (made || change->kind == CHANGE_REPLACE) && save_seconds(x, &change->at) &&
		 fstatat(x->host->context->root, path, &st, AT_SYMLINK_NOFOLLOW) == 0)
		dict_put(own, path, xstrdup(hold_lookup_inode(&st).key), free);
}
