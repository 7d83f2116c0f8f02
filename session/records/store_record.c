#include "session/records/store_record.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/records/folder.h"
#include "session/records/registry.h"

enum { VERSION = 2 };

/* The key is not the session's name, which can be used again and need not be fit for a ref. */
json_t *store_record_new(const char *workspace, bool staged)
{
	AUTO_FREE char *store = folder_store_name(workspace);
	AUTO_FREE char *key = xasprintf("%" PRId64 "-%d", clock_wall_ms(), getpid());

	return json_pack("{si so ss sb}", "version", VERSION, "store", js_text(store), "key", key,
			 "staged", staged);
}

void store_record_share(json_t *record, const char *tree)
{
	if (!json_object_get(record, "shared"))
		json_object_set_new(record, "shared", json_object());
	js_set_bool(json_object_get(record, "shared"), tree, true);
}

json_t *store_record_load(const char *name, struct err *e)
{
	AUTO_FREE char *dir = registry_path(name, e);
	AUTO_FREE char *path = dir ? xasprintf("%s/" STORE_RECORD_FILE, dir) : NULL;
	AUTO_JSON json_t *record = path ? js_load(AT_FDCWD, path, VERSION, e) : NULL;
	const char *key = js_str(record, "key", "");

	if (record && (!*key || *key == '.' || strchr(key, '/') || !*js_str(record, "store", ""))) {
		err_set(e, 0, STORE_RECORD_FILE " is damaged: it names no checkpoints");
		return NULL;
	}
	return json_incref(record);
}

char *store_record_path(const json_t *record, struct err *e)
{
	AUTO_FREE char *name = js_bytes(json_object_get(record, "store"));
	AUTO_FREE char *below = xasprintf("stores/%s", paths_last(name));

	return paths_make(PATHS_STATE, below, e);
}
