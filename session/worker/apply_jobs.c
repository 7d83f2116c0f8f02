#include "session/worker/apply_jobs.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/worker/apply_report.h"
#include "session/worker/left_out.h"
#include "session/worker/outer.h"
#include "session/worker/restore/merge.h"
#include "session/worker/review/delta.h"

#define KEEP_GIT_HINT "--keep-git leaves git alone and changes only the files"

const json_t *apply_undoable(const struct worker *w)
{
	int64_t below = INT64_MAX;

	for (size_t i = json_array_size(w->history.records); i--;) {
		const json_t *record = json_array_get(w->history.records, i);

		if (js_int(record, "id", 0) >= below || !json_object_get(record, "ledger"))
			continue;
		below = js_int(record, "undoes", -1);
		if (below < 0)
			return record;
	}
	return NULL;
}

static bool is_outer(const struct transaction *t)
{
	return *t->setup.outer.common_dir;
}

/* The refs of the .git in a tree. *out is NULL if it has none. */
static int read_refs(struct dotgit *git, const struct tree_view *v, const struct entry *top,
		     json_t **out, struct err *e)
{
	struct entry_ref found;

	if (tree_view_find(v, top, ".git", &found, e) < 0)
		return -1;
	git->view = v;
	git->tree = found.copy;
	*out = found.copy.kind == ENTRY_DIR ? dotgit_refs(git, e) : NULL;
	return found.copy.kind == ENTRY_DIR && !*out ? -1 : 0;
}

/* The agent's refs as of one of the session's records. */
static int refs_at(struct transaction *t, const json_t *record, json_t **out, struct err *e)
{
	AUTO_DOTGIT struct dotgit git = { .fd = -1, .own = "" };
	struct entry tree = history_root(record);

	if (!is_outer(t))
		return read_refs(&git, &t->real.view, &tree, out, e);
	*out = outer_refs_at(&t->worker->history, record);
	return 0;
}

static int read_agents_refs(struct transaction *t, const json_t *base, struct err *e)
{
	struct transfer *c = &t->transfer;

	c->staged = t->staged;
	if (refs_at(t, base, &c->base_refs, e) < 0)
		return -1;
	if (!is_outer(t))
		return read_refs(&c->agent, c->view, &t->staged, &c->agent_refs, e);
	if (c->agent.fd >= 0 && !c->base_refs)
		return err_set(e, 0, "your refs could not be read when the session started");
	/* Without a copy of its own, the agent has only read the user's. */
	if (c->agent.fd < 0) {
		c->agent.view = c->view;
		c->agent_refs = json_incref(c->base_refs);
		return 0;
	}
	return (c->agent_refs = dotgit_refs(&c->agent, e)) ? 0 : -1;
}

/* A repository that cannot be read is taken to have some. */
bool apply_has_commits(struct worker *w)
{
	static const char *const places[] = { ".git/refs/heads", ".git/refs/stash",
					      ".git/packed-refs", ".git/reftable", ".git/HEAD" };
	const json_t *record = worker_staged_base(w);
	struct entry base = history_root(record);
	AUTO_TRANSACTION struct transaction t;

	transaction_open(&t, w);
	for (size_t i = 0; i < COUNT(places); i++)
		if (!tree_view_same_at(&w->view, &base, &w->file_index.top->entry, places[i]))
			return true;
	if (js_bool(record, "commits_left") || !is_outer(&t))
		return js_bool(record, "commits_left");
	return read_agents_refs(&t, record, &(struct err){ 0 }) < 0 ||
	       (t.transfer.agent_refs && !json_equal(t.transfer.agent_refs, t.transfer.base_refs));
}

/* The last value of one of the user's settings, if a commit can hold it. */
static const char *setting(const struct job *job, const char *key, const char *fallback)
{
	for (size_t i = job->git_settings.count; i--;) {
		const char *item = job->git_settings.items[i], *value = strchr(item, '\n');

		if (text_starts(item, key) && value == item + strlen(key))
			return value[1] && !strpbrk(value + 1, "<>\n") ? value + 1 : fallback;
	}
	return fallback;
}

