/* The worker's jobs that show what changed. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/units.h"
#include "session/overlay/overlay.h"
#include "session/worker/bases.h"
#include "session/worker/git_jobs.h"
#include "session/worker/review/changes.h"
#include "session/worker/review/delta.h"
#include "session/worker/review/patch.h"
#include "session/worker/review/timeline.h"
#include "session/worker/review/uncovered.h"
#include "session/worker/worker.h"

enum { LIVE_PATIENCE_MS = 30, ASKED_PATIENCE_MS = 1000, SUMMARY_FILES = 100 };

/* A range that runs backwards has no authors. */
static bool has_authors(const struct worker *w, const struct range *r)
{
	return !bases_is_git(r) && !r->against && worker_knows_authors(w, r->from) &&
	       (!r->to || js_int(r->to, "epoch", 0) >= js_int(r->from, "epoch", 0));
}

static void open_folding(struct worker *w, const struct range *r, struct folding *f)
{
	struct repo *repo = &w->git->repository;
	struct entry tree;
	git_oid head;

	fold_open(f, &w->view, history_root(json_array_get(w->history.records, 0)), r->after,
		  &w->indexes, w->setup->git.excludes);
	if (oid_parse(js_str(repo->start, "head", NULL), &head)) {
		bool found = repo_tree(repo, &head, &tree, &(struct err){ 0 }) == 0;

		/* A workspace that the commit lacks has no committed rules to go by. */
		if (!found || tree.kind == ENTRY_DIR)
			fold_require_commit(f, &repo->odb, found ? tree : (struct entry){ 0 });
	}
	/* Against a commit, the branch's own earlier work would pass for another branch's. */
	f->upstream = r->to || bases_is_git(r) ? NULL : upstream_files_source;
	f->arg = &w->git->upstream;
}

static json_t *list_changes(struct worker *w, const struct job *job, int patience_ms, struct err *e)
{
	struct range r;

	if (bases_choose(w, job, &r, e) < 0)
		return NULL;
	AUTO_AUTHORS struct authors authors = worker_authors(w, r.from, r.to);
	AUTO_FOLDING struct folding folding = { 0 };

	open_folding(w, &r, &folding);
	struct changes_request request = { .folding = &folding,
					   .before = &r.before,
					   .after = r.after,
					   .patience_ms = patience_ms,
					   .counted = &w->counted,
					   .authors = has_authors(w, &r) ? &authors : NULL };
	json_t *out = changes_list(&w->view, &request, e);

	if (!out)
		return NULL;
	bases_describe(w, &r, out);
	if (w->staged) {
		js_set_bool(out, "staged", true);
		js_set_text(out, "view", w->setup->root);
	}
	if (w->file_index.layered) {
		const char *lower = w->setup->stage.lower;

		js_set_bool(out, "shared", true);
		json_object_set_new(out, "view",
				    js_textn(lower, strlen(lower) - strlen(OVERLAY_LOWER)));
	}
	if (!r.to)
		json_object_set_new(out, "left_out", uncovered_list(&w->file_index));
	if (w->file_index.watcher.blind && w->setup->watch)
		js_set_text(out, "scanning", w->file_index.watcher.blind);
	return out;
}

int worker_refresh(struct worker *w, struct err *e)
{
	AUTO_JSON json_t *changes = list_changes(w, NULL, LIVE_PATIENCE_MS, e);

	if (!changes)
		return -1;
	if (js_str(changes, "scanning", NULL) && !js_str(w->shown, "scanning", NULL))
		worker_notice(w, "scanning the workspace for changes, because %s",
			      w->file_index.watcher.blind);
	if (!json_equal(changes, w->shown))
		worker_emit_json(w, WORKER_CHANGES, changes);
	json_decref(w->shown);
	w->shown = json_incref(changes);
	return js_bool(changes, "partial");
}

json_t *job_changes(struct worker *w, const struct job *job, struct err *e)
{
	return list_changes(w, job, ASKED_PATIENCE_MS, e);
}

static json_t *only_note(json_t *note)
{
	return json_pack("{s[] so}", "hunks", "note", note);
}

/* On the disk, because a patch can be larger than memory. */
static int open_unnamed(int dir, struct err *e)
{
	char name[32];

	snprintf(name, sizeof name, "patch.%d", getpid());
	int fd = openat(dir, name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0)
		return err_set(e, errno, "make a file for the patch");
	unlinkat(dir, name, 0);
	return fd;
}

static json_t *hunks_as_text(struct worker *w, const struct delta *d, struct err *e)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *reply = delta_text(d, &text);
	AUTO_FD int fd = open_unnamed(w->store->scratch, e);

	if (fd < 0)
		return NULL;
	if (fd_write_all(fd, text.data, text.len) < 0) {
		err_set(e, errno, "write the hunks");
		return NULL;
	}
	lseek(fd, 0, SEEK_SET);
	w->reply_fd = fd_take(&fd);
	return json_incref(reply);
}

