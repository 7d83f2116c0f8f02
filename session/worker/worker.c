#include "session/worker/worker.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/index/stat_cache.h"
#include "session/worker/past/prune.h"
#include "session/worker/restore/report.h"
#include "session/worker/review/changes.h"
#include "session/worker/store/repack.h"
#include "session/worker/store/retention.h"
#include "session/worker/store/sealing.h"
#include "session/worker/store/upgrade.h"

enum { CHANGED_NAMED = 5 };

static char *config_path(const struct worker *w, const char *key)
{
	return js_bytes(json_object_get(w->config, key));
}

static int unlock_store(struct worker *w, struct err *e)
{
	struct err why = { 0 };

	if (sealing_open(w->store, json_object_get(w->config, "sealing"), e) < 0)
		return -1;
	if (upgrade_store(w->store, &why) < 0)
		worker_notice(w, "%s", why.text);
	return 0;
}

struct worker *worker_open(json_t *config, worker_emit_fn *emit, void *arg, struct err *e)
{
	struct worker *w = xcalloc(1, sizeof *w);

	*w = (struct worker){ .config = json_incref(config),
			      .emit = emit,
			      .arg = arg,
			      .in_use = -1,
			      .log_dir = -1,
			      .from = -1,
			      .to = -1,
			      .reply_fd = -1 };
	AUTO_FREE char *store = config_path(w, "store"), *session = config_path(w, "session");

	w->root = config_path(w, "root");
	w->staged = json_object_get(config, "real");
	w->intent = w->staged ? xasprintf("rollback-%s.json", js_str(config, "key", ""))
			      : xstrdup("rollback.json");
	w->session = open(session, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (w->session < 0)
		err_set(e, errno, "open %s", session);
	else
		w->store = store_open(store, e);
	if (!w->store || unlock_store(w, e) < 0 || worker_open_log(w, e) < 0) {
		worker_close(w);
		return NULL;
	}
	w->history = (struct history){ .store = w->store, .key = js_str(config, "key", "") };
	w->view = (struct tree_view){ .store = w->store, .file_index = &w->file_index };
	w->in_use = history_lock(&w->history, LOCK_SH);
	return w;
}

void worker_close(struct worker *w)
{
	if (!w)
		return;
	log_writer_free(&w->writer);
	secret_free(w->key);
	fd_drop(&w->log_dir);
	file_index_close(&w->file_index);
	history_free(&w->history);
	store_close(w->store);
	fd_drop(&w->session);
	fd_drop(&w->in_use);
	fd_drop(&w->reply_fd);
	json_decref(w->counted);
	json_decref(w->shown);
	json_decref(w->config);
	free(w->root);
	free(w->intent);
	free(w);
}

void worker_notice(struct worker *w, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);

	va_end(args);
	w->emit(w->arg, json_pack("{ss so}", "event", "notice", "text", js_text(text)));
}

static void add_globs(struct strv *globs, const json_t *array)
{
	AUTO_STRV struct strv given = { 0 };

	js_to_strv(array, &given);
	for (size_t i = 0; i < given.count; i++)
		coverage_add(globs, given.items[i]);
}

int worker_open_file_index(struct worker *w, struct err *e)
{
	struct file_index *m = &w->file_index;

	if (m->top)
		return 0;
	if (file_index_open(m, w->root, js_bool(w->config, "watch"), e) < 0)
		return e->code == ENOENT ? err_hint(e, "make it again, empty, and roll back into "
						       "it with --everything")
					 : -1;
	m->store = w->store;
	w->writer.root = m->dir;
	add_globs(&m->rules.skip, json_object_get(w->config, "skip"));
	add_globs(&m->rules.cover, json_object_get(w->config, "cover"));
	js_to_strv(json_object_get(w->config, "own"), &m->rules.own);
	m->rules.max_size = (uint64_t)js_int(w->config, "max_size", 0);
	if (!w->staged) /* The stat cache is the real tree's. */
		stat_cache_load(m, w->store);
	return 0;
}

int worker_update(struct worker *w, struct err *e)
{
	return worker_open_file_index(w, e) < 0 ? -1 : file_index_update(&w->file_index, e);
}

int worker_gather(struct worker *w, struct err *e)
{
	if (worker_open_file_index(w, e) < 0 || store_begin(w->store, e) < 0 ||
	    history_load(&w->history, e) < 0)
		return -1;
	w->gathering_since = stamp_now();
	return file_index_capture(&w->file_index, w->store, e);
}

