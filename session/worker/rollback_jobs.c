/*
 * The worker's jobs that change the workspace. Each stores the present first. Then it writes down
 * what it is about to do, so that whoever next opens the store can finish after a crash.
 */
#include "session/worker/rollback_jobs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/bases.h"
#include "session/worker/outer.h"
#include "session/worker/restore/apply.h"
#include "session/worker/restore/branches.h"
#include "session/worker/restore/report.h"
#include "session/worker/review/caution.h"
#include "session/worker/review/delta.h"
#include "session/worker/review/timeline.h"
#include "session/worker/review/uncovered.h"

enum { INTENT_VERSION = 1, UNBLOCK_ROUNDS = 16, HOLDERS_MAX = 500 };

static void rollback_free(struct rollback *r)
{
	plan_free(&r->plan);
	json_decref(r->record);
}
#define AUTO_ROLLBACK __attribute__((cleanup(rollback_free)))

const json_t *worker_undoable(const struct worker *w)
{
	int64_t below = INT64_MAX;

	for (size_t i = json_array_size(w->history.records); i--;) {
		const json_t *record = json_array_get(w->history.records, i);

		if (js_int(record, "id", 0) >= below)
			continue;
		if (js_is(record, "kind", "rollback") &&
		    (!js_bool(record, "unchanged") || js_bool(record, "moves_head")))
			return record;
		if (js_is(record, "kind", "undo"))
			below = js_int(record, "to", 0);
	}
	return NULL;
}

static void begin_plan(struct worker *w, struct plan *p, const json_t *target,
		       const json_t *options)
{
	*p = (struct plan){ .view = &w->view,
			    .workspace = w->setup->root,
			    .target = history_root(target),
			    .keep_git = js_bool(options, "keep_git"),
			    .log = w->log_dir < 0 ? NULL : &w->writer };
	js_to_strv(json_object_get(options, "paths"), &p->paths);
}

static int finish_intent(struct worker *w, const json_t *intent, struct err *e)
{
	struct entry from = history_root(json_object_get(intent, "from"));
	AUTO_STRV struct strv kept_paths = { 0 };
	AUTO_PLAN struct plan p;
	size_t failed = 0;

	begin_plan(w, &p, json_object_get(intent, "to"), intent);
	js_to_strv(json_object_get(intent, "kept"), &kept_paths);
	for (size_t i = 0; i < kept_paths.count; i++)
		dict_add(&p.kept, kept_paths.items[i]);
	p.from = &from;
	log_set_discards(&w->writer, json_object_get(json_object_get(intent, "from"), "to_epoch"));
	p.temporary = js_str(intent, "temporary", "");
	if (worker_update(w, e) < 0 || plan_make(&p, e) < 0 || apply_plan(&p, &failed, e) < 0)
		return -1;
	worker_notice(w,
		      "finished a rollback that was cut short%s; the state before it is checkpoint "
		      "%" PRId64 " of %s",
		      failed ? ", but for some files" : "",
		      js_int(json_object_get(intent, "from"), "id", 0),
		      js_str(intent, "session", ""));
	return 0;
}

void worker_recover(struct worker *w)
{
	struct err e = { 0 };

	rollback_recover_by_log(w);
	if (faccessat(w->store->dir, w->intent, F_OK, 0) < 0 || store_begin(w->store, &e) < 0)
		return;
	AUTO_JSON json_t *intent = js_load(w->store->dir, w->intent, INTENT_VERSION, &e);

	if (!intent && e.code == ENOENT)
		return; /* It was another session's, and still going on. */
	if (intent && finish_intent(w, intent, &e) == 0)
		unlinkat(w->store->dir, w->intent, 0);
	else
		worker_notice(w, "a rollback was cut short, and cannot be finished: %s", e.text);
}

static int write_intent(const struct rollback *r, struct err *e)
{
	struct worker *w = r->worker;
	AUTO_JSON json_t *intent = json_pack(
		"{si ss ss sO sO sO* sb s[]}", "version", INTENT_VERSION, "session", w->setup->name,
		"temporary", r->temporary, "from", r->record, "to",
		r->one_hunk ? r->record : r->target, "paths", json_object_get(r->record, "paths"),
		"keep_git", r->plan.keep_git, "kept");
	AUTO_BUF struct buf text = { 0 };

	DICT_FOREACH (path, &r->plan.kept)
		json_array_append_new(json_object_get(intent, "kept"), js_text(path->key));
	js_line(&text, intent);
	return store_write_file(w->store, w->intent, text.data, text.len, true, e);
}