json_t *job_hunks(struct worker *w, const struct job *job, struct err *e)
{
	const char *old_path = *job->old_path ? job->old_path : job->path;
	AUTO_DELTA struct delta d = { 0 };
	struct entry_ref before, after;
	struct range r;

	if (bases_choose(w, job, &r, e) < 0 ||
	    tree_view_find(&w->view, &r.before, old_path, &before, e) < 0 ||
	    tree_view_find(&w->view, r.after, job->path, &after, e) < 0)
		return NULL;
	const struct entry *out = after.copy.kind == ENTRY_OUT ? &after.copy : &before.copy;

	if (out->kind == ENTRY_OUT)
		return only_note(json_sprintf("not shown: left out of checkpoints (%s)",
					      out_reason_word(out->mode)));
	if (delta_load(&d, &w->view, entry_ref_get(&before), entry_ref_get(&after), e) == 0)
		return job->raw ? hunks_as_text(w, &d, e) : delta_hunks(&d);
	if (e->code != EFBIG)
		return NULL;
	return only_note(json_sprintf("not shown: larger than %s; `bellglass diff` has it",
				      units_show_size(DELTA_SHOWN_MAX).text));
}

json_t *job_diff(struct worker *w, const struct job *job, struct err *e)
{
	AUTO_JSON json_t *omitted = json_array(), *flagged = json_array();
	AUTO_FD int fd = open_unnamed(w->store->scratch, e);
	struct range r;

	if (fd < 0 || bases_choose(w, job, &r, e) < 0)
		return NULL;
	AUTO_AUTHORS struct authors authors = worker_authors(w, r.from, r.to);
	AUTO_FOLDING struct folding folding = { 0 };

	open_folding(w, &r, &folding);
	struct patching patch = { .view = &w->view,
				  .paths = &job->paths,
				  .except = &job->except,
				  .folding = job->no_ignored ? &folding : NULL,
				  .ignored_flagged = flagged,
				  .counts = job->counts,
				  .fd = fd,
				  .omitted = omitted,
				  .authors = has_authors(w, &r) ? &authors : NULL,
				  .only = job->only_agent  ? BY_AGENT
					  : job->only_user ? BY_USER
							   : BY_BOTH };

	if (patch.only != BY_BOTH && !patch.authors) {
		err_set(e, 0,
			"who made these changes is not known: that takes a guarded workspace, and "
			"a range that runs forwards from a checkpoint");
		return NULL;
	}
	if (patch_write(&patch, &r.before, r.after, e) < 0)
		return NULL;
	lseek(fd, 0, SEEK_SET);
	w->reply_fd = fd_take(&fd);
	return json_pack("{sO sO}", "left_out", omitted, "flagged", flagged);
}

json_t *job_timeline(struct worker *w, UNUSED const struct job *job, struct err *e)
{
	return json_pack("{so}", "entries", timeline_list(w->session, e));
}

/* Every flagged file, and the first of the others that are not folded. */
static json_t *summarise_files(const json_t *files)
{
	json_t *out = json_array(), *file;
	size_t i;

	json_array_foreach (files, i, file) {
		json_object_del(file, "version");
		json_object_del(file, "modified");
		if ((json_array_size(out) < SUMMARY_FILES && !js_str(file, "fold", NULL)) ||
		    js_str(file, "flag", NULL))
			json_array_append(out, file);
	}
	return out;
}

static void take_last_checkpoint(struct worker *w)
{
	AUTO_JSON json_t *record = json_pack("{ss ss}", "kind", "end", "label", "end of session");
	struct entry last = history_root(history_last(&w->history));
	struct err e = { 0 };

	if (entry_same(&last, &w->file_index.top->entry) && !w->file_index.watcher.doubt)
		return;
	if (worker_gather(w, &e) < 0 || worker_commit(w, record, &e) < 0)
		worker_notice(w, "the last checkpoint failed: %s", e.text);
	store_end(w->store);
}

json_t *job_finish(struct worker *w, UNUSED const struct job *job, struct err *e)
{
	const json_t *first = worker_staged_base(w); /* Checkpoint 0, unless some is applied. */
	struct job range = job_of(JOB_CHANGES);

	range.from = js_int(first, "id", 0);
	AUTO_JSON json_t *changes = list_changes(w, &range, ASKED_PATIENCE_MS, e);
	AUTO_JSON json_t *uncovered = changes ? worker_left_out_since(w, first, e) : NULL;
	json_t *item, *left_out = uncovered ? json_array() : NULL;
	size_t i;

	if (!left_out)
		return NULL;
	json_array_foreach (uncovered, i, item)
		json_array_append(left_out, json_object_get(item, "path"));
	take_last_checkpoint(w);
	worker_tidy(w);
	return json_pack("{sb sO* so sO so sO}", "authors", worker_knows_authors(w, first),
			 "folded", json_object_get(changes, "folded"), "files",
			 summarise_files(json_object_get(changes, "files")), "file_count",
			 json_object_get(changes, "file_count"), "left_out", left_out, "checkpoint",
			 json_object_get(history_last(&w->history), "id"));
}
