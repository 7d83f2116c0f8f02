#include "session/worker/worker.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/flush.h"
#include "base/mem.h"
#include "session/guard/record/outer_log.h"
#include "session/worker/against.h"
#include "session/worker/apply_jobs.h"
#include "session/worker/git_jobs.h"
#include "session/worker/index/lower_seed.h"
#include "session/worker/index/stat_cache.h"
#include "session/worker/outer.h"
#include "session/worker/past/prune.h"
#include "session/worker/restore/report.h"
#include "session/worker/review/changes.h"
#include "session/worker/store/repack.h"
#include "session/worker/store/retention.h"
#include "session/worker/store/upgrade.h"
#include "session/worker/transaction.h"

enum { CHANGED_NAMED = 5 };

void worker_init(struct worker *w, const struct worker_setup *setup, struct store *store)
{
	*w = (struct worker){ .setup = setup,
			      .session = -1,
			      .store = store,
			      .history = { .store = store, .key = setup->history },
			      .view = { .store = store, .file_index = &w->file_index },
			      .staged = *setup->real,
			      .log_dir = -1,
			      .since = SINCE_UNREVIEWED,
			      .from = -1,
			      .to = -1,
			      .reply_fd = -1 };
	w->intent = w->staged ? xasprintf("rollback-%s.json", setup->history)
			      : xstrdup("rollback.json");
	w->in_use = history_lock(&w->history, LOCK_SH);
}

void worker_free(struct worker *w)
{
	log_writer_free(&w->writer);
	fd_drop(&w->log_dir);
	file_index_close(&w->file_index);
	history_free(&w->history);
	fd_drop(&w->session);
	fd_drop(&w->in_use);
	fd_drop(&w->reply_fd);
	json_decref(w->counted);
	dict_free(&w->indexes);
	json_decref(w->shown);
	json_decref(w->reviewed.marks);
	free(w->intent);
}

struct worker *worker_open(const struct worker_setup *setup, const struct sealing_config *sealing,
			   worker_emit_fn *emit, void *arg, struct err *e)
{
	struct store *store = store_open(setup->store, e);

	if (!store || sealing_open(store, sealing, e) < 0) {
		store_close(store);
		return NULL;
	}
	if (upgrade_store(store, e) < 0)
		emit(arg, WORKER_NOTICE, e->text);
	struct worker *w = xcalloc(1, sizeof *w);

	worker_init(w, setup, store);
	w->sealing = sealing;
	git_jobs_open(w);
	w->emit = emit;
	w->arg = arg;
	w->key = sealing->key;
	w->session = open(setup->session, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (worker_open_log(w, sealing->key, e) == 0)
		return w;
	worker_close(w);
	return NULL;
}

void worker_close(struct worker *w)
{
	if (!w)
		return;
	git_jobs_close(w);
	worker_free(w);
	store_close(w->store);
	free(w);
}

void worker_emit_json(struct worker *w, enum worker_event_kind kind, const json_t *data)
{
	AUTO_BUF struct buf text = { 0 };

	js_line(&text, data);
	w->emit(w->arg, kind, text.data);
}

void worker_notice(struct worker *w, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);

	va_end(args);
	w->emit(w->arg, WORKER_NOTICE, text);
}

int worker_open_file_index(struct worker *w, struct err *e)
{
	struct file_index *m = &w->file_index;

	if (m->top)
		return 0;
	if (file_index_open(m, w->setup->root, w->setup->watch, e) < 0)
		return e->code == ENOENT ? err_hint(e, "make it again, empty, and roll back into "
						       "it with --everything")
					 : -1;
	m->store = w->store;
	w->writer.root = m->dir;
	for (size_t i = 0; i < w->setup->skip.count; i++)
		coverage_add(&m->rules.skip, w->setup->skip.items[i]);
	for (size_t i = 0; i < w->setup->cover.count; i++)
		coverage_add(&m->rules.cover, w->setup->cover.items[i]);
	strv_add_all(&m->rules.own, w->setup->own.items);
	m->rules.max_size = w->setup->max_file;
	if (!w->staged) /* The stat cache is the real tree's. */
		stat_cache_load(m, w->store);
	else if (w->setup->stage.lower && *w->setup->stage.lower)
		lower_seed(m, w->setup->stage.lower);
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

void worker_announce(struct worker *w)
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
	AUTO_JSON json_t *topic = json_pack("{so sI sb}", "checkpoints", list, "size",
					    (json_int_t)store_size(w->store), "undo",
					    worker_undoable(w) || apply_undoable(w));

	worker_emit_json(w, WORKER_CHECKPOINTS, topic);
}