static bool came_from_outside(const struct rollback *r, const struct step *step)
{
	int64_t changed = node_of(step->have)->stamp.changed;

	for (size_t i = 0; i < r->job->idle_count; i++)
		if (changed > r->job->idle[i].from && changed < r->job->idle[i].until)
			return true;
	return false;
}

static int make_plan(struct rollback *r, struct err *e)
{
	struct plan *p = &r->plan;

	dict_free(&p->kept);
	dict_free(&p->outside);
	if (plan_make(p, e) < 0)
		return -1;
	for (size_t i = 0; i < p->count; i++)
		if (entry_is_blob(p->steps[i].have) && came_from_outside(r, &p->steps[i]) &&
		    (!log_in_git(p->steps[i].path) || caution_host_runs(p->steps[i].path)))
			dict_add(&p->outside, p->steps[i].path);
	if (!r->job->keep_outside || r->everything || !p->outside.count)
		return 0;
	dict_add_keys(&p->kept, &p->outside);
	return plan_make(p, e);
}

int rollback_check_paths(const struct rollback *r, const struct past *known, struct err *e)
{
	const struct tree_view *v = &r->worker->view;

	for (size_t i = 0; i < r->plan.paths.count && !js_is(r->record, "kind", "undo"); i++) {
		const char *path = r->plan.paths.items[i];
		struct entry_ref found;

		if (tree_view_find(v, &r->plan.target, path, &found, e) < 0)
			return -1;
		if (!entry_ref_get(&found) && !node_find(v->file_index->top, path) &&
		    !(known && past_touches(known, path)))
			return err_set(e, 0,
				       "%s is neither in checkpoint %" PRId64
				       " nor among the files "
				       "that checkpoints cover now",
				       path, js_int(r->target, "id", 0));
	}
	return 0;
}

/* Stores all that the plan will replace, reading it afresh whatever its status says. */
static int store_present(struct rollback *r, struct err *e)
{
	struct worker *w = r->worker;

	if (worker_open_file_index(w, e) < 0)
		return -1;
	apply_grant_access(w->file_index.dir, "");
	for (int round = 0; round < UNBLOCK_ROUNDS; round++) {
		if (worker_gather(w, e) < 0 || make_plan(r, e) < 0)
			return -1;
		if (!apply_unblock(&r->plan))
			break;
	}
	if (branches_pin(&r->plan, e) < 0)
		return -1;
	for (size_t i = 0; i < r->plan.count; i++)
		if (entry_is(r->plan.steps[i].have, ENTRY_FILE))
			node_mark(node_of(r->plan.steps[i].have), NODE_CHECK | NODE_READ);
	return worker_gather(w, e) < 0 ? -1 : make_plan(r, e);
}

void rollback_name_temporary(char name[32])
{
	uint64_t random = (uint64_t)log_now();
	UNUSED ssize_t got = getrandom(&random, sizeof random, 0);

	snprintf(name, 32, LOG_TEMPORARY "%016" PRIx64, random);
}

int rollback_save_present(struct rollback *r, bool intent, struct err *e)
{
	if (worker_commit(r->worker, r->record, e) < 0 ||
	    (intent && (apply_flush(&r->plan, e) < 0 || write_intent(r, e) < 0)))
		return err_wrap(e, "nothing was changed, because the present could not be saved");
	return 0;
}

int rollback_apply(const struct rollback *r, struct plan *p, json_t *report, struct err *e)
{
	size_t failed = 0;

	p->temporary = r->temporary;
	strv_free(&p->notes);
	int result = apply_plan(p, &failed, e);

	report_notes(report, p);
	js_set_int(report, "failed", js_int(report, "failed", 0) + (int64_t)failed);
	if (result == 0)
		return 0;
	return err_hint(e,
			"nothing is lost: once there is room, roll back again to finish, or "
			"undo to return to checkpoint %" PRId64,
			js_int(r->record, "id", 0));
}

/* The programs that have open a file which the plan would replace or remove. */
static json_t *list_holders(const struct plan *p, const struct job *job)
{
	AUTO_DICT struct dict replaced = { 0 };
	json_t *holders = json_array();

	for (size_t i = 0; job->open_count && i < p->count; i++) {
		const struct step *step = &p->steps[i];
		AUTO_FREE char *home = step->past ? past_node_home(step->past) : NULL;

		if (step->kind == STEP_WRITE || step->kind == STEP_REMOVE)
			dict_add(&replaced, home ? home : step->path);
	}
	for (size_t i = 0; i < job->open_count && json_array_size(holders) < HOLDERS_MAX; i++) {
		const struct open_file *f = &job->open[i];

		if (dict_get(&replaced, f->path))
			json_array_append_new(
				holders, json_pack("{so so si so*}", "path", js_text(f->path),
						   "program", js_text(f->program), "pid", f->pid,
						   "inside", f->inside ? json_true() : NULL));
	}
	return holders;
}

