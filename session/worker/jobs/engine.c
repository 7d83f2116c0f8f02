#include "session/worker/jobs/engine.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/index/stat_cache.h"
#include "session/worker/past/prune.h"
#include "session/worker/review/changes.h"
#include "session/worker/store/repack.h"
#include "session/worker/store/retention.h"
#include "session/worker/store/sealing.h"
#include "session/worker/store/upgrade.h"

enum { CHANGED_NAMED = 5 };

static char *config_path(const struct engine *g, const char *key)
{
	return js_bytes(json_object_get(g->config, key));
}

static int unlock_store(struct engine *g, struct err *e)
{
	struct err why = { 0 };

	if (sealing_open(g->store, json_object_get(g->config, "sealing"), e) < 0)
		return -1;
	if (upgrade_store(g->store, &why) < 0)
		engine_notice(g, "%s", why.text);
	return 0;
}

struct engine *engine_open(json_t *config, engine_emit_fn *emit, void *arg, struct err *e)
{
	struct engine *g = xcalloc(1, sizeof *g);

	*g = (struct engine){ .config = json_incref(config),
			      .emit = emit,
			      .arg = arg,
			      .in_use = -1,
			      .log_dir = -1,
			      .from = -1,
			      .to = -1,
			      .reply_fd = -1 };
	AUTO_FREE char *store = config_path(g, "store"), *session = config_path(g, "session");

	g->root = config_path(g, "root");
	g->staged = json_object_get(config, "real");
	g->intent = g->staged ? xasprintf("rollback-%s.json", js_str(config, "key", ""))
			      : xstrdup("rollback.json");
	g->session = open(session, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (g->session < 0)
		err_set(e, errno, "open %s", session);
	else
		g->store = store_open(store, e);
	if (!g->store || unlock_store(g, e) < 0 || engine_open_log(g, e) < 0) {
		engine_close(g);
		return NULL;
	}
	g->history = (struct history){ .store = g->store, .key = js_str(config, "key", "") };
	g->view = (struct tree_view){ .store = g->store, .file_index = &g->file_index };
	g->in_use = history_lock(&g->history, LOCK_SH);
	return g;
}

void engine_close(struct engine *g)
{
	if (!g)
		return;
	log_writer_free(&g->writer);
	secret_free(g->key);
	fd_drop(&g->log_dir);
	file_index_close(&g->file_index);
	history_free(&g->history);
	store_close(g->store);
	fd_drop(&g->session);
	fd_drop(&g->in_use);
	fd_drop(&g->reply_fd);
	json_decref(g->counted);
	json_decref(g->shown);
	json_decref(g->config);
	free(g->root);
	free(g->intent);
	free(g);
}

void engine_notice(struct engine *g, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);

	va_end(args);
	g->emit(g->arg, json_pack("{ss so}", "event", "notice", "text", js_text(text)));
}

static void add_globs(struct strv *globs, const json_t *array)
{
	AUTO_STRV struct strv given = { 0 };

	js_to_strv(array, &given);
	for (size_t i = 0; i < given.count; i++)
		coverage_add(globs, given.items[i]);
}

int engine_open_file_index(struct engine *g, struct err *e)
{
	struct file_index *m = &g->file_index;

	if (m->top)
		return 0;
	if (file_index_open(m, g->root, js_bool(g->config, "watch"), e) < 0)
		return e->code == ENOENT ? err_hint(e, "make it again, empty, and roll back into "
						       "it with --everything")
					 : -1;
	m->store = g->store;
	g->writer.root = m->dir;
	add_globs(&m->rules.skip, json_object_get(g->config, "skip"));
	add_globs(&m->rules.cover, json_object_get(g->config, "cover"));
	js_to_strv(json_object_get(g->config, "own"), &m->rules.own);
	m->rules.max_size = (uint64_t)js_int(g->config, "max_size", 0);
	if (!g->staged) /* The stat cache is the real tree's. */
		stat_cache_load(m, g->store);
	return 0;
}

int engine_update(struct engine *g, struct err *e)
{
	return engine_open_file_index(g, e) < 0 ? -1 : file_index_update(&g->file_index, e);
}

int engine_gather(struct engine *g, struct err *e)
{
	if (engine_open_file_index(g, e) < 0 || store_begin(g->store, e) < 0 ||
	    history_load(&g->history, e) < 0)
		return -1;
	g->gathering_since = stamp_now();
	return file_index_capture(&g->file_index, g->store, e);
}

