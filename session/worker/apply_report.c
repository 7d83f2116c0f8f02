#include "session/worker/apply_report.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "session/worker/restore/report.h"
#include "session/worker/review/caution.h"
#include "session/worker/transfer/armed.h"
#include "session/worker/transfer/rebase.h"

#define FLAG_ARMED "git runs this on your host"

enum {
	CONFLICTS_MAX = 50,
	NAMED_MAX = 4,
	NOTES_MAX = 100,
	LISTED_MAX = 2000,
	LISTED_PATH_MAX = 250,
	SHOWN_MAX = 8 << 10,
	HELD_MAX = 20
};

static bool is_undo(const struct transaction *t)
{
	return js_is(t->ledger, "kind", "undo");
}

static void add_note(json_t *report, const char *text)
{
	json_t *notes = json_object_get(report, "notes");

	if (json_array_size(notes) < NOTES_MAX)
		json_array_append_new(notes, tree_view_brief(text));
}

static void add_notes(json_t *report, const struct strv *notes)
{
	for (size_t i = 0; i < notes->count; i++)
		add_note(report, notes->items[i]);
}

struct blame {
	const struct transaction *transaction;
	const char *since; /* What was applied before this time is no cause. */
	json_t *applies;   /* Other sessions' ledger records, of applies that stand. */
};

static int gather_applies(void *arg, struct history *h, UNUSED struct err *e)
{
	const struct blame *b = arg;
	AUTO_HISTORY struct history own = { .store = h->store };
	AUTO_JSON json_t *standing = json_array();
	json_t *record;
	size_t i;

	if (text_ends(h->key, HISTORY_REAL) ||
	    strcmp(h->key, b->transaction->worker->history.key) == 0)
		return 0;
	AUTO_FREE char *key = xasprintf("%s" HISTORY_REAL, h->key);

	own.key = key;
	/* An apply has happened only if its session has a record of it. */
	json_array_foreach (h->records, i, record) {
		struct err ignored = { 0 };

		if (json_object_get(record, "undoes"))
			json_array_remove(standing, json_array_size(standing) - 1);
		else if (json_object_get(record, "ledger") && history_load(&own, &ignored) == 0)
			json_array_append(standing, history_find(&own, js_int(record, "ledger", -1),
								 &ignored));
	}
	json_array_extend(b->applies, standing);
	return 0;
}

/* The session whose apply last changed a path, or NULL. */
static const char *find_cause(const struct blame *b, const char *path)
{
	const char *session = NULL, *latest = b->since;
	json_t *apply;
	size_t i;

	json_array_foreach (b->applies, i, apply) {
		struct entry before = history_root(json_object_get(apply, "before"));
		struct entry after = history_root(apply);

		if (strcmp(js_str(apply, "time", ""), latest) < 0 ||
		    tree_view_same_at(&b->transaction->real.view, &before, &after, path))
			continue;
		session = js_str(apply, "session", NULL);
		latest = js_str(apply, "time", "");
	}
	return session;
}

static void add_conflict(json_t *report, const struct blame *b, const char *path, const char *why)
{
	const char *cause = find_cause(b, path);
	AUTO_FREE char *by = cause ? xasprintf(", by the apply of session %s", cause) : xstrdup("");
	AUTO_FREE char *note = xasprintf("%s: %s%s", path, why, by);
	json_t *causes = json_object_get(report, "causes");

	json_array_append_new(json_object_get(report, "conflicts"), tree_view_brief(path));
	if (cause)
		json_object_set_new(causes, cause, json_true());
	add_note(report, note);
}

static void add_conflicts(json_t *report, const struct transaction *t, const struct merge *m)
{
	const json_t *first = json_array_get(t->worker->history.records, 0);
	AUTO_JSON json_t *applies = json_array();
	struct blame b = { t, js_str(first, "time", ""), applies };
	size_t count = 0;

	if (m->conflicts.count || t->transfer.conflicts.count)
		history_each(t->real.store, gather_applies, &b, &(struct err){ 0 });
	/* A fork began before its own first checkpoint. */
	if (js_bool(json_array_get(t->worker->history.records, 1), "inherited"))
		b.since = "";
	DICT_FOREACH (conflict, &m->conflicts)
		if (!(conflict->number && merge_is_blocked(m)) && count++ < CONFLICTS_MAX)
			add_conflict(report, &b, conflict->key, conflict->value);
	DICT_FOREACH (conflict, &t->transfer.conflicts)
		if (count++ < CONFLICTS_MAX)
			add_conflict(report, &b,
				     conflict->key + (text_starts(conflict->key, t->prefix)
							      ? strlen(t->prefix)
							      : 0),
				     "the commits conflict with what is committed or in the index");
	js_set_int(report, "conflict_count", (int64_t)count);
	js_set_int(report, "failed", (int64_t)count);
}

