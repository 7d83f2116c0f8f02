#include "session/worker/transaction.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/worker/restore/apply.h"
#include "session/worker/restore/reversible.h"
#include "session/worker/rollback_jobs.h"

#define BEGUN "apply.json"
#define DONE "applied.json"

enum { INTENT_VERSION = 1 };

static void pass_on_notices(void *arg, enum worker_event_kind kind, const char *text)
{
	struct worker *w = arg;

	if (kind == WORKER_NOTICE)
		w->emit(w->arg, kind, text);
}

/* What follows `dir` in `path`, with a slash at its end; or "". */
static char *steps_down(const char *dir, const char *path)
{
	return *dir && paths_within(path, dir) && path[strlen(dir)]
		       ? xasprintf("%s/", path + strlen(dir) + 1)
		       : xstrdup("");
}

static int open_directory(const char *path)
{
	return path && *path ? open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
}

static void open_repositories(struct transaction *t)
{
	const struct real_repository *outer = &t->setup.outer;
	struct transfer *c = &t->transfer;

	t->own = steps_down(outer->common_dir, outer->git_dir);
	t->prefix = steps_down(outer->top, t->setup.root);
	*c = (struct transfer){ .view = &t->real.view,
				.session = t->setup.name,
				.prefix = t->prefix };
	c->sealing = t->worker->sealing;
	c->common = *outer->common_dir ? xstrdup(outer->common_dir)
				       : xasprintf("%s/.git", t->setup.root);
	c->user = (struct dotgit){ .fd = open_directory(c->common), .own = t->own };
	c->agent = (struct dotgit){ .fd = open_directory(t->setup.repository), .own = t->own };
}

void transaction_open(struct transaction *t, struct worker *w)
{
	*t = (struct transaction){ .worker = w, .setup = *w->setup };
	t->setup.root = w->staged ? w->setup->real : w->setup->root;
	t->setup.real = "";
	t->setup.history = xasprintf("%s" HISTORY_REAL, w->history.key);
	t->setup.watch = false;
	worker_init(&t->real, &t->setup, w->store);
	t->real.emit = pass_on_notices;
	t->real.arg = w;
	t->plan = (struct plan){ .view = &t->real.view, .workspace = t->setup.root };
	open_repositories(t);
}

void transaction_close(struct transaction *t)
{
	transfer_free(&t->transfer);
	plan_free(&t->plan);
	worker_free(&t->real);
	json_decref(t->ledger);
	json_decref(t->record);
	free((char *)t->setup.history);
	free(t->own);
	free(t->prefix);
}

int transaction_begin(struct transaction *t, struct err *e)
{
	struct worker *w = t->worker;

	if (store_begin(w->store, e) < 0 || transaction_recover(w, e) < 0)
		return -1;
	worker_recover(&t->real);
	if (worker_open_file_index(w, e) < 0 || worker_gather(&t->real, e) < 0 ||
	    file_index_capture(&w->file_index, w->store, e) < 0 || history_load(&w->history, e) < 0)
		return -1;
	t->before = t->real.file_index.top->entry;
	t->staged = w->file_index.top->entry;
	t->before.live = t->staged.live = false; /* Both are read from the store. */
	t->after = t->before;
	return store_commit(w->store, false, e);
}

int transaction_plan(struct transaction *t, struct err *e)
{
	t->plan.target = t->after;
	return store_commit(t->real.store, false, e) < 0 ? -1 : plan_make(&t->plan, e);
}

static int remove_records(struct store *s, const char *key, const char *temporary, struct err *e)
{
	AUTO_HISTORY struct history h = { .store = s, .key = key };

	if (history_load(&h, e) < 0)
		return -1;
	for (size_t i = json_array_size(h.records); i--;) {
		const json_t *record = json_array_get(h.records, i);

		if (js_is(record, "temporary", temporary) &&
		    history_remove(&h, js_int(record, "id", 0), e) < 0)
			return -1;
	}
	return 0;
}