static json_t *describe_history(const struct engine *g)
{
	static const char *const shown[] = { "id", "time", "label", "kind", "files" };
	json_t *list = json_array(), *record;
	size_t i;

	json_array_foreach (g->history.records, i, record) {
		json_t *item = json_object();

		for (size_t k = 0; k < COUNT(shown); k++)
			json_object_set(item, shown[k], json_object_get(record, shown[k]));
		json_array_append_new(list, item);
	}
	return json_pack("{so sI sb}", "checkpoints", list, "size",
			 (json_int_t)store_size(g->store), "undo", engine_undoable(g) != NULL);
}

void engine_announce(struct engine *g)
{
	g->emit(g->arg, json_pack("{ss so}", "event", "checkpoints", "data", describe_history(g)));
}

/* `gc` can remove checkpoints behind a session's back. */
static json_t *job_relist(struct engine *g, UNUSED const json_t *args, struct err *e)
{
	if (store_reload(g->store, e) < 0)
		return NULL;
	engine_announce(g);
	return json_object();
}

/* A checkpoint is worth having even if the one before it is too damaged to compare with. */
static void count_changes(struct engine *g, const struct entry *root, json_t *record,
			  json_t *changed)
{
	struct entry last = history_root(history_last(&g->history));
	int64_t count = 0;

	if (history_last(&g->history))
		changes_count(&g->view, &last, root, changed, CHANGED_NAMED, &count,
			      &(struct err){ 0 });
	js_set_int(record, "files", count);
}

int engine_commit(struct engine *g, json_t *record, bool durable, struct err *e)
{
	return engine_commit_tree(g, &g->file_index.top->entry, record, durable, e);
}

int engine_commit_tree(struct engine *g, const struct entry *root, json_t *record, bool durable,
		       struct err *e)
{
	AUTO_JSON json_t *changed = json_array();

	count_changes(g, root, record, changed);
	js_set_int(record, "clock", g->gathering_since);
	if (engine_set_epoch(g, record, e) < 0 ||
	    history_add(&g->history, root, record, durable, e) < 0)
		return -1;
	AUTO_FREE char *ref = history_ref(&g->history, js_int(record, "id", 0));

	if (entry_same(root, &g->file_index.top->entry))
		file_index_stored(&g->file_index, ref);
	g->settled = root->oid;
	g->untidy = true;
	if (g->in_use < 0)
		g->in_use = history_lock(&g->history, LOCK_SH);
	g->emit(g->arg,
		json_pack("{ss s{sO sO sO sO sO}}", "event", "checkpoint", "data", "id",
			  json_object_get(record, "id"), "label", json_object_get(record, "label"),
			  "kind", json_object_get(record, "kind"), "files",
			  json_object_get(record, "files"), "changed", changed));
	engine_announce(g);
	return 0;
}

static int prune(struct engine *g, uint64_t max_size, struct err *e)
{
	if (g->log_dir < 0)
		return 0;
	if (prune_to_size(g->log_dir, &g->history, max_size, e) < 0)
		return -1;
	int64_t expired = g->history.next - (int64_t)json_array_size(g->history.records);

	if (expired != g->pruned)
		prune_log(g->log_dir, &g->history);
	g->pruned = expired;
	return 0;
}

void engine_tidy(struct engine *g)
{
	struct retention limits = { .keep_ms = js_int(g->config, "keep", 0),
				    .max_size = (uint64_t)js_int(g->config, "store_size", 0) };
	uint64_t size = store_size(g->store);
	int64_t pruned = g->pruned;
	struct err e = { 0 };

	if (!g->untidy || g->store->locked)
		return;
	g->untidy = false;
	if (store_begin(g->store, &e) < 0)
		return;
	if (!g->staged)
		stat_cache_save(&g->file_index, g->store);
	if (repack_small(g->store, &e) < 0 || retention_apply_if_due(g->store, &limits, &e) < 0 ||
	    history_load(&g->history, &e) < 0 || prune(g, limits.max_size, &e) < 0)
		engine_notice(g, "the checkpoint store was not tidied: %s", e.text);
	store_end(g->store);
	if (size != store_size(g->store) || pruned != g->pruned)
		engine_announce(g);
}