/* `gc` can remove checkpoints behind a session's back. */
static json_t *job_checkpoints(struct worker *w, UNUSED const struct job *job, struct err *e)
{
	if (store_reload(w->store, e) < 0)
		return NULL;
	worker_announce(w);
	return json_object();
}

/* A file of a staged copy that the power had emptied would be applied as the agent's change. */
static int flush_copies(const struct worker *w, struct err *e)
{
	const struct worker_setup *setup = w->setup;

	if (!w->staged || !setup->real || !*setup->real)
		return 0;
	if (setup->stage.mount.fd < 0 && flush_tree(setup->root, e) < 0)
		return -1;
	return setup->stage.other_mount.fd < 0 && setup->repository && *setup->repository
		       ? flush_tree(setup->repository, e)
		       : 0;
}

int worker_flush_start(struct worker *w, struct err *e)
{
	if (w->flushed)
		return 0;
	if (flush_copies(w, e) < 0)
		return -1;
	w->emit(w->arg, WORKER_FLUSHED, NULL);
	w->flushed = history_flush(&w->history, e) == 0;
	return w->flushed ? 0 : -1;
}

int worker_commit(struct worker *w, json_t *record, struct err *e)
{
	return worker_commit_tree(w, &w->file_index.top->entry, record, e);
}

int worker_commit_tree(struct worker *w, const struct entry *root, json_t *record, struct err *e)
{
	bool durable = !js_is(record, "kind", "start");
	AUTO_JSON json_t *changed = json_array();
	struct entry last = history_root(history_last(&w->history));
	int64_t count = history_last(&w->history)
				? changes_count(&w->view, &last, root, changed, CHANGED_NAMED, e)
				: 0;

	/* A checkpoint is worth having even if the one before it is too damaged to compare with. */
	js_set_int(record, "files", count < 0 ? 0 : count);
	js_set_int(record, "clock", w->gathering_since);
	outer_note_head(w, record);
	w->flushed &= durable;
	if (worker_set_epoch(w, record, e) < 0 || (durable && worker_flush_start(w, e) < 0) ||
	    history_add(&w->history, root, record, durable, e) < 0)
		return -1;
	AUTO_FREE char *ref = history_ref(&w->history, js_int(record, "id", 0));

	if (entry_same(root, &w->file_index.top->entry))
		file_index_stored(&w->file_index, ref);
	w->settled = root->oid;
	w->untidy = true;
	if (w->in_use < 0)
		w->in_use = history_lock(&w->history, LOCK_SH);
	AUTO_JSON json_t *entry =
		json_pack("{sO sO sO sO sO}", "id", json_object_get(record, "id"), "label",
			  json_object_get(record, "label"), "kind", json_object_get(record, "kind"),
			  "files", json_object_get(record, "files"), "changed", changed);

	worker_emit_json(w, WORKER_CHECKPOINT, entry);
	worker_announce(w);
	return 0;
}

static int prune(struct worker *w, struct err *e)
{
	if (w->log_dir < 0)
		return 0;
	if (prune_to_size(w->log_dir, &w->history, w->setup->max_store, e) < 0)
		return -1;
	int64_t expired = w->history.next - (int64_t)json_array_size(w->history.records);

	if (expired != w->pruned)
		prune_log(w->log_dir, &w->history);
	w->pruned = expired;
	return 0;
}

void worker_tidy(struct worker *w)
{
	uint64_t size = store_size(w->store);
	int64_t pruned = w->pruned;
	struct err e = { 0 };

	w->store->patience_ms = 0; /* A job must not wait behind this. It is done after the next. */
	if (!w->untidy || w->store->locked || store_begin(w->store, &e) < 0)
		return;
	w->untidy = false;
	if (!w->staged)
		stat_cache_save(&w->file_index, w->store);
	if (repack_small(w->store, &e) < 0 ||
	    retention_apply_if_due(w->store, w->setup->keep_ms, w->setup->max_store, &e) < 0 ||
	    history_load(&w->history, &e) < 0 || prune(w, &e) < 0)
		worker_notice(w, "the checkpoint store was not tidied: %s", e.text);
	store_end(w->store);
	if (size != store_size(w->store) || pruned != w->pruned)
		worker_announce(w);
}

bool worker_has_news(struct worker *w)
{
	struct entry last = history_root(history_last(&w->history));

	return !git_oid_equal(&w->settled, &w->file_index.top->entry.oid) &&
	       changes_count(&w->view, &last, &w->file_index.top->entry, NULL, 0,
			     &(struct err){ 0 }) > 0;
}

static json_t *job_lock(struct worker *w, const struct job *job, struct err *e)
{
	if (job->kind == JOB_LOCK && store_begin(w->store, e) < 0)
		return NULL;
	return job->kind == JOB_GATHER && worker_gather(w, e) < 0 ? NULL : json_object();
}

