/*
 * A rollback that takes back the session's own changes, as its log has them. It is logged in turn,
 * so an undo is just a rollback to the checkpoint before it, and doing it twice does no harm.
 */
#include <inttypes.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/worker/outer_takeback.h"
#include "session/worker/past/past_tree.h"
#include "session/worker/restore/apply.h"
#include "session/worker/restore/report.h"
#include "session/worker/restore/takeback.h"
#include "session/worker/rollback_jobs.h"

enum { INTENT_VERSION = 1 };

struct takeback {
	struct changelog log;
	struct past past;
	struct plan plan;
};

static void takeback_free(struct takeback *t)
{
	plan_free(&t->plan);
	past_free(&t->past);
	changelog_free(&t->log);
}
#define AUTO_TAKEBACK __attribute__((cleanup(takeback_free)))

/* `options` is {paths, keep_git}. t->plan.temporary is set already. */
static int plan_takeback(struct worker *w, struct takeback *t, const json_t *target,
			 const json_t *options, bool everything, struct err *e)
{
	t->log = worker_log_since(w, target);
	t->plan.view = &w->view;
	t->plan.target = history_root(target);
	t->plan.log = &w->writer;
	js_to_strv(json_object_get(options, "paths"), &t->plan.paths);
	if (changelog_load(&t->log, e) < 0)
		return -1;
	t->past = (struct past){ .log = &t->log,
				 .root = w->file_index.dir,
				 .aim = everything ? PAST_EVERYTHING : PAST_KEEP_OTHERS,
				 .paths = &t->plan.paths,
				 .keep_git = js_bool(options, "keep_git") };
	past_make(&t->past);
	return takeback_plan(&t->plan, &t->past, e);
}

/* An undo needs them. Without them the files count as the user's, so a failure loses nothing. */
static void flush_own_changes(struct changelog *log)
{
	struct err e = { 0 };

	if (changelog_load(log, &e) == 0)
		changelog_flush(log, &e);
}

/* The power may have gone before the log had them. They lie beside files that are still to do. */
static void remove_old_drafts(const struct plan *p, const char *temporary)
{
	AUTO_FREE char *prefix = xasprintf("%s.", temporary);
	AUTO_DICT struct dict parents = { 0 };

	for (size_t i = 0; *temporary && i < p->count; i++) {
		AUTO_FREE char *parent = paths_parent(p->steps[i].path);

		dict_add(&parents, parent);
	}
	DICT_FOREACH (parent, &parents) {
		AUTO_FD int dir = dir_open_beneath(p->view->file_index->dir, parent->key);
		AUTO_STRV struct strv names = { 0 };

		if (dir >= 0)
			dir_list(dir, &names);
		for (size_t i = 0; i < names.count; i++)
			if (text_starts(names.items[i], prefix))
				unlinkat(dir, names.items[i], 0);
	}
}

void rollback_recover_by_log(struct worker *w)
{
	struct err e = { 0 };

	if (w->log_dir < 0 || faccessat(w->log_dir, LOG_INTENT, F_OK, 0) < 0)
		return;
	AUTO_JSON json_t *intent = js_load(w->log_dir, LOG_INTENT, INTENT_VERSION, &e);
	const json_t *saved = json_object_get(intent, "from");
	char temporary[32];
	AUTO_TAKEBACK struct takeback t = { .plan.temporary = temporary };
	AUTO_OUTER_TAKEBACK struct outer_takeback outer = { 0 };
	const json_t *target = json_object_get(intent, "to");
	size_t failed = 0;

	rollback_name_temporary(temporary);
	if (!intent || worker_update(w, &e) < 0 ||
	    plan_takeback(w, &t, target, saved, false, &e) < 0 ||
	    apply_plan(&t.plan, &failed, &e) < 0 ||
	    outer_takeback_plan(&outer, w, target, saved, temporary, &e) < 0 ||
	    apply_plan(&outer.plan, &failed, &e) < 0)
		worker_notice(w, "a rollback was cut short, and cannot be finished: %s", e.text);
	else
		worker_notice(w,
			      "finished a rollback that was cut short%s; the state before it is "
			      "checkpoint %" PRId64,
			      failed ? ", but for some files" : "", js_int(saved, "id", 0));
	remove_old_drafts(&t.plan, js_str(intent, "temporary", ""));
	remove_old_drafts(&outer.plan, js_str(intent, "temporary", ""));
	/* Later it would take back what the agent does next as well. */
	unlinkat(w->log_dir, LOG_INTENT, 0);
}

