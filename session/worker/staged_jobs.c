/*
 * The worker's jobs for --staged, where its tree is a copy. The real tree gets a worker of its own
 * for as long as a job takes, so that it is changed with all of a rollback's care.
 */
#include <fcntl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/restore/merge.h"
#include "session/worker/review/caution.h"
#include "session/worker/review/changes.h"
#include "session/worker/review/delta.h"
#include "session/worker/worker.h"

const json_t *worker_staged_base(const struct worker *w)
{
	for (size_t i = json_array_size(w->history.records); i--;)
		if (js_is(json_array_get(w->history.records, i), "kind", "applied"))
			return json_array_get(w->history.records, i);
	return json_array_get(w->history.records, 0);
}

static void pass_on_notices(void *arg, enum worker_event_kind kind, const char *text)
{
	struct worker *w = arg;

	if (kind == WORKER_NOTICE)
		w->emit(w->arg, kind, text);
}

/* Stores the base's version of a file with one hunk, and commits it so that it can be read. */
static int store_hunk(struct merge *m, const struct job *job, struct err *e)
{
	const char *path = m->paths.items[0];
	struct store *s = m->view->store;
	AUTO_DELTA struct delta d = { 0 };
	AUTO_BUF struct buf bytes = { 0 };
	struct entry_ref base, staged;

	if (tree_view_find(m->view, &m->base, m->paths.items[m->paths.count - 1], &base, e) < 0 ||
	    tree_view_find(m->view, &m->staged, path, &staged, e) < 0 ||
	    delta_load(&d, m->view, entry_ref_get(&base), entry_ref_get(&staged), e) < 0 ||
	    delta_splice(&d, job->version, (size_t)job->hunk, false, &bytes, e) < 0)
		return err_wrap(e, "%s", path);
	if (m->paths.count > 1)
		return err_set(e, 0, "%s was renamed, so apply the whole file", path);
	if (base.copy.kind != ENTRY_FILE || staged.copy.kind != ENTRY_FILE)
		return 0;
	if (sealing_put(s, path, &staged.copy.oid, bytes.data, bytes.len, &m->partial, e) < 0)
		return -1;
	return store_commit(s, false, e);
}

static int check_paths(const struct merge *m, struct err *e)
{
	for (size_t i = 0; i < m->paths.count; i++) {
		struct entry_ref base, staged;

		if (tree_view_find(m->view, &m->base, m->paths.items[i], &base, e) < 0 ||
		    tree_view_find(m->view, &m->staged, m->paths.items[i], &staged, e) < 0)
			return -1;
		if (!entry_ref_get(&base) && !entry_ref_get(&staged))
			return err_set(e, 0, "%s is not among the staged files", m->paths.items[i]);
	}
	return 0;
}

/* A repository that cannot be read is taken to have some. */
static bool has_commits(const struct tree_view *v, const struct entry *base,
			const struct entry *staged)
{
	static const char *const places[] = { ".git/refs/heads", ".git/refs/stash",
					      ".git/packed-refs", ".git/reftable", ".git/HEAD" };

	for (size_t i = 0; i < COUNT(places); i++)
		if (!tree_view_same_at(v, base, staged, places[i]))
			return true;
	return false;
}

static void note_commits(const struct worker *w, struct merge *m)
{
	AUTO_FREE char *text =
		xasprintf("commits are not applied; to have them: git fetch %s", w->setup->root);

	if (!m->paths.count && has_commits(m->view, &m->base, &m->staged))
		json_array_append_new(m->notes, js_text(text));
}

/* What can be made again is no work. */
static json_int_t count_left_out(const struct worker *w, const json_t *since)
{
	AUTO_JSON json_t *changed =
		since ? worker_left_out_since(w, since, &(struct err){ 0 }) : NULL;
	json_int_t count = 0;
	json_t *item;
	size_t i;

	json_array_foreach (changed, i, item)
		count += !js_is(item, "why", "cache") && !js_is(item, "why", "special");
	return count;
}