static json_t *describe_history(const struct worker *w)
{
	static const char *const shown[] = { "id", "time", "label", "kind", "files" };
	json_t *list = json_array(), *record;
	size_t i;

	json_array_foreach (w->history.records, i, record) {
		json_t *item = json_object();

		for (size_t k = 0; k < COUNT(shown); k++)
			json_object_set(item, shown[k], json_object_get(record, shown[k]));
		json_array_append_new(list, item);
	}
	return json_pack("{so sI sb}", "checkpoints", list, "size",
			 (json_int_t)store_size(w->store), "undo", worker_undoable(w) != NULL);
}

void worker_announce(struct worker *w)
{
	w->emit(w->arg, json_pack("{ss so}", "event", "checkpoints", "data", describe_history(w)));
}

/* `gc` can remove checkpoints behind a session's back. */
static json_t *job_relist(struct worker *w, UNUSED const json_t *args, struct err *e)
{
	if (store_reload(w->store, e) < 0)
		return NULL;
	worker_announce(w);
	return json_object();
}

/* A checkpoint is worth having even if the one before it is too damaged to compare with. */
static void count_changes(struct worker *w, const struct entry *root, json_t *record,
			  json_t *changed)
{
	struct entry last = history_root(history_last(&w->history));
	int64_t count = 0;

	if (history_last(&w->history))
		changes_count(&w->view, &last, root, changed, CHANGED_NAMED, &count,
			      &(struct err){ 0 });
	js_set_int(record, "files", count);
}

int worker_commit(struct worker *w, json_t *record, bool durable, struct err *e)
{
	return worker_commit_tree(w, &w->file_index.top->entry, record, durable, e);
}

int worker_commit_tree(struct worker *w, const struct entry *root, json_t *record, bool durable,
		       struct err *e)
{
	AUTO_JSON json_t *changed = json_array();

	count_changes(w, root, record, changed);
	js_set_int(record, "clock", w->gathering_since);
	if (worker_set_epoch(w, record, e) < 0 ||
	    history_add(&w->history, root, record, durable, e) < 0)
		return -1;
	AUTO_FREE char *ref = history_ref(&w->history, js_int(record, "id", 0));

	if (entry_same(root, &w->file_index.top->entry))
		file_index_stored(&w->file_index, ref);
	w->settled = root->oid;
	w->untidy = true;
	if (w->in_use < 0)
		w->in_use = history_lock(&w->history, LOCK_SH);
	w->emit(w->arg,
		json_pack("{ss s{sO sO sO sO sO}}", "event", "checkpoint", "data", "id",
			  json_object_get(record, "id"), "label", json_object_get(record, "label"),
			  "kind", json_object_get(record, "kind"), "files",
			  json_object_get(record, "files"), "changed", changed));
	worker_announce(w);
	return 0;
}

static int prune(struct worker *w, uint64_t max_size, struct err *e)
{
	if (w->log_dir < 0)
		return 0;
	if (prune_to_size(w->log_dir, &w->history, max_size, e) < 0)
		return -1;
	int64_t expired = w->history.next - (int64_t)json_array_size(w->history.records);

	if (expired != w->pruned)
		prune_log(w->log_dir, &w->history);
	w->pruned = expired;
	return 0;
}

void worker_tidy(struct worker *w)
{
	struct retention limits = { .keep_ms = js_int(w->config, "keep", 0),
				    .max_size = (uint64_t)js_int(w->config, "store_size", 0) };
	uint64_t size = store_size(w->store);
	int64_t pruned = w->pruned;
	struct err e = { 0 };

	if (!w->untidy || w->store->locked)
		return;
	w->untidy = false;
	if (store_begin(w->store, &e) < 0)
		return;
	if (!w->staged)
		stat_cache_save(&w->file_index, w->store);
	if (repack_small(w->store, &e) < 0 || retention_apply_if_due(w->store, &limits, &e) < 0 ||
	    history_load(&w->history, &e) < 0 || prune(w, limits.max_size, &e) < 0)
		worker_notice(w, "the checkpoint store was not tidied: %s", e.text);
	store_end(w->store);
	if (size != store_size(w->store) || pruned != w->pruned)
		worker_announce(w);
}

bool worker_has_news(struct worker *w)
{
	struct entry last = history_root(history_last(&w->history));
	int64_t count = 0;

	return !git_oid_equal(&w->settled, &w->file_index.top->entry.oid) &&
	       changes_count(&w->view, &last, &w->file_index.top->entry, NULL, 0, &count,
			     &(struct err){ 0 }) == 0 &&
	       count > 0;
}