json_t *rollback_report(const struct rollback *r, struct plan *p, const struct past *past,
			struct err *e)
{
	struct worker *w = r->worker;
	AUTO_JSON json_t *uncovered = uncovered_changed(&w->view, r->target, e);
	AUTO_FREE char *beyond = js_is(r->record, "kind", "undo")
					 ? NULL
					 : timeline_beyond_undo(w->session, r->target);

	if (!uncovered)
		return NULL;
	if (beyond)
		strv_add(&p->notes, beyond);
	if (p->count && *r->job->open_unknown)
		strv_addf(&p->notes, "a program inside may have these files open: %s",
			  r->job->open_unknown);
	for (size_t i = json_array_size(uncovered); past && i--;) {
		AUTO_FREE char *path =
			js_bytes(json_object_get(json_array_get(uncovered, i), "path"));

		if (past_touches(past, path))
			json_array_remove(uncovered, i);
	}
	json_t *report = report_plan(p, uncovered);

	json_object_set_new(report, "holders", list_holders(p, r->job));
	json_object_set(report, "id", json_object_get(r->target, "id"));
	return report;
}

void rollback_conclude(const struct rollback *r, json_t *report)
{
	struct worker *w = r->worker;

	fsync(w->store->dir); /* Or a loss of power could bring the intent back. */
	json_object_set(report, "saved", json_object_get(r->record, "id"));
	if (w->setup->watch && worker_refresh(w, &(struct err){ 0 }) >= 0)
		w->settled = w->file_index.top->entry.oid;
}

/* Takes the report on r->plan, and returns it once that is done. */
static json_t *carry_out(struct rollback *r, json_t *preview, struct err *e)
{
	AUTO_JSON json_t *report = preview;

	if (!report || r->job->dry_run)
		return json_incref(report);
	rollback_name_temporary(r->temporary);
	if (plan_changes_nothing(&r->plan))
		js_set_bool(r->record, "unchanged", true);
	if (rollback_save_present(r, true, e) < 0 || rollback_apply(r, &r->plan, report, e) < 0)
		return NULL;
	unlinkat(r->worker->store->dir, r->worker->intent, 0);
	rollback_conclude(r, report);
	return json_incref(report);
}

/* A preview shows what is in the way as the rollback will treat it. */
static int preview(struct rollback *r, struct err *e)
{
	AUTO_BUF struct buf path = { 0 };

	if (r->worker->file_index.top && r->worker->file_index.watcher.doubt)
		node_mark(r->worker->file_index.top, NODE_SWEEP);
	if (worker_update(r->worker, e) < 0 || make_plan(r, e) < 0)
		return -1;
	for (size_t i = 0; i < r->plan.blocked.count; i++) {
		const struct entry *have = &r->plan.blocked.items[i]->entry;

		node_path(node_of(have), &path);
		if (have->mode == OUT_LARGE || have->mode == OUT_UNREADABLE)
			plan_add(&r->plan, STEP_WRITE, path.data, have, NULL);
	}
	return 0;
}

int rollback_plan(struct rollback *r, bool dry, struct err *e)
{
	return (dry ? preview : store_present)(r, e);
}

static json_t *roll_files_back(struct rollback *r, struct err *e)
{
	begin_plan(r->worker, &r->plan, r->target, r->record);
	rollback_name_temporary(r->temporary);
	if (worker_knows_authors(r->worker, r->target))
		return rollback_by_log(r, e);
	if (rollback_plan(r, r->job->dry_run, e) < 0 || rollback_check_paths(r, NULL, e) < 0)
		return NULL;
	return carry_out(r, rollback_report(r, &r->plan, NULL, e), e);
}

static json_t *roll_back(struct rollback *r, struct err *e)
{
	struct worker *w = r->worker;
	bool whole = !js_bool(r->record, "keep_git") && !json_object_get(r->record, "paths");
	AUTO_JSON json_t *refs = whole ? outer_refs_at(&w->history, r->target) : NULL;
	AUTO_FREE char *move = outer_describe_reset(w, refs);
	struct err why = { 0 };

	if (move)
		js_set_bool(r->record, "moves_head", true);
	json_t *report = roll_files_back(r, e);

	if (!report || !move)
		return report;
	if (!r->job->dry_run && outer_reset(w, refs, &why) < 0) {
		err_wrap(&why, "the commits are not taken back");
		js_set_int(report, "failed", js_int(report, "failed", 0) + 1);
	}
	json_array_append_new(json_object_get(report, "notes"),
			      js_text(*why.text ? why.text : move));
	return report;
}