/* From the store, and only those files that are still as the change left them. */
static int restore_files(struct transaction *t, const struct entry *before,
			 const struct entry *after, const char *temporary, struct err *e)
{
	AUTO_PLAN struct plan p = { .view = &t->real.view,
				    .workspace = t->setup.root,
				    .target = *before,
				    .from = after,
				    .temporary = temporary };
	size_t failed = 0;

	node_mark(t->real.file_index.top, NODE_SWEEP);
	if (worker_update(&t->real, e) < 0 || plan_make(&p, e) < 0 ||
	    apply_plan(&p, &failed, e) < 0)
		return -1;
	return failed ? err_set(e, 0, "%s", p.notes.items[p.notes.count - 1]) : 0;
}

enum progress { COUNTS, REVERTED, UNKNOWN };

/* Ends a change, in whatever state it was left. It needs room only for UNKNOWN. */
static int settle(struct transaction *t, const json_t *intent, enum progress state, struct err *e)
{
	struct entry before = history_root(json_object_get(intent, "before"));
	struct entry after = history_root(json_object_get(intent, "after"));
	const char *temporary = js_str(intent, "temporary", ""),
		   *key = js_str(intent, "history", "");
	const json_t *edits = json_object_get(intent, "git");
	AUTO_FREE char *ledger = xasprintf("%s" HISTORY_REAL, key);
	struct store *s = t->real.store;
	int git = t->transfer.user.fd;
	bool back = state != COUNTS;

	if (strlen(temporary) <= strlen(LOG_TEMPORARY))
		return err_set(e, 0, "its record is damaged");
	/* A plain session's worker may only read a repository outside the workspace. */
	if (json_array_size(edits) &&
	    (git < 0 || (!t->worker->staged && *t->setup.outer.common_dir)))
		return err_set(e, 0, "give any command for session %s",
			       js_str(intent, "session", ""));
	if ((back && json_array_size(edits) && locked_revert(git, edits, temporary, e) < 0) ||
	    worker_open_file_index(&t->real, e) < 0 ||
	    reversible_sweep(&t->real.view, back ? &after : &before, back ? &before : &after,
			     temporary, e) < 0 ||
	    (state == UNKNOWN && restore_files(t, &before, &after, temporary, e) < 0) ||
	    (json_array_size(edits) && locked_release(git, edits, temporary, e) < 0) ||
	    (back && (remove_records(s, key, temporary, e) < 0 ||
		      remove_records(s, ledger, temporary, e) < 0)))
		return -1;
	return unlinkat(s->dir, back ? BEGUN : DONE, 0) < 0
		       ? err_set(e, errno, "write to the store")
		       : 0;
}

static int recover(struct worker *w, const char *name, enum progress state, struct err *e)
{
	if (faccessat(w->store->dir, name, F_OK, 0) < 0)
		return 0;
	if (store_begin(w->store, e) < 0)
		return -1;
	AUTO_JSON json_t *intent = js_load(w->store->dir, name, INTENT_VERSION, e);
	AUTO_TRANSACTION struct transaction t;

	transaction_open(&t, w);
	if (!intent && e->code == ENOENT)
		return 0; /* It was another session's, and still going on. */
	if (!intent || settle(&t, intent, state, e) < 0 || history_load(&w->history, e) < 0)
		return err_wrap(e,
				"an apply or its undo was cut short, and cannot be cleared up yet");
	if (state != COUNTS)
		worker_notice(
			w, "an apply or an undo of %s was cut short, and has been taken back whole",
			js_str(intent, "session", ""));
	return 0;
}

int transaction_recover(struct worker *w, struct err *e)
{
	return recover(w, BEGUN, UNKNOWN, e) < 0 ? -1 : recover(w, DONE, COUNTS, e);
}

int transaction_exclude(struct worker *w, struct err *e)
{
	if (store_begin(w->store, e) < 0)
		return -1;
	AUTO_JSON json_t *intent =
		js_load(w->store->dir, BEGUN, INTENT_VERSION, &(struct err){ 0 });

	if (!intent)
		return 0;
	return err_set(e, 0, "an apply was cut short; `bellglass checkpoints %s` takes it back",
		       js_str(intent, "session", ""));
}

