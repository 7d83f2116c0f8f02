/*
 * The worker's part in changing git's index and committing: it checks, and makes the contents and
 * the previews. The job's `git` is what git on the host has said, with the `step` to be done.
 */
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/bases.h"
#include "session/worker/git/hook_changes.h"
#include "session/worker/git/index_diff.h"
#include "session/worker/git/index_edit.h"
#include "session/worker/git_jobs.h"
#include "session/worker/review/changes.h"
#include "session/worker/store/sealing.h"

static const json_t *first_checkpoint(const struct worker *w)
{
	return json_array_get(w->history.records, 0);
}

static int check(struct worker *w, struct err *e)
{
	if (w->staged)
		return err_set(e, 0,
			       "this session works on a private copy, where your git does not run; "
			       "apply its changes, and commit them in the real tree");
	if (!worker_knows_authors(w, first_checkpoint(w)))
		return err_set(e, 0,
			       "this session has run without the guard, so the repository's config "
			       "and hooks may be the agent's; look at them, and use git yourself");
	return repo_head(&w->git->repository, &(git_oid){ 0 }, e);
}

/* Sets `hooks`, and `preview`, which names all that is in the reply so far. */
static int add_hooks(struct worker *w, const json_t *host, json_t *reply, struct err *e)
{
	const json_t *start = w->git->repository.start;
	struct entry first = history_root(first_checkpoint(w));
	struct shown shown = { .files = json_array() };
	struct hook_request request = {
		.view = &w->view,
		.first = &first,
		.began = clock_parse(js_str(start, "time", NULL)),
		.root = w->setup->root,
		.hooks = json_object_get(host, "hooks"),
		.commands = json_object_get(host, "commands"),
	};
	AUTO_BUF struct buf all = { 0 };

	json_object_set_new(reply, "hooks", shown.files);
	if (hook_changes_find(&request, &shown, e) < 0)
		return -1;
	js_line(&all, reply);
	git_oid name = object_hash(GIT_OBJECT_BLOB, all.data, all.len);

	js_set_text(reply, "preview", oid_show(&name).text);
	return 0;
}

static int find_leaks(struct worker *w, const json_t *host, struct leaks *out, struct err *e)
{
	struct entry first = history_root(first_checkpoint(w));

	return leaks_find(out, &w->view, &first, json_object_get(host, "placeholders"), e);
}

static int read_shown(struct worker *w, const struct entry *entry, struct index_version *out,
		      struct err *e)
{
	if (entry_is(entry, ENTRY_OUT))
		return err_set(e, 0, "checkpoints leave it out, so it was not shown; use git");
	out->mode = entry_is_blob(entry) ? entry_git_mode(entry) : 0;
	return tree_view_read(&w->view, entry, INDEX_FILE_MAX, &out->bytes, e);
}

static bool is_listed(struct worker *w, const char *listed, const struct entry_ref *after,
		      const struct buf *bytes)
{
	AUTO_FREE char *version =
		xasprintf("%.16s-%o", oid_show(&after->copy.oid).text, after->copy.mode);

	return strcmp(version, listed) == 0 &&
	       (!entry_is_blob(&after->copy) ||
		sealing_matches(w->store, bytes->data, bytes->len, &after->copy.oid));
}

/* Checks the bytes that were read against `version`, and leaves only one hunk's change in `to`. */
static int narrow(const struct job *job, struct index_edit *x, struct err *e)
{
	AUTO_DELTA struct delta d = { 0 };
	AUTO_BUF struct buf spliced = { 0 };

	x->whole = job->hunk < 0 || !x->from.mode || !x->to.mode;
	if (job->hunk < 0 && !*job->version)
		return 0;
	buf_add(&d.before, x->from.bytes.data, x->from.bytes.len);
	buf_add(&d.after, x->to.bytes.data, x->to.bytes.len);
	if (delta_compare(&d, 0, e) < 0)
		return -1;
	AUTO_JSON json_t *hunks = delta_hunks(&d);

	if (!js_is(hunks, "version", job->version))
		return err_set(e, 0, "it has changed since it was shown; look at it again");
	if (job->hunk >= 0 &&
	    delta_splice(&d, job->version, (size_t)job->hunk, false, &spliced, e) < 0)
		return -1;
	if (x->whole)
		return 0;
	buf_resize(&x->to.bytes, 0);
	buf_add(&x->to.bytes, buf_text(&spliced), spliced.len);
	x->to.mode = x->from.mode;
	return 0;
}

static int read_change(struct worker *w, const struct job *job, const json_t *host,
		       struct index_edit *x, struct err *e)
{
	const char *old_path = *job->old_path ? job->old_path : job->path;
	const char *listed = js_str(host, "listed", NULL);
	struct entry_ref before, after;
	struct range r;

	if (bases_choose(w, job, &r, e) < 0 || (r.to && worker_update(w, e) < 0) ||
	    tree_view_find(&w->view, &r.before, old_path, &before, e) < 0 ||
	    tree_view_find(&w->view, r.after, job->path, &after, e) < 0 ||
	    read_shown(w, entry_ref_get(&before), &x->from, e) < 0 ||
	    read_shown(w, entry_ref_get(&after), &x->to, e) < 0)
		return -1;
	if (!x->from.mode && !x->to.mode)
		return err_set(e, 0, "no such file has changed");
	if (listed && !is_listed(w, listed, &after, &x->to.bytes))
		return err_set(e, 0, "it has changed since it was shown; look at it again");
	return narrow(job, x, e);
}

static int read_git(struct worker *w, const struct job *job, const json_t *host,
		    struct index_edit *x, struct err *e)
{
	struct repo *r = &w->git->repository;
	const json_t *own = json_object_get(host, "entry");
	const json_t *entry =
		own || js_bool(host, "reset") ? own : json_object_get(host, "old_entry");
	struct entry tree, committed;
	git_oid oid;