static void recover(struct worker *w)
{
	struct err e = { 0 };

	if (transaction_recover(w, &e) < 0)
		worker_notice(w, "%s", e.text);
	worker_recover(w);
}

static json_t *job_checkpoint(struct worker *w, const struct job *job, struct err *e)
{
	AUTO_JSON json_t *record = json_pack("{ss ss}", "kind", job->reason, "label", job->label);

	if (w->staged)
		js_set_bool(record, "staged", true);
	if (js_is(record, "kind", "manual"))
		recover(w);
	if (job->epoch >= 0)
		js_set_int(record, "epoch", job->epoch);
	if (worker_checkpoint(w, record, e) < 0)
		return NULL;
	return json_pack("{sO}", "id", json_object_get(record, "id"));
}

static json_t *job_open(struct worker *w, const struct job *job, struct err *e)
{
	AUTO_JSON json_t *taken = NULL;

	if (w->log_dir >= 0 && !w->setup->watch)
		outer_log_mend_counters(w->log_dir, js_int(history_last(&w->history), "epoch", 0));
	recover(w);
	if (job->starting && w->staged && outer_note_start(w, e) < 0)
		return NULL;
	if (*job->reason && !(taken = job_checkpoint(w, job, e)))
		return NULL;
	if (!taken)
		worker_announce(w);
	if (!w->setup->watch)
		return json_object();
	/* Cheaper than reading every session's record, which the supervisor does only if told. */
	if (job->starting && !w->staged && history_any_in_use(w->store, w->history.key))
		w->emit(w->arg, WORKER_SHARED, NULL);
	return worker_refresh(w, e) < 0 ? NULL : json_object();
}

/* A copy must not be made of half an apply. */
static json_t *job_stage_whole(struct worker *w, const struct job *job, struct err *e)
{
	return transaction_exclude(w, e) < 0 ? NULL : job_stage(w, job, e);
}

static json_t *run(struct worker *w, const struct job *job, struct err *e)
{
	static job_fn *const jobs[] = {
		[JOB_STAGE] = job_stage_whole,
		[JOB_OPEN] = job_open,
		[JOB_FINISH] = job_finish,
		[JOB_LOCK] = job_lock,
		[JOB_GATHER] = job_lock,
		[JOB_UNLOCK] = job_lock,
		[JOB_CHECKPOINT] = job_checkpoint,
		[JOB_CHECKPOINTS] = job_checkpoints,
		[JOB_CHANGES] = job_changes,
		[JOB_HUNKS] = job_hunks,
		[JOB_DIFF] = job_diff,
		[JOB_TREE] = job_tree,
		[JOB_BASE] = job_base,
		[JOB_REVIEWED] = job_reviewed,
		[JOB_QUOTE] = job_quote,
		[JOB_LOCATE] = job_locate,
		[JOB_TIMELINE] = job_timeline,
		[JOB_GIT] = job_git,
		[JOB_UNAPPLIED] = job_unapplied,
		[JOB_ROLLBACK] = job_rollback,
		[JOB_UNDO] = job_take_back,
		[JOB_REVERT] = job_revert_quoted,
		[JOB_APPLY] = job_apply,
		[JOB_DISCARD] = job_discard,
	};
	json_t *reply = jobs[job->kind](w, job, e);

	if (reply && job->dry_run)
		report_name_preview(reply);
	return reply;
}

/* The sandbox is frozen by now, so what a second preview shows is what the job will do. */
static int check_preview(struct worker *w, struct job job, struct err *e)
{
	if (!*job.preview || job.dry_run)
		return 0;
	job.dry_run = true;
	AUTO_JSON json_t *now = run(w, &job, e);

	if (now && !js_is(now, "preview", job.preview))
		return err_set(e, 0,
			       "nothing was changed, because the files have changed since the "
			       "preview; give the command again");
	return now ? 0 : -1;
}

json_t *worker_run_job(struct worker *w, const struct job *job, struct err *e)
{
	fd_drop(&w->reply_fd);
	w->store->patience_ms = job->starting ? -1 : w->setup->timeout_ms;
	for (size_t i = 0; i < job->mapped.count && w->file_index.top; i++)
		file_index_suspect(&w->file_index, job->mapped.items[i]);
	if (job->kind == JOB_OPEN)
		git_jobs_refresh(w, true);
	bool ready = history_load(&w->history, e) == 0 &&
		     (job->kind == JOB_STAGE || worker_ensure_first(w, e) == 0);
	json_t *reply = ready && check_preview(w, *job, e) == 0 ? run(w, job, e) : NULL;

	log_set_discards(&w->writer, false);
	if (!reply || (job->kind != JOB_LOCK && job->kind != JOB_GATHER))
		store_end(w->store);
	return reply;
}