static bool changes_git(const struct plan *p)
{
	for (size_t i = 0; i < p->count; i++)
		if (log_in_git(p->steps[i].path))
			return true;
	return false;
}

/* How branches move is read from the tree that will result. With no room for it, that goes unsaid.
 */
static void note_branches(struct rollback *r, struct takeback *t)
{
	struct worker *w = r->worker;
	AUTO_PLAN struct plan p = { .view = &w->view, .workspace = w->setup->root };
	struct err e = { 0 };

	if (changes_git(&t->plan) && worker_gather(w, &e) == 0 &&
	    past_store_tree(&t->past, &w->file_index, w->store, &p.target, &e) == 0 &&
	    store_commit(w->store, false, &e) == 0 && plan_make(&p, &e) == 0 && p.notes.count)
		strv_add_all(&t->plan.notes, p.notes.items);
}

/* Lists the user's files: as kept, or under `everything` as marked. */
static int find_users_files(struct rollback *r, struct strv *out, struct err *e)
{
	struct worker *w = r->worker;
	AUTO_AUTHORS struct authors authors = worker_authors(w, r->target, NULL);

	if (authors_find_all(&authors, &r->plan.target, &w->file_index.top->entry, e) < 0)
		return -1;
	dict_free(&r->plan.outside);
	DICT_FOREACH (file, &authors.files) {
		const char *path = file->key;
		enum author by = authors_of(&authors, path);

		if (scope_of(&r->plan.paths, path) != SCOPE_INSIDE)
			continue;
		if (r->everything && by & BY_USER)
			dict_add(&r->plan.outside, path);
		else if (by == BY_USER)
			strv_add(out, path);
	}
	return 0;
}

/* The checkpoint's plan names all that checkpoints cover. This adds the rest, to be listed only. */
static void add_left_out(struct plan *listed, const struct plan *p)
{
	for (size_t i = 0; i < p->count; i++) {
		const struct step *step = &p->steps[i];

		if (!step->group)
			continue;
		plan_add(listed, step->kind, step->path, NULL, &step->want);
		listed->steps[listed->count - 1].past = step->past;
		listed->steps[listed->count - 1].action = step->action;
		listed->steps[listed->count - 1].group = xstrdup(step->group);
	}
}

static bool checkpoint_settles(const struct rollback *r, const char *path)
{
	const struct node *seen = node_find(r->worker->file_index.top, path);

	return log_in_git(path) || plan_touches(&r->plan, path) ||
	       (seen && seen->entry.kind == ENTRY_DIR);
}

static json_t *make_report(struct rollback *r, struct takeback *t, struct err *e)
{
	AUTO_STRV struct strv kept = { 0 };
	struct dict *conflicts = &t->past.conflicts;

	if (r->everything) {
		add_left_out(&r->plan, &t->plan);
		DICT_FOREACH (conflict, conflicts)
			if (checkpoint_settles(r, conflict->key))
				dict_remove(conflicts, conflict->key);
	} else {
		note_branches(r, t);
	}
	if (find_users_files(r, &kept, e) < 0)
		return NULL;
	json_t *report = rollback_report(r, r->everything ? &r->plan : &t->plan, &t->past, e);

	if (report)
		report_authors(report, &t->plan, &kept, conflicts);
	return report;
}

static int look(struct rollback *r, bool dry, struct err *e)
{
	struct worker *w = r->worker;

	if (r->everything)
		return rollback_plan(r, dry, e);
	if (dry)
		return worker_update(w, e);
	if (worker_open_file_index(w, e) < 0)
		return -1;
	apply_grant_access(w->file_index.dir, "");
	return worker_gather(w, e);
}