static char *name_some(const json_t *paths, int64_t count)
{
	AUTO_STRV struct strv names = { 0 };

	for (size_t i = 0; i < json_array_size(paths) && i < NAMED_MAX; i++) {
		AUTO_FREE char *path = js_bytes(json_array_get(paths, i));

		strv_addf(&names, "%.100s", path);
	}
	if (count > (int64_t)names.count)
		strv_addf(&names, "and %zu more", (size_t)count - names.count);
	return strv_join(&names, ", ");
}

static void refuse(json_t *report, const char *why)
{
	js_set_text(report, "refusal", why);
	json_array_clear(json_object_get(report, "files"));
	js_set_int(report, "file_count", 0);
	js_set_int(report, "commits", 0);
}

static void refuse_conflicts(json_t *report, const struct transaction *t)
{
	int64_t count = js_int(report, "conflict_count", 0);
	AUTO_FREE char *paths = name_some(json_object_get(report, "conflicts"), count);
	AUTO_JSON json_t *sessions = json_array();
	const char *name;
	json_t *value;

	json_object_foreach (json_object_get(report, "causes"), name, value)
		json_array_append_new(sessions, json_string(name));
	AUTO_FREE char *causes = name_some(sessions, (int64_t)json_array_size(sessions));
	AUTO_FREE char *why =
		xasprintf("nothing was %s: %s conflict%s with %s%s",
			  is_undo(t) ? "undone" : "applied", paths, count == 1 ? "s" : "",
			  *causes ? "what was applied from " : "your own changes", causes);

	refuse(report, why);
}

static void flag_file(json_t *file, const struct armed *armed, const char *path)
{
	bool gone = js_is(file, "action", "delete"), held = !gone && armed_has(armed, path);

	if (held || (!gone && caution_host_runs(path)))
		js_set_text(file, "flag", held ? FLAG_ARMED : CAUTION_HOST_RUNS);
}

/* The report is a rollback's, but these are the agent's changes on their way to the host. */
static void reword(json_t *report, const struct armed *armed)
{
	json_t *file;
	size_t i;

	json_array_foreach (json_object_get(report, "files"), i, file) {
		AUTO_FREE char *path = js_bytes(json_object_get(file, "path"));

		if (js_is(file, "action", "restore"))
			js_set_text(file, "action", "update");
		flag_file(file, armed, path);
	}
}

/* A file that cannot be shown whole cannot be agreed to. */
static int show_held(json_t *held, const struct transaction *t, const struct step *step,
		     struct err *e)
{
	AUTO_BUF struct buf text = { 0 };

	if (json_array_size(held) == HELD_MAX ||
	    tree_view_read(&t->real.view, &step->want, SHOWN_MAX, &text, e) < 0 ||
	    memchr(text.data, '\0', text.len))
		return err_set(
			e, 0,
			"git on your host runs %.200s, which is too large to show here; read it in "
			"the diff, and then give --hooks",
			step->path);
	json_array_append_new(held,
			      json_pack("{so so sb}", "path", tree_view_brief(step->path), "text",
					js_text(text.data), "link", step->want.kind == ENTRY_LINK));
	return 0;
}

/* A yes to a preview covers what it showed. Without one, only --hooks lets these pass. */
static int add_held(json_t *report, const struct transaction *t, const struct job *job,
		    const struct armed *armed, struct err *e)
{
	json_t *held = json_object_get(report, "held");
	AUTO_JSON json_t *paths = json_array();

	for (size_t i = 0; !job->hooks && i < t->plan.count; i++) {
		const struct step *step = &t->plan.steps[i];

		if ((step->kind != STEP_WRITE && step->kind != STEP_MAKE_DIR) ||
		    !armed_has(armed, step->path))
			continue;
		if (show_held(held, t, step, e) < 0)
			return -1;
		json_array_append_new(paths, tree_view_brief(step->path));
	}
	if (!json_array_size(paths) || job->dry_run || *job->preview)
		return 0;
	AUTO_FREE char *names = name_some(paths, (int64_t)json_array_size(paths));

	return err_set(
		e, 0,
		"nothing was applied: git on your host would run %s; leave out --yes to read "
		"that first, or give --hooks",
		names);
}