static int begin(struct transaction *t, const struct job *job, struct err *e)
{
	t->transfer.who = (struct identity){ setting(job, "user.name", "bellglass"),
					     setting(job, "user.email", "bellglass@localhost") };
	t->transfer.excludes = job->git_excludes;
	return transaction_begin(t, e);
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

static int merge_files(struct transaction *t, const struct job *job, struct merge *m, struct err *e)
{
	m->view = &t->real.view;
	m->real = t->before;
	m->markers = job->markers;
	if (job->hunk >= 0 && !m->paths.count)
		return err_set(e, 0, "a hunk needs a path");
	if (check_paths(m, e) < 0 || (job->hunk >= 0 && store_hunk(m, job, e) < 0) ||
	    merge_run(m, e) < 0)
		return -1;
	t->after = m->new_real;
	return 0;
}

/* A record that changes are counted from, which has what `like` says of the agent's repository. */
static json_t *new_base_record(const json_t *like, const char *label)
{
	return json_pack("{ss ss si sI sO* sO*}", "kind", "applied", "label", label, "files", 0,
			 "clock", (json_int_t)js_int(like, "clock", 0), "refs",
			 json_object_get(like, "refs"), "commits_left",
			 json_object_get(like, "commits_left"));
}

/* One that leaves the base as it is, and so is an ordinary checkpoint. */
static int record_as_checkpoint(struct transaction *t, const struct job *job, json_t *label,
				struct err *e)
{
	t->record = json_pack("{ss so si sI}", "kind", "branch", "label", label, "files", 0,
			      "clock", (json_int_t)t->real.gathering_since);
	t->tree = t->staged;
	outer_note_head(t->worker, t->record);
	return job->dry_run ? 0 : worker_set_epoch(t->worker, t->record, e);
}

static void note_unless_same(struct transaction *t, const struct merge *m, const char *path,
			     const char *what)
{
	if (tree_view_same_at(m->view, &m->base, &m->staged, path))
		return;
	strv_addf(&t->transfer.notes, "the agent's %s are not applied", what);
	t->transfer.left = true;
}

/* With markers the files may conflict, but a commit cannot, so the commits then stay staged. */
static int plan_commits(struct transaction *t, const struct job *job, struct merge *m,
			struct err *e)
{
	struct transfer *c = &t->transfer;

	if (read_agents_refs(t, worker_staged_base(t->worker), e) < 0 || transfer_apply(c, e) < 0)
		return err_hint(e, KEEP_GIT_HINT);
	if (left_out_check(t, e) < 0)
		return -1;
	if (c->conflicts.count && job->markers) {
		dict_free(&c->conflicts);
		strv_free(&c->notes);
		strv_add(&c->notes, "the agent's commits conflict with yours, and are not applied");
		return 0;
	}
	if (!c->agent_refs || !c->base_refs || json_equal(c->agent_refs, c->base_refs))
		return 0;
	note_unless_same(t, m, ".git/lfs/objects", "LFS objects");
	if (c->left)
		js_set_bool(t->record, "commits_left", true);
	if (is_outer(t))
		return json_object_set(t->record, "refs", c->agent_refs);
	return merge_take_git(m, e);
}

static json_t *conclude(struct transaction *t, const struct job *job, const struct merge *m,
			bool changes, struct err *e)
{
	AUTO_JSON json_t *report = transaction_plan(t, e) < 0 ? NULL : apply_report(t, job, m, e);

	if (report && changes && !job->dry_run && !json_object_get(report, "refusal") &&
	    transaction_commit(t, e) < 0)
		return NULL;
	return json_incref(report);
}

/* The base that the session had before its first apply. */
static const json_t *first_base(const struct worker *w)
{
	const json_t *base = json_array_get(w->history.records, 0), *record;
	size_t i;

	json_array_foreach (w->history.records, i, record)
		if (js_bool(record, "inherited"))
			base = record;
	return base;
}

static json_t *make_branch(struct transaction *t, const struct job *job, struct err *e)
{
	const json_t *first = first_base(t->worker);
	struct entry start = history_root(first);
	struct transfer *c = &t->transfer;

	if (job->paths.count || job->hunk >= 0 || job->markers || job->keep_git) {
		err_set(e, 0,
			"a branch takes all of the work, so it goes with no paths, --markers or "
			"--keep-git");
		return NULL;
	}
	if (read_agents_refs(t, first, e) < 0 ||
	    transfer_branch(c, job->branch, &start, c->base_refs, e) < 0 ||
	    record_as_checkpoint(t, job, json_sprintf("made the branch %s", job->branch), e) < 0)
		return NULL;
	return conclude(t, job, &(struct merge){ 0 }, true, e);
}

json_t *job_apply(struct worker *w, const struct job *job, struct err *e)
{
	AUTO_TRANSACTION struct transaction t;
	AUTO_MERGE struct merge m = { 0 };

	transaction_open(&t, w);
	if (begin(&t, job, e) < 0)
		return NULL;
	t.ledger = json_pack("{ss}", "kind", "apply");
	if (*job->branch)
		return make_branch(&t, job, e);
	const json_t *base = worker_staged_base(w);

	t.record = new_base_record(base, "what has been applied");
	json_object_set(t.record, "base", json_object_get(base, "id"));
	m.base = history_root(base);
	m.staged = t.staged;
	strv_add_all(&m.paths, job->paths.items);
	bool whole = !m.paths.count || (job->hunk < 0 && strv_has(&m.paths, ""));

	if (merge_files(&t, job, &m, e) < 0 ||
	    (whole && !job->keep_git && !merge_is_blocked(&m) && plan_commits(&t, job, &m, e) < 0))
		return NULL;
	if (whole)
		left_out_note(&t, &m);
	t.tree = m.new_base;
	return conclude(&t, job, &m,
			!entry_same(&m.base, &m.new_base) || t.transfer.move ||
				json_object_get(base, "refs") != json_object_get(t.record, "refs"),
			e);
}

static int record_undo(struct transaction *t, const struct job *job, const json_t *applied,
		       struct err *e)
{
	if (js_is(applied, "kind", "branch"))
		return record_as_checkpoint(t, job, json_string("removed a branch"), e);
	const json_t *base = history_find(&t->worker->history, js_int(applied, "base", -1), e);

	t->record = new_base_record(base, "an apply was undone");
	t->tree = history_root(base);
	return base ? 0 : -1;
}

/* The files are merged as for an apply, with the change running the other way. */
static json_t *undo_apply(struct worker *w, const struct job *job, const json_t *applied,
			  struct err *e)
{
	AUTO_TRANSACTION struct transaction t;
	AUTO_MERGE struct merge m = { 0 };

	transaction_open(&t, w);
	const json_t *ledger =
		begin(&t, job, e) < 0
			? NULL
			: history_find(&t.real.history, js_int(applied, "ledger", -1), e);

	if (!ledger || record_undo(&t, job, applied, e) < 0)
		return NULL;
	t.ledger = json_pack("{ss sO}", "kind", "undo", "undoes", json_object_get(ledger, "id"));
	json_object_set(t.record, "undoes", json_object_get(applied, "id"));
	m.base = history_root(ledger);
	m.staged = history_root(json_object_get(ledger, "before"));
	if (merge_files(&t, job, &m, e) < 0)
		return NULL;
	if (!job->keep_git && !merge_is_blocked(&m) &&
	    transfer_undo(&t.transfer, json_object_get(ledger, "move"), e) < 0) {
		err_hint(e, KEEP_GIT_HINT);
		return NULL;
	}
	return conclude(&t, job, &m, true, e);
}

json_t *job_take_back(struct worker *w, const struct job *job, struct err *e)
{
	if (w->staged && transaction_recover(w, e) < 0)
		return NULL;
	const json_t *applied = apply_undoable(w), *rollback = worker_undoable(w);

	if (w->staged && !applied && !rollback) {
		err_set(e, 0, "there is no apply or rollback to undo");
		return NULL;
	}
	return js_int(applied, "id", -1) > js_int(rollback, "id", -1)
		       ? undo_apply(w, job, applied, e)
		       : job_undo(w, job, e);
}