/* Whoever finishes must find the log and the files as this plan did, also after a loss of power. */
static int write_intent(const struct rollback *r, const struct takeback *t, struct err *e)
{
	AUTO_JSON json_t *intent = json_pack("{si sO sO ss}", "version", INTENT_VERSION, "from",
					     r->record, "to", r->target, "temporary", r->temporary);

	if (changelog_flush(&t->log, e) < 0 || apply_flush(&t->plan, e) < 0)
		return -1;
	return js_save(r->worker->log_dir, LOG_INTENT, intent, true, e);
}

static bool overrules_the_user(const struct past *past)
{
	for (const struct past_node *node = past->all; node; node = node->next)
		if (node->rewind.overruled)
			return true;
	return false;
}

static int apply_afresh(struct rollback *r, bool everything, json_t *report, struct err *e)
{
	AUTO_TAKEBACK struct takeback t = { .plan.temporary = r->temporary };

	if (plan_takeback(r->worker, &t, r->target, r->record, everything, e) < 0)
		return -1;
	return rollback_apply(r, &t.plan, report, e);
}

/* The session's changes go first and the user's after them, so that the log tells the two apart. */
static int apply_log(struct rollback *r, struct takeback *t, json_t *report, struct err *e)
{
	if (!r->everything || !overrules_the_user(&t->past))
		return rollback_apply(r, &t->plan, report, e);
	if (apply_afresh(r, false, NULL, e) < 0)
		return -1;
	log_set_discards(&r->worker->writer, true);
	return apply_afresh(r, true, report, e);
}

/* Under `everything`, the checkpoint then takes back what is left: the user's own changes. */
static int carry_out(struct rollback *r, struct takeback *t, struct outer_takeback *outer,
		     json_t *report, struct err *e)
{
	struct worker *w = r->worker;

	if (r->everything)
		json_object_set(r->record, "to_epoch", json_object_get(r->target, "epoch"));
	if (plan_changes_nothing(&t->plan) && plan_changes_nothing(&r->plan) &&
	    plan_changes_nothing(&outer->plan))
		js_set_bool(r->record, "unchanged", true);
	if (rollback_save_present(r, r->everything, e) < 0 ||
	    (outer->plan.count &&
	     (changelog_flush(&outer->log, e) < 0 || apply_flush(&outer->plan, e) < 0)) ||
	    write_intent(r, t, e) < 0)
		return -1;
	int result = apply_log(r, t, report, e);

	if (result == 0)
		result = rollback_apply(r, &outer->plan, report, e);
	unlinkat(w->log_dir, LOG_INTENT, 0);
	log_set_discards(&w->writer, r->everything);
	if (result < 0 || (r->everything && (rollback_plan(r, false, e) < 0 ||
					     rollback_apply(r, &r->plan, report, e) < 0)))
		return -1;
	if (r->everything)
		unlinkat(w->store->dir, w->intent, 0);
	AUTO_CHANGELOG struct changelog own = worker_log_since(w, r->record);

	flush_own_changes(&own);
	if (outer->plan.count)
		flush_own_changes(&outer->log);
	rollback_conclude(r, report);
	return 0;
}

json_t *rollback_by_log(struct rollback *r, struct err *e)
{
	AUTO_TAKEBACK struct takeback t = { .plan.temporary = r->temporary };
	AUTO_OUTER_TAKEBACK struct outer_takeback outer = { 0 };
	bool dry = r->job->dry_run;

	if (look(r, dry, e) < 0 ||
	    plan_takeback(r->worker, &t, r->target, r->record, r->everything, e) < 0 ||
	    rollback_check_paths(r, &t.past, e) < 0 ||
	    outer_takeback_plan(&outer, r->worker, r->target, r->record, r->temporary, e) < 0)
		return NULL;
	AUTO_JSON json_t *report = make_report(r, &t, e);

	if (!report)
		return NULL;
	outer_takeback_report(&outer, r->worker, report);
	return !dry && carry_out(r, &t, &outer, report, e) < 0 ? NULL : json_incref(report);
}