/* Files that are mapped shared and writable change without an event or a new time. */
static void suspect_mapped(struct worker *w, const json_t *args)
{
	AUTO_STRV struct strv paths = { 0 };

	js_to_strv(json_object_get(args, "mapped"), &paths);
	for (size_t i = 0; i < paths.count && w->file_index.top; i++)
		file_index_suspect(&w->file_index, paths.items[i]);
}

static json_t *job_gather(struct worker *w, UNUSED const json_t *args, struct err *e)
{
	return worker_gather(w, e) < 0 ? NULL : json_object();
}

static json_t *job_checkpoint(struct worker *w, const json_t *args, struct err *e)
{
	AUTO_JSON json_t *record = json_pack("{ss ss}", "kind", js_str(args, "kind", "manual"),
					     "label", js_str(args, "label", ""));

	if (w->staged)
		js_set_bool(record, "staged", true);
	if (js_is(record, "kind", "manual"))
		worker_recover(w);
	json_object_set(record, "epoch", json_object_get(args, "epoch"));
	if (worker_checkpoint(w, record, e) < 0)
		return NULL;
	return json_pack("{sO}", "id", json_object_get(record, "id"));
}

/* Cheaper than reading every session's record, which the supervisor does only if this says so. */
static bool is_store_shared(const struct worker *w)
{
	AUTO_STRV struct strv keys = { 0 };

	history_keys(w->store, &keys, &(struct err){ 0 });
	for (size_t i = 0; i < keys.count; i++) {
		struct history other = { .store = w->store, .key = keys.items[i] };
		AUTO_FD int idle = history_lock(&other, LOCK_EX | LOCK_NB);

		if (idle < 0 && strcmp(other.key, w->history.key) != 0)
			return true;
	}
	return false;
}

/* The first job. With a "kind" it also takes that checkpoint; "starting" is for a session that is.
 */
static json_t *job_open(struct worker *w, const json_t *args, struct err *e)
{
	AUTO_JSON json_t *taken = NULL;

	if (w->log_dir >= 0 && !js_bool(w->config, "watch"))
		prune_mend_counter(w->log_dir, js_int(history_last(&w->history), "epoch", 0));
	worker_recover(w);
	if (json_object_get(args, "kind") && !(taken = job_checkpoint(w, args, e)))
		return NULL;
	if (!taken)
		worker_announce(w);
	if (!js_bool(w->config, "watch"))
		return json_object();
	if (js_bool(args, "starting") && !w->staged && is_store_shared(w))
		w->emit(w->arg, json_pack("{ss}", "event", "shared"));
	return worker_refresh(w, e) < 0 ? NULL : json_object();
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

/* The sandbox is frozen by now, so what a second preview shows is what the job will do. */
static int check_preview(struct worker *w, const json_t *args, struct err *e)
{
	AUTO_JSON json_t *dry = json_copy((json_t *)args);

	js_set_bool(dry, "dry_run", true);
	AUTO_JSON json_t *now = worker_run_job(w, dry, e);

	if (now && !js_is(now, "preview", js_str(args, "preview", "")))
		return err_set(e, 0,
			       "nothing was changed, because the files have changed since the "
			       "preview; give the command again");
	return now ? 0 : -1;
}

json_t *worker_run_job(struct worker *w, const json_t *args, struct err *e)
{
	if (json_object_get(args, "preview") && !js_bool(args, "dry_run") &&
	    check_preview(w, args, e) < 0)
		return NULL;
	for (size_t i = 0; i < COUNT(jobs); i++) {
		if (!js_is(args, "op", jobs[i].name))
			continue;
		fd_drop(&w->reply_fd);
		suspect_mapped(w, args);
		bool ready = history_load(&w->history, e) == 0 &&
			     (jobs[i].run == job_stage || worker_ensure_first(w, e) == 0);
		json_t *reply = ready ? jobs[i].run(w, args, e) : NULL;

		/* What was gathered waits, under the lock, for the checkpoint that follows. */
		if (!reply || jobs[i].run != job_gather)
			store_end(w->store);
		if (reply && js_bool(args, "dry_run"))
			report_name_preview(reply);
		return reply;
	}
	err_set(e, 0, "unknown job %s", js_str(args, "op", ""));
	return NULL;
}