	x->filtered = json_object_get(host, "filter");
	x->index.mode = (unsigned)js_int(entry, "mode", 0);
	if (oid_parse(js_str(entry, "id", NULL), &oid) &&
	    odb_read(&r->odb, &oid, GIT_OBJECT_BLOB, INDEX_FILE_MAX, &x->index.bytes, e) < 0)
		return -1;
	if (repo_head(r, &oid, e) < 0 || repo_tree(r, &oid, &tree, e) < 0 ||
	    odb_find(&r->odb, &tree.oid, *job->old_path ? job->old_path : job->path, &committed,
		     e) < 0)
		return -1;
	if (!entry_is_blob(&committed))
		return 0;
	x->head.mode = entry_git_mode(&committed);
	return odb_read(&r->odb, &committed.oid, GIT_OBJECT_BLOB, INDEX_FILE_MAX, &x->head.bytes,
			e);
}

static int make_contents(struct worker *w, const struct job *job, const json_t *host,
			 struct index_edit *x, struct err *e)
{
	AUTO_LEAKS struct leaks leaks = { 0 };

	if (read_change(w, job, host, x, e) < 0 || read_git(w, job, host, x, e) < 0)
		return -1;
	if (js_bool(host, "reset")) {
		struct index_version from = x->from;

		x->from = x->to;
		x->to = from;
	}
	if (index_edit_run(x, e) < 0 || find_leaks(w, host, &leaks, e) < 0 ||
	    leaks_check_placeholders(&leaks, job->path, &x->head.bytes, &x->to.bytes, e) < 0)
		return -1;
	return leaks_check_values(&leaks, job->path, &x->head.bytes, &x->to.bytes, e);
}

/* {mode, hooks, preview}, with the contents in a descriptor. */
static json_t *edit(struct worker *w, const struct job *job, const json_t *host, struct err *e)
{
	AUTO_INDEX_EDIT struct index_edit x = { 0 };
	AUTO_FD int fd = memfd_create("contents", MFD_CLOEXEC);
	AUTO_JSON json_t *reply = json_object();

	if (make_contents(w, job, host, &x, e) < 0) {
		if (!strstr(e->text, job->path))
			err_wrap(e, "%s", job->path);
		return NULL;
	}
	if (x.filtered && add_hooks(w, host, reply, e) < 0)
		return NULL;
	if (fd < 0 || fd_write_all(fd, x.to.bytes.data, x.to.bytes.len) < 0) {
		err_set(e, errno, "hand over the contents of %s", job->path);
		return NULL;
	}
	lseek(fd, 0, SEEK_SET);
	w->reply_fd = fd_take(&fd);
	js_set_int(reply, "mode", x.to.mode);
	return json_incref(reply);
}

/* No reading of hooks can tell all that they run, so this says what else there is. */
static int add_notes(struct worker *w, const json_t *host, json_t *reply, struct err *e)
{
	const json_t *hooks = json_object_get(host, "hooks");
	struct entry first = history_root(first_checkpoint(w));
	json_t *runs = json_array();

	json_object_set_new(reply, "runs", runs);
	for (size_t i = 0; i < json_array_size(hooks); i++)
		json_array_append(runs, json_object_get(json_array_get(hooks, i), "name"));
	if (!json_array_size(runs))
		return 0;
	js_set_int(reply, "changed",
		   changes_count(&w->view, &first, &w->file_index.top->entry, NULL, 0, e));
	return json_object_set_new(reply, "left_out",
				   worker_left_out_since(w, first_checkpoint(w), e));
}

static json_t *preview(struct worker *w, const json_t *host, struct err *e)
{
	static const char *const passed[] = { "head", "tree", "author", "signed" };
	AUTO_JSON json_t *reply = json_pack("{s[]}", "files");
	AUTO_LEAKS struct leaks leaks = { 0 };
	struct shown shown = { .files = json_object_get(reply, "files") };
	struct index_diff diff = { &w->git->repository.odb, &leaks, .out = &shown };
	struct odb_commit parent = { 0 };
	git_oid head, tree = { 0 };

	for (size_t i = 0; i < COUNT(passed); i++)
		json_object_set(reply, passed[i], json_object_get(host, passed[i]));
	if (js_str(host, "branch", NULL))
		json_object_set_new(reply, "branch",
				    json_string(refs_short(js_str(host, "branch", ""))));
	oid_parse(js_str(host, "tree", NULL), &tree);
	if (worker_update(w, e) < 0 || find_leaks(w, host, &leaks, e) < 0 ||
	    (oid_parse(js_str(host, "head", NULL), &head) &&
	     odb_commit(diff.odb, &head, &parent, e) < 0) ||
	    index_diff_run(&diff, &parent.tree, &tree, e) < 0 || add_hooks(w, host, reply, e) < 0 ||
	    add_notes(w, host, reply, e) < 0)
		return NULL;
	if (!json_array_size(shown.files))
		js_set_text(reply, "refusal", "git's index has no changes; add some first");
	else if (*diff.refusal.text)
		js_set_text(reply, "refusal", diff.refusal.text);
	return json_incref(reply);
}

json_t *job_git(struct worker *w, const struct job *job, struct err *e)
{
	AUTO_JSON json_t *host = json_loads(job->git, JSON_ALLOW_NUL, NULL);

	git_jobs_refresh(w, true);
	if (check(w, e) < 0)
		return NULL;
	if (js_is(host, "step", "edit"))
		return edit(w, job, host, e);
	return js_is(host, "step", "preview") ? preview(w, host, e) : json_object();
}
