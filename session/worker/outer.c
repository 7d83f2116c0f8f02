#include "session/worker/outer.h"

#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/rollback_jobs.h"
#include "session/worker/transaction.h"

enum { HEAD_MAX = 512 };

static bool has_own(const struct worker *w)
{
	return w->staged && w->setup->repository && *w->setup->repository;
}

/* The user's may have moved since the copy was made. They count only where there is no copy. */
int outer_note_start(struct worker *w, struct err *e)
{
	AUTO_TRANSACTION struct transaction t;
	struct entry empty = { .name = "", .kind = ENTRY_DIR };

	transaction_open(&t, w);
	struct dotgit *git = has_own(w) ? &t.transfer.agent : &t.transfer.user;
	bool first = *t.setup.outer.common_dir && history_load(&t.real.history, e) == 0 &&
		     !t.real.history.next;
	json_t *refs = first && git->fd >= 0 ? dotgit_refs(git, &(struct err){ 0 }) : NULL;

	if (!refs)
		return 0;
	t.ledger = json_pack("{ss sb so}", "kind", "start", "staged", true, "refs", refs);
	if (store_begin(w->store, e) < 0 ||
	    store_put_tree(w->store, (struct listing){ 0 }, &empty.oid, e) < 0)
		return -1;
	return history_add(&t.real.history, &empty, t.ledger, true, e);
}

/* HEAD and the branch that it names. */
static json_t *head_among(const json_t *refs)
{
	const char *head = js_str(refs, "HEAD", NULL), *current = dotgit_current(refs);
	const char *id = js_str(refs, current, "");

	return head && strlen(head) + strlen(id) <= HEAD_MAX
		       ? json_pack("{ss ss}", "HEAD", head, current, id)
		       : NULL;
}

static json_t *read_head(struct worker *w)
{
	if (!w->setup->outer.common_dir || !*w->setup->outer.common_dir)
		return NULL;
	AUTO_TRANSACTION struct transaction t;

	transaction_open(&t, w);
	struct dotgit *git = w->staged ? &t.transfer.agent : &t.transfer.user;
	AUTO_JSON json_t *refs = git->fd < 0 ? NULL : dotgit_refs(git, &(struct err){ 0 });

	return head_among(refs);
}

void outer_note_head(struct worker *w, json_t *record)
{
	json_object_set_new(record, "head", read_head(w));
}

/* Checkpoint 0 may have been finished after the agent began, so the ledger knows better. */
json_t *outer_refs_at(const struct history *h, const json_t *record)
{
	AUTO_FREE char *key = xasprintf("%s" HISTORY_REAL, h->key);
	AUTO_HISTORY struct history ledger = { .store = h->store, .key = key };

	if (!js_is(record, "kind", "applied") &&
	    (js_int(record, "id", 0) > 0 || !js_bool(record, "staged")))
		return json_incref(json_object_get(record, "head"));
	if (!json_object_get(record, "refs") && history_load(&ledger, &(struct err){ 0 }) == 0)
		record = json_array_get(ledger.records, 0);
	return json_incref(json_object_get(record, "refs"));
}

char *outer_describe_reset(struct worker *w, const json_t *refs)
{
	AUTO_JSON json_t *then = head_among(refs), *now = then && has_own(w) ? read_head(w) : NULL;

	if (!now || json_equal(then, now))
		return NULL;
	return xasprintf("HEAD moves from %s at %.10s to %s at %.10s; no commit is removed",
			 transfer_short(dotgit_current(now)), js_str(now, dotgit_current(now), ""),
			 transfer_short(dotgit_current(then)),
			 js_str(then, dotgit_current(then), ""));
}

static int write_edits(const struct locked *edits, struct err *e)
{
	AUTO_JSON json_t *described = locked_describe(edits);
	struct err ignored = { 0 };
	char temporary[32];

	rollback_name_temporary(temporary);
	AUTO_FD int folder = locked_begin(edits, temporary, e);
	bool done = folder >= 0 && locked_prepare(edits, temporary, e) == 0 &&
		    locked_commit(edits, temporary, e) == 0;

	if (!done)
		locked_revert(edits->git->fd, described, temporary, &ignored);
	locked_release(edits->git->fd, described, temporary, &ignored);
	return done ? 0 : -1;
}

int outer_reset(struct worker *w, const json_t *refs, struct err *e)
{
	AUTO_TRANSACTION struct transaction t;
	struct transfer *c = &t.transfer;

	transaction_open(&t, w);
	/* What is moved is the agent's repository, so that takes the place of the user's. */
	dotgit_free(&c->user);
	c->user = (struct dotgit){ .fd = fd_take(&c->agent.fd), .own = t.own };
	free(c->common);
	c->common = xstrdup(w->setup->repository);
	c->who = (struct identity){ "bellglass", "bellglass@localhost" };
	if (store_begin(w->store, e) < 0 || transfer_reset(c, refs, e) < 0)
		return -1;
	return write_edits(&c->edits, e);
}