/* Takes label and paths, which may be NULL. */
static json_t *new_record(const char *kind, json_t *label, const json_t *target, json_t *paths,
			  bool keep_git)
{
	return json_pack("{ss so sO so* sb}", "kind", kind, "label", label, "to",
			 json_object_get(target, "id"), "paths", paths, "keep_git", keep_git);
}

json_t *job_rollback(struct worker *w, const struct job *job, struct err *e)
{
	AUTO_ROLLBACK struct rollback r = { .worker = w,
					    .job = job,
					    .everything = job->everything };

	r.target = history_find(&w->history, job->id, e);
	if (!r.target)
		return NULL;
	r.record = new_record("rollback", json_sprintf("before the rollback to %" PRId64, job->id),
			      r.target, job->paths.count ? js_texts(job->paths.items) : NULL,
			      job->keep_git);
	return roll_back(&r, e);
}

json_t *job_undo(struct worker *w, const struct job *job, struct err *e)
{
	AUTO_ROLLBACK struct rollback r = { .worker = w, .job = job, .target = worker_undoable(w) };

	if (!r.target) {
		err_set(e, 0, "there is no rollback to undo");
		return NULL;
	}
	r.record = new_record("undo", json_string("before an undo"), r.target,
			      json_incref(json_object_get(r.target, "paths")),
			      js_bool(r.target, "keep_git"));
	return roll_back(&r, e);
}

static bool has_users_edits(struct worker *w, const json_t *since, const char *path,
			    const struct entry *before, const struct entry *now)
{
	AUTO_AUTHORS struct authors authors = worker_authors(w, since, NULL);

	authors_want(&authors, path, before, now);
	return worker_knows_authors(w, since) && authors_find(&authors, &(struct err){ 0 }) == 0 &&
	       authors_of(&authors, path) & BY_USER;
}

static json_t *revert_hunk(struct rollback *r, const char *path, const char *old_path,
			   struct err *e)
{
	struct worker *w = r->worker;
	AUTO_DELTA struct delta d = { 0 };
	AUTO_BUF struct buf bytes = { 0 };
	struct entry_ref before, now;

	begin_plan(w, &r->plan, r->target, NULL);
	if (w->file_index.top)
		file_index_suspect(&w->file_index, path);
	if (worker_gather(w, e) < 0 ||
	    tree_view_find(&w->view, &r->plan.target, old_path, &before, e) < 0 ||
	    tree_view_find(&w->view, &w->file_index.top->entry, path, &now, e) < 0 ||
	    delta_load(&d, &w->view, entry_ref_get(&before), now.live, e) < 0)
		return NULL;
	if (delta_splice(&d, r->job->version, (size_t)r->job->hunk, true, &bytes, e) < 0) {
		err_wrap(e, "%s", path);
		return NULL;
	}
	/* A file that was added or deleted, or a link, is one hunk. */
	if (before.copy.kind != ENTRY_FILE || now.copy.kind != ENTRY_FILE) {
		plan_free(&r->plan);
		return roll_back(r, e);
	}
	log_set_discards(&w->writer,
			 has_users_edits(w, r->target, path, entry_ref_get(&before), now.live));
	r->one_hunk = true;
	plan_add_bytes(&r->plan, path, now.live, now.live, &bytes);
	json_t *report = report_plan(&r->plan, NULL);

	json_object_set(report, "id", json_object_get(r->target, "id"));
	return carry_out(r, report, e);
}

json_t *job_revert(struct worker *w, const struct job *job, struct err *e)
{
	AUTO_ROLLBACK struct rollback r = { .worker = w,
					    .job = job,
					    .everything = !job->only_agent };
	char *paths[] = { job->path, *job->old_path ? job->old_path : NULL, NULL };
	AUTO_FREE char *label = xasprintf("before reverting %s", job->path);

	r.target = bases_checkpoint_of_file(w, job, e);
	if (!r.target)
		return NULL;
	if (job->only_user ||
	    (job->only_agent && (job->hunk >= 0 || !worker_knows_authors(w, r.target)))) {
		err_set(e, 0,
			"a revert can keep to the agent's changes only for a whole file, in a "
			"guarded workspace");
		return NULL;
	}
	r.record = new_record("rollback", js_text(label), r.target, js_texts(paths), false);
	return job->hunk < 0 ? roll_back(&r, e)
			     : revert_hunk(&r, job->path, paths[1] ? paths[1] : job->path, e);
}