json_t *job_unapplied(struct worker *w, UNUSED const struct job *job, struct err *e)
{
	const json_t *first = w->staged ? worker_staged_base(w) : NULL;
	struct entry base = history_root(first);
	int64_t count = 0;

	if (first &&
	    (worker_update(w, e) < 0 ||
	     (count = changes_count(&w->view, &base, &w->file_index.top->entry, NULL, 0, e)) < 0))
		return NULL;
	return json_pack("{sI sI sb}", "files", (json_int_t)count, "left_out",
			 count_left_out(w, first), "commits",
			 first && has_commits(&w->view, &base, &w->file_index.top->entry));
}

static int plan_merge(struct worker *w, struct worker *real, const struct job *job, struct merge *m,
		      struct err *e)
{
	*m = (struct merge){ .view = &real->view,
			     .base = history_root(worker_staged_base(w)),
			     .staged = w->file_index.top->entry,
			     .real = real->file_index.top->entry,
			     .markers = job->markers,
			     .conflicts = json_array(),
			     .notes = json_array() };
	m->staged.live = m->real.live = false; /* Both are read from the store. */
	strv_add_all(&m->paths, job->paths.items);
	if (job->hunk >= 0 && !m->paths.count)
		return err_set(e, 0, "a hunk needs a path");
	if (check_paths(m, e) < 0 || (job->hunk >= 0 && store_hunk(m, job, e) < 0) ||
	    merge_run(m, e) < 0)
		return -1;
	note_commits(w, m);
	return store_commit(real->store, false, e);
}

static int gather_both(struct worker *w, struct worker *real, struct err *e)
{
	worker_recover(real);
	if (worker_open_file_index(w, e) < 0 || worker_gather(real, e) < 0 ||
	    file_index_capture(&w->file_index, real->store, e) < 0 ||
	    history_load(&w->history, e) < 0)
		return -1;
	return store_commit(real->store, false, e);
}

static int record_base(struct worker *w, const struct merge *m, struct err *e)
{
	AUTO_JSON json_t *record = json_pack("{ss ss si sI}", "kind", "applied", "label",
					     "what has been applied", "files", 0, "clock",
					     (json_int_t)js_int(worker_staged_base(w), "clock", 0));

	if (entry_same(&m->base, &m->new_base))
		return 0;
	int result = history_add(&w->history, &m->new_base, record, true, e);

	worker_announce(w);
	return result;
}

/* The report is a rollback's, but these are the agent's changes on their way to the host. */
static void reword(json_t *report)
{
	json_t *file;
	size_t i;

	json_array_foreach (json_object_get(report, "files"), i, file) {
		if (js_is(file, "action", "restore"))
			js_set_text(file, "action", "update");
		if (!js_is(file, "action", "delete") && caution_host_runs(js_str(file, "path", "")))
			js_set_text(file, "flag", CAUTION_HOST_RUNS);
	}
}

json_t *job_apply(struct worker *w, const struct job *job, struct err *e)
{
	AUTO_FREE char *key = xasprintf("%s" HISTORY_REAL, w->history.key);
	struct worker_setup setup = *w->setup;
	__attribute__((cleanup(worker_free))) struct worker real;
	AUTO_MERGE struct merge m = { 0 };

	setup.root = setup.real;
	setup.real = "";
	setup.history = key;
	setup.watch = false;
	worker_init(&real, &setup, w->store);
	real.emit = pass_on_notices;
	real.arg = w;
	if (gather_both(w, &real, e) < 0 || plan_merge(w, &real, job, &m, e) < 0)
		return NULL;
	bool dry = job->dry_run;
	AUTO_JSON json_t *report = worker_transform(&real, &m.new_real, dry, e);

	/* What could not be written stays staged, and what could will merge cleanly next time. */
	if (!report || (!dry && !js_int(report, "failed", 0) && record_base(w, &m, e) < 0))
		return NULL;
	reword(report);
	json_array_extend(json_object_get(report, "notes"), m.notes);
	json_object_set(report, "conflicts", m.conflicts);
	js_set_int(report, "failed", js_int(report, "failed", 0) + (int64_t)m.conflict_count);
	return json_incref(report);
}

json_t *job_discard(struct worker *w, const struct job *job, struct err *e)
{
	struct job rollback = *job;

	rollback.id = js_int(worker_staged_base(w), "id", 0);
	rollback.everything = true;
	return job_rollback(w, &rollback, e);
}