bool engine_has_news(struct engine *g)
{
	struct entry last = history_root(history_last(&g->history));
	int64_t count = 0;

	return !git_oid_equal(&g->settled, &g->file_index.top->entry.oid) &&
	       changes_count(&g->view, &last, &g->file_index.top->entry, NULL, 0, &count,
			     &(struct err){ 0 }) == 0 &&
	       count > 0;
}

/* Files that are mapped shared and writable change without an event or a new time. */
static void suspect_mapped(struct engine *g, const json_t *args)
{
	AUTO_STRV struct strv paths = { 0 };

	js_to_strv(json_object_get(args, "mapped"), &paths);
	for (size_t i = 0; i < paths.count && g->file_index.top; i++)
		file_index_suspect(&g->file_index, paths.items[i]);
}

static json_t *job_gather(struct engine *g, UNUSED const json_t *args, struct err *e)
{
	return engine_gather(g, e) < 0 ? NULL : json_object();
}

static json_t *job_checkpoint(struct engine *g, const json_t *args, struct err *e)
{
	AUTO_JSON json_t *record = json_pack("{ss ss}", "kind", js_str(args, "kind", "manual"),
					     "label", js_str(args, "label", ""));

	if (g->staged)
		js_set_bool(record, "staged", true);
	if (js_is(record, "kind", "manual"))
		engine_recover(g);
	json_object_set(record, "epoch", json_object_get(args, "epoch"));
	if (engine_checkpoint(g, record, e) < 0)
		return NULL;
	return json_pack("{sO}", "id", json_object_get(record, "id"));
}

/* Cheaper than reading every session's record, which the supervisor does only if this says so. */
static bool is_store_shared(const struct engine *g)
{
	AUTO_STRV struct strv keys = { 0 };

	history_keys(g->store, &keys, &(struct err){ 0 });
	for (size_t i = 0; i < keys.count; i++) {
		struct history other = { .store = g->store, .key = keys.items[i] };
		AUTO_FD int idle = history_lock(&other, LOCK_EX | LOCK_NB);

		if (idle < 0 && strcmp(other.key, g->history.key) != 0)
			return true;
	}
	return false;
}

/* The first job. With a "kind" it also takes that checkpoint; "starting" is for a session that is.
 */
static json_t *job_open(struct engine *g, const json_t *args, struct err *e)
{
	AUTO_JSON json_t *taken = NULL;

	if (g->log_dir >= 0 && !js_bool(g->config, "watch"))
		prune_mend_counter(g->log_dir, js_int(history_last(&g->history), "epoch", 0));
	engine_recover(g);
	if (json_object_get(args, "kind") && !(taken = job_checkpoint(g, args, e)))
		return NULL;
	if (!taken)
		engine_announce(g);
	if (!js_bool(g->config, "watch"))
		return json_object();
	if (js_bool(args, "starting") && !g->staged && is_store_shared(g))
		g->emit(g->arg, json_pack("{ss}", "event", "shared"));
	return engine_refresh(g, e) < 0 ? NULL : json_object();
}

static const struct {
	const char *name;
	job_fn *run;
} jobs[] = {
	{ "open", job_open },
	{ "gather", job_gather },
	{ "checkpoint", job_checkpoint },
	{ "rollback", job_rollback },
	{ "undo", job_undo },
	{ "revert", job_revert },
	{ "changes", job_changes },
	{ "hunks", job_hunks },
	{ "diff", job_diff },
	{ "base", job_base },
	{ "timeline", job_timeline },
	{ "finish", job_finish },
	{ "relist", job_relist },
	{ "stage", job_stage },
	{ "apply", job_apply },
	{ "discard", job_discard },
	{ "unapplied", job_unapplied },
};

json_t *engine_run(struct engine *g, const json_t *args, struct err *e)
{
	for (size_t i = 0; i < COUNT(jobs); i++) {
		if (!js_is(args, "op", jobs[i].name))
			continue;
		fd_drop(&g->reply_fd);
		suspect_mapped(g, args);
		bool ready = history_load(&g->history, e) == 0 &&
			     (jobs[i].run == job_stage || engine_ensure_first(g, e) == 0);
		json_t *reply = ready ? jobs[i].run(g, args, e) : NULL;

		/* What was gathered waits, under the lock, for the checkpoint that follows. */
		if (!reply || jobs[i].run != job_gather)
			store_end(g->store);
		return reply;
	}
	err_set(e, 0, "unknown job %s", js_str(args, "op", ""));
	return NULL;
}
