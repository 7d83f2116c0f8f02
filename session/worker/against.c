#include "session/worker/against.h"

#include <string.h>

#include "base/mem.h"

static int store_present(struct worker *w, struct entry *out, struct err *e)
{
	if (worker_gather(w, e) < 0 || store_commit(w->store, false, e) < 0)
		return -1;
	*out = w->file_index.top->entry;
	out->live = false;
	return 0;
}

json_t *job_tree(struct worker *w, UNUSED const struct job *job, struct err *e)
{
	struct entry tree;

	return store_present(w, &tree, e) < 0 ? NULL
					      : json_pack("{ss}", "tree", oid_show(&tree.oid).text);
}

int against_choose(struct worker *w, const struct job *job, struct range *r, struct err *e)
{
	*r = (struct range){ .since = SINCE_CHECKPOINT, .from = bases_start(w), .against = true };
	if (job->from >= 0 || job->to >= 0 || job->since)
		return err_set(
			e, 0,
			"another session is compared with the present files, not with a base");
	if (store_present(w, &r->before, e) < 0)
		return -1;
	r->stored = r->before;
	r->after = &r->stored;
	if (strlen(job->against) != OID_DIGITS || !oid_parse(job->against, &r->stored.oid) ||
	    !store_has(w->store, &r->stored.oid))
		return err_set(e, 0, "only sessions of the same workspace can be compared");
	return 0;
}
