/* The worker's jobs for --staged, where its tree is a copy. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/apply_jobs.h"
#include "session/worker/review/changes.h"
#include "session/worker/worker.h"

const json_t *worker_staged_base(const struct worker *w)
{
	for (size_t i = json_array_size(w->history.records); i--;)
		if (js_is(json_array_get(w->history.records, i), "kind", "applied"))
			return json_array_get(w->history.records, i);
	return json_array_get(w->history.records, 0);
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
			 count_left_out(w, first), "commits", first && apply_has_commits(w));
}

json_t *job_discard(struct worker *w, const struct job *job, struct err *e)
{
	struct job rollback = *job;

	rollback.id = js_int(worker_staged_base(w), "id", 0);
	rollback.everything = true;
	return job_rollback(w, &rollback, e);
}
