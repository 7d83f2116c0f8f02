#include "session/worker/bases.h"

#include "base/mem.h"
#include "session/worker/against.h"
#include "session/worker/git_jobs.h"
#include "session/worker/reviewed.h"

/* The last prompt or start; or the checkpoint before it that the workspace was rolled back to. */
static const json_t *last_prompt(const struct worker *w)
{
	const json_t *undoable = worker_undoable(w), *base = json_array_get(w->history.records, 0);
	json_t *record;
	size_t i;

	json_array_foreach (w->history.records, i, record)
		if (js_is(record, "kind", "prompt") || js_is(record, "kind", "start"))
			base = record;
	int64_t id = js_int(base, "id", 0), to = js_int(undoable, "to", id);
	const json_t *target = history_find(&w->history, to, &(struct err){ 0 });
	bool whole = !json_array_size(json_object_get(undoable, "paths"));

	return target && whole && js_int(undoable, "id", 0) > id && to < id ? target : base;
}

const json_t *bases_start(const struct worker *w)
{
	return w->staged ? worker_staged_base(w) : json_array_get(w->history.records, 0);
}

/* The topic's own checkpoints may have expired since they were chosen. */
static int find_checkpoints(struct worker *w, const struct job *job, struct range *r, struct err *e)
{
	bool asked = job && (job->since || job->from >= 0 || job->to >= 0);
	int64_t from = job && job->from >= 0 ? job->from : w->from, to = asked ? job->to : w->to;

	*r = (struct range){ .since = job && job->since       ? job->since
				      : job && job->from >= 0 ? SINCE_CHECKPOINT
							      : w->since };
	if (r->since == SINCE_CHECKPOINT && !(r->from = history_find(&w->history, from, e))) {
		if (job && job->from >= 0)
			return -1;
		r->since = SINCE_UNREVIEWED;
	}
	if (!r->from)
		r->from = r->since == SINCE_PROMPT ? last_prompt(w) : bases_start(w);
	if (!r->from)
		return err_set(e, 0, "this session has no checkpoints");
	r->to = to < 0 ? NULL : history_find(&w->history, to, e);
	return asked && to >= 0 && !r->to ? -1 : 0;
}

/* The topic must not stand still because the agent has broken the repository. */
static int choose_commit(struct worker *w, const struct job *job, struct range *r, struct err *e)
{
	if (r->to)
		return err_set(e, 0, "a commit can be compared only with the present");
	if (git_jobs_base(w, r->since == SINCE_MERGE_BASE, &r->before, r->label, e) == 0)
		return 0;
	if (job)
		return -1;
	worker_notice(w, "showing what is not yet reviewed, because %s", e->text);
	w->since = SINCE_UNREVIEWED;
	return bases_choose(w, NULL, r, e);
}

int bases_choose(struct worker *w, const struct job *job, struct range *r, struct err *e)
{
	if (job && job->against && *job->against && job->kind != JOB_BASE)
		return against_choose(w, job, r, e);
	if (find_checkpoints(w, job, r, e) < 0 || ((!r->to || !job) && worker_update(w, e) < 0))
		return -1;
	r->before = history_root(r->from);
	r->stored = history_root(r->to);
	r->after = r->to ? &r->stored : &w->file_index.top->entry;
	git_jobs_refresh(w, false);
	if (bases_is_git(r))
		return choose_commit(w, job, r, e);
	return r->since == SINCE_UNREVIEWED ? reviewed_tree(w, r->from, &r->before, e) : 0;
}

const json_t *bases_checkpoint_of_file(struct worker *w, const struct job *job, struct err *e)
{
	struct range r;

	if (find_checkpoints(w, job, &r, e) < 0)
		return NULL;
	if (bases_is_git(&r)) {
		err_set(e, 0,
			"a revert goes back to a checkpoint, not to a commit; choose another base");
		return NULL;
	}
	if (r.since != SINCE_UNREVIEWED)
		return r.from;

	const json_t *marked =
		reviewed_checkpoint(w, r.from, *job->old_path ? job->old_path : job->path);

	return marked ? marked : r.from;
}

/* Where the latest work began, which is what a rollback most likely wants. */
static json_t *describe_recent(const struct worker *w, const struct range *r)
{
	const json_t *record = r->since == SINCE_CHECKPOINT ? r->from
			       : w->staged                  ? bases_start(w)
							    : last_prompt(w);
	struct entry root = history_root(record);

	return json_pack("{sO* sb}", "id", json_object_get(record, "id"), "changed",
			 !entry_same(&root, r->after));
}

void bases_describe(struct worker *w, const struct range *r, json_t *changes)
{
	js_set_text(changes, "since", since_word(r->since));
	js_set_bool(changes, "pinned", w->since == SINCE_CHECKPOINT);
	json_object_set_new(changes, "base_version",
			    json_sprintf("%.16s", oid_show(&r->before.oid).text));
	json_object_set_new(changes, "recent", describe_recent(w, r));
	json_object_set(changes, "to", json_object_get(r->to, "id"));
	if (bases_is_git(r)) {
		json_object_set_new(
			changes, "base",
			json_pack("{ss so}", "kind", "git", "label", js_text(r->label)));
	} else {
		json_object_set(changes, "from", json_object_get(r->from, "id"));
		json_object_set_new(changes, "base",
				    json_pack("{sO* sO* sO* sO*}", "id",
					      json_object_get(r->from, "id"), "time",
					      json_object_get(r->from, "time"), "label",
					      json_object_get(r->from, "label"), "kind",
					      json_object_get(r->from, "kind")));
	}
	if (!r->to)
		reviewed_describe(w, bases_start(w), r->since == SINCE_UNREVIEWED, changes);
}

json_t *job_base(struct worker *w, const struct job *job, struct err *e)
{
	struct job wanted = *job;
	struct range r;

	if (!job->since && job->from < 0 && job->to >= 0)
		wanted.from = 0;
	else if (!job->since && job->from < 0)
		wanted.since = SINCE_UNREVIEWED;
	if (bases_choose(w, &wanted, &r, e) < 0)
		return NULL;
	w->since = r.since;
	w->from = wanted.from;
	w->to = wanted.to;
	return worker_refresh(w, e) < 0 ? NULL : json_object();
}

json_t *job_reviewed(struct worker *w, const struct job *job, struct err *e)
{
	if (reviewed_mark(w, bases_start(w), job, e) < 0)
		return NULL;
	return w->setup->watch && worker_refresh(w, e) < 0 ? NULL : json_object();
}