static const char *action_of(const git_diff_delta *delta)
{
	return delta->status == GIT_DELTA_ADDED     ? "create"
	       : delta->status == GIT_DELTA_DELETED ? "delete"
						    : "update";
}

/* For a new branch, its files. Otherwise a note on what only a later checkout would write. */
static int add_committed(json_t *report, const struct transaction *t, const struct armed *armed,
			 bool branch, struct err *e)
{
	const struct transfer *c = &t->transfer;
	AUTO_GIT(git_diff) *diff = rebase_diff(&c->quarantine, &c->from, &c->to, e);

	for (size_t i = 0; diff && i < git_diff_num_deltas(diff); i++) {
		const git_diff_delta *delta = git_diff_get_delta(diff, i);
		const char *path = delta->new_file.path;
		AUTO_JSON json_t *file = json_pack("{ss}", "action", action_of(delta));

		path += text_starts(path, t->prefix) ? strlen(t->prefix) : 0;
		json_object_set_new(file, "path", tree_view_brief(path));
		flag_file(file, armed, path);
		if (branch && i < LISTED_MAX && strlen(path) < LISTED_PATH_MAX)
			json_array_append(json_object_get(report, "files"), file);
		if (branch || !json_object_get(file, "flag") || plan_touches(&t->plan, path))
			continue;
		AUTO_FREE char *note = xasprintf(
			"%s " CAUTION_HOST_RUNS ", and changes in the commits alone", path);

		add_note(report, note);
	}
	if (diff && branch)
		js_set_int(report, "file_count", (int64_t)git_diff_num_deltas(diff));
	return diff ? 0 : -1;
}

/* A yes must not cover commits that were made after the preview. */
static void name_contents(json_t *report, const struct transaction *t)
{
	const struct transfer *c = &t->transfer;

	report_contents(report, &t->plan);
	AUTO_FREE char *all = xasprintf("%s %s %s %s %s", js_str(report, "preview", ""),
					js_str(c->move, "ref", ""),
					js_str(c->agent_refs, dotgit_current(c->agent_refs), ""),
					js_str(c->move, "parent", ""), oid_show(&c->to).text);

	js_set_text(report, "preview", all);
}

static int add_plan(json_t *report, struct transaction *t, const struct job *job, struct err *e)
{
	const struct transfer *c = &t->transfer;
	__attribute__((cleanup(armed_free))) struct armed armed = {
		&t->real.view, t->setup.root, *t->prefix ? t->setup.outer.top : t->setup.root,
		.settings = &job->git_settings
	};

	add_notes(report, &c->notes);
	js_set_int(report, "commits", (int64_t)c->commits);
	if (c->move)
		js_set_text(report, "branch", transfer_short(js_str(c->move, "ref", "")));
	if (job->dry_run)
		name_contents(report, t);
	if (is_undo(t))
		return 0;
	if (armed_find(&armed, &t->before, &t->after, e) < 0)
		return -1;
	reword(report, &armed);
	if (c->move && add_committed(report, t, &armed, *job->branch, e) < 0)
		return -1;
	return add_held(report, t, job, &armed, e);
}

json_t *apply_report(struct transaction *t, const struct job *job, const struct merge *m,
		     struct err *e)
{
	AUTO_JSON json_t *report = report_plan(&t->plan, NULL);

	json_object_update_new(report,
			       json_pack("{s[] s[] s{} ss}", "conflicts", "held", "causes", "does",
					 is_undo(t)     ? "undo-apply"
					 : *job->branch ? "branch"
							: "apply"));
	add_conflicts(report, t, m);
	if (merge_is_blocked(m) || t->transfer.conflicts.count)
		refuse_conflicts(report, t);
	else if (add_plan(report, t, job, e) < 0)
		return NULL;
	add_notes(report, &m->notes);
	json_object_del(report, "causes");
	return json_incref(report);
}