static json_t *name_tree(const struct entry *tree)
{
	return json_pack("{ss si}", "tree", oid_show(&tree->oid).text, "mode", tree->mode);
}

/* `staged` keeps a ledger for as long as its session. */
static int save_trees(struct transaction *t, const char *temporary, struct err *e)
{
	AUTO_JSON json_t *first =
		json_pack("{ss ss sb ss}", "kind", "manual", "label", "before an apply", "staged",
			  true, "temporary", temporary);

	json_object_update_new(t->ledger,
			       json_pack("{ss ss ss so sO*}", "label", "after an apply", "session",
					 t->setup.name, "temporary", temporary, "before",
					 name_tree(&t->before), "move", t->transfer.move));
	if (worker_commit(&t->real, first, e) < 0)
		return -1;
	return history_add(&t->real.history, &t->after, t->ledger, true, e);
}

static int prepare_git(const struct transfer *c, const char *temporary, struct err *e)
{
	AUTO_FD int folder = locked_begin(&c->edits, temporary, e);

	if (folder < 0 || locked_prepare(&c->edits, temporary, e) < 0)
		return -1;
	return quarantine_write(&c->quarantine, c->user.fd, folder, e);
}

/* All that needs room comes first. */
static int carry_out(struct transaction *t, struct reversible *swap, struct err *e)
{
	const struct transfer *c = &t->transfer;
	struct store *s = t->real.store;
	bool git = c->edits.files.count > 0;

	js_set_text(t->record, "temporary", swap->temporary);
	json_object_set(t->record, "ledger", json_object_get(t->ledger, "id"));
	if (reversible_prepare(swap, e) < 0 ||
	    history_add(&t->worker->history, &t->tree, t->record, true, e) < 0 ||
	    (git && prepare_git(c, swap->temporary, e) < 0) || reversible_commit(swap, e) < 0 ||
	    (git && locked_commit(&c->edits, swap->temporary, e) < 0))
		return -1;
	if (renameat(s->dir, BEGUN, s->dir, DONE) < 0)
		return err_set(e, errno, "write to the store");
	AUTO_FD int dir = dir_open_beneath(s->dir, "");

	fsync(dir);
	return 0;
}

static int take_back(struct transaction *t, const json_t *intent, struct reversible *swap,
		     struct err *e)
{
	struct err why = { 0 };
	int result = settle(t, intent, reversible_revert(swap) ? REVERTED : UNKNOWN, &why);

	history_load(&t->worker->history, &(struct err){ 0 });
	if (result == 0)
		return err_wrap(e, "nothing was changed");
	return err_hint(e, "nothing is lost, and the next command takes back the rest (%.300s)",
			why.text);
}

int transaction_commit(struct transaction *t, struct err *e)
{
	char temporary[32];
	AUTO_BUF struct buf text = { 0 };

	rollback_name_temporary(temporary);
	AUTO_REVERSIBLE struct reversible swap = { .plan = &t->plan, .temporary = temporary };
	AUTO_JSON json_t *intent =
		json_pack("{si ss ss ss so so so}", "version", INTENT_VERSION, "session",
			  t->setup.name, "history", t->worker->history.key, "temporary", temporary,
			  "before", name_tree(&t->before), "after", name_tree(&t->after), "git",
			  locked_describe(&t->transfer.edits));

	js_line(&text, intent);
	if (save_trees(t, temporary, e) < 0 ||
	    store_write_file(t->real.store, BEGUN, text.data, text.len, true, e) < 0) {
		unlinkat(t->real.store->dir, BEGUN, 0);
		return err_wrap(e, "nothing was changed");
	}
	if (carry_out(t, &swap, e) < 0)
		return take_back(t, intent, &swap, e);
	if (settle(t, intent, COUNTS, e) < 0)
		worker_notice(t->worker, "temporary files are left until the next command: %s",
			      e->text);
	t->worker->untidy = true;
	worker_announce(t->worker);
	return 0;
}
