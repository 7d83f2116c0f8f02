/* Work on the stores that needs no session: forgetting one, and collecting garbage. */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/guard/record/log.h"
#include "session/records/registry.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/checkpoints/workspace.h"
#include "session/worker/past/prune.h"
#include "session/worker/store/history.h"
#include "session/worker/store/repack.h"
#include "session/worker/store/retention.h"
#include "session/worker/store/sealing.h"
#include "session/worker/store/upgrade.h"

static void store_drop(struct store **s)
{
	store_close(*s);
}
#define AUTO_STORE __attribute__((cleanup(store_drop)))

int workspace_forget(const json_t *record, struct err *e)
{
	AUTO_FREE char *path = registry_path(js_str(record, "name", ""), e);
	AUTO_FD int dir = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	AUTO_JSON json_t *saved = dir < 0 ? NULL : workspace_load(dir, e);

	/* Checkpoints that nothing names any more expire by their age. */
	if (!saved)
		return 0;
	AUTO_FREE char *store_path = workspace_store_path(saved, e);
	AUTO_STORE struct store *store = store_path ? store_open(store_path, e) : NULL;
	AUTO_HISTORY struct history history = { .store = store, .key = js_str(saved, "key", "") };
	AUTO_FREE char *real_key = xasprintf("%s" HISTORY_REAL, history.key);
	AUTO_HISTORY struct history real = { .store = store, .key = real_key };

	if (!store || store_begin(store, e) < 0 || history_remove_all(&history, e) < 0 ||
	    history_remove_all(&real, e) < 0)
		return -1;
	/* On a full disk the session still goes, and `gc` frees the space later. */
	repack_prune(store, &(struct err){ 0 });
	return 0;
}

/* Prunes the change log of each session that has its checkpoints in this store. */
static uint64_t prune_logs(struct store *store)
{
	struct err e = { 0 };
	AUTO_JSON json_t *records = registry_list(&e);
	uint64_t freed = 0;
	json_t *record;
	size_t i;

	json_array_foreach (records, i, record) {
		AUTO_FREE char *path = registry_path(js_str(record, "name", ""), &e);
		AUTO_FD int dir = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
		AUTO_FD int log =
			dir < 0 ? -1
				: openat(dir, LOG_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		AUTO_JSON json_t *saved = log < 0 ? NULL : workspace_load(dir, &e);
		AUTO_FREE char *own = saved ? workspace_store_path(saved, &e) : NULL;
		AUTO_HISTORY struct history history = { .store = store,
							.key = js_str(saved, "key", "") };

		if (own && strcmp(own, store->path) == 0 && history_load(&history, &e) == 0 &&
		    (history_last(&history) || !js_is(record, "state", "running")))
			freed += prune_log(log, &history);
	}
	return freed;
}

static json_t *collect(const char *path, const struct retention *limits, struct err *e)
{
	AUTO_STORE struct store *store = store_open(path, e);
	size_t removed = 0;
	AUTO_JSON json_t *sealing = store ? sealing_config(e) : NULL;

	if (!sealing || sealing_open(store, sealing, e) < 0 || upgrade_store(store, e) < 0 ||
	    store_begin(store, e) < 0)
		return NULL;
	json_int_t before = (json_int_t)store_size(store);

	if (retention_apply(store, limits, &removed, e) < 0 || repack_small(store, e) < 0)
		return NULL;
	return json_pack("{sI sI sI}", "removed", (json_int_t)removed, "freed",
			 before - (json_int_t)store_size(store) + (json_int_t)prune_logs(store),
			 "size", (json_int_t)store_size(store));
}

json_t *workspace_collect(int64_t keep_ms, int64_t max_size, struct err *e)
{
	struct retention limits = { .keep_ms = keep_ms, .max_size = (uint64_t)max_size };
	AUTO_FREE char *stores = paths_make(PATHS_STATE, "stores", e);
	AUTO_STRV struct strv names = { 0 };

	if (!stores || (dir_list_path(stores, &names) < 0 && err_set(e, errno, "list %s", stores)))
		return NULL;
	json_t *results = json_array();

	registry_upgrade();
	strv_sort(&names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", stores, names.items[i]);
		struct err why = { 0 };
		json_t *result = collect(path, &limits, &why);

		if (!result)
			result = json_pack("{so}", "error", js_text(why.text));
		js_set_text(result, "store", path);
		json_array_append_new(results, result);
	}
	return results;
}
