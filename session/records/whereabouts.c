#include "session/records/whereabouts.h"

#include <string.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/records/folder.h"

void whereabouts_note(json_t *record, const char *dir)
{
	AUTO_FREE char *path = js_bytes(json_object_get(record, "workspace"));
	AUTO_FREE char *workspace = folder_identity(path), *session = folder_identity(dir);

	json_object_del(record, "identity");
	if (workspace)
		json_object_set_new(
			record, "identity",
			json_pack("{ss ss*}", "workspace", workspace, "session", session));
}

static const char *identity_of(const json_t *record, const char *which)
{
	return js_str(json_object_get(record, "identity"), which, NULL);
}

static char *find_above_here(const char *identity)
{
	char *path = realpath(".", NULL);

	while (path && !folder_is(path, identity)) {
		AUTO_FREE char *below = path;

		path = strcmp(below, "/") == 0 ? NULL : paths_parent(below);
	}
	return path;
}

void whereabouts_follow(json_t *record, const char *dir)
{
	AUTO_FREE char *path = js_bytes(json_object_get(record, "workspace"));
	const char *identity = identity_of(record, "workspace");

	if (!path || !identity || folder_is(path, identity))
		return;
	AUTO_FREE char *found = find_above_here(identity);

	/* With another folder at the old path, the user may well mean that one. */
	if (!found && access(path, F_OK) < 0)
		found = folder_last_seen(identity);
	if (found)
		js_set_text(record, "workspace", found);
	/* If the session's own files are copies too, all were restored or taken to a new disk. */
	else if (identity_of(record, "session") && !folder_is(dir, identity_of(record, "session")))
		json_object_del(record, "identity");
}

bool whereabouts_replaced(const json_t *record)
{
	AUTO_FREE char *path = js_bytes(json_object_get(record, "workspace"));
	const char *identity = identity_of(record, "workspace");

	return path && identity && !folder_is(path, identity) && access(path, F_OK) == 0;
}

bool whereabouts_shared(const json_t *a, const json_t *b)
{
	const char *identity = identity_of(a, "workspace");

	return identity && js_is(json_object_get(b, "identity"), "workspace", identity) &&
	       json_equal(json_object_get(a, "workspace"), json_object_get(b, "workspace"));
}

int whereabouts_check(const json_t *record, struct err *e)
{
	AUTO_FREE char *path = js_bytes(json_object_get(record, "workspace"));
	AUTO_STRV struct strv names = { 0 };

	if (!whereabouts_replaced(record) || (dir_list_path(path, &names) == 0 && !names.count))
		return 0;
	AUTO_FREE char *moved = folder_last_seen(identity_of(record, "workspace"));

	err_set(e, 0, "%s is not the same workspace that session %s ran in, but another folder",
		path, js_str(record, "name", ""));
	if (moved)
		return err_hint(e, "run this from %s, where that one is now", moved);
	return err_hint(e, "if that one was moved, run this from its new place; if it is gone, "
			   "put an empty folder at this path and roll back into it");
}
