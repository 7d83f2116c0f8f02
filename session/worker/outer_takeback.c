#include "session/worker/outer_takeback.h"

#include <fcntl.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/guard/record/outer_log.h"
#include "session/worker/git/dotgit.h"
#include "session/worker/restore/branches.h"
#include "session/worker/restore/report.h"
#include "session/worker/restore/takeback.h"

void outer_takeback_free(struct outer_takeback *t)
{
	if (!t->open)
		return;
	plan_free(&t->plan);
	past_free(&t->past);
	changelog_free(&t->log);
	log_writer_free(&t->writer);
	fd_drop(&t->log.dir);
	fd_drop(&t->index.dir);
	free(t->index.top);
}

static bool is_config(UNUSED void *arg, const struct file_ref *file)
{
	return file->path && text_starts(paths_last(file->path), "config");
}

int outer_takeback_plan(struct outer_takeback *t, struct worker *w, const json_t *target,
			const json_t *options, const char *temporary, struct err *e)
{
	const char *common = w->setup->outer.common_dir;

	if (w->staged || !common || !*common || js_bool(options, "keep_git") ||
	    json_object_get(options, "paths"))
		return 0;
	AUTO_FD int root = open(common, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	AUTO_FD int dir = outer_log_open(w->log_dir, root);
	int64_t epoch = dir < 0 ? -1 : outer_log_epoch(dir, js_int(target, "epoch", 0));

	if (epoch < 0)
		return 0;
	t->open = true;
	t->index = (struct file_index){ .dir = fd_take(&root), .top = node_new(NULL, "", 0) };
	t->view = (struct tree_view){ .store = w->store, .file_index = &t->index };
	t->log = (struct changelog){
		.dir = fd_take(&dir), .key = w->key, .after = epoch, .of_git = true
	};
	t->writer = (struct log_writer){ .root = t->index.dir,
					 .dir = t->log.dir,
					 .key = w->key,
					 .is_secret = is_config,
					 .of_git = true };
	t->past = (struct past){ .log = &t->log, .root = t->index.dir };
	t->plan = (struct plan){ .view = &t->view, .log = &t->writer, .temporary = temporary };
	if (changelog_load(&t->log, e) < 0)
		return -1;
	past_make(&t->past);
	return takeback_plan(&t->plan, &t->past, e);
}

static bool holds_refs(const char *path)
{
	const char *name = paths_last(path);

	return text_starts(path, DOTGIT_HEADS) || strstr(path, "reftable/") ||
	       !strcmp(name, "HEAD") || !strcmp(name, "packed-refs");
}

/* Has `git` read the files that hold refs as the plan will leave them. */
static void foresee(const struct plan *p, struct dotgit *git)
{
	for (const struct step *step = p->steps; step < p->steps + p->count; step++) {
		const struct past_node *node = step->past;
		AUTO_BUF struct buf bytes = { 0 };

		if (!holds_refs(step->path))
			continue;
		if (step->kind == STEP_REMOVE)
			dotgit_assume(git, step->path, NULL);
		else if (step->kind == STEP_WRITE &&
			 rewind_read(&node->past->rewinder, &node->rewind, &bytes,
				     &(struct err){ 0 }) == 0)
			dotgit_assume(git, step->path, &bytes);
	}
}

/* Sets *head, to be freed. */
static json_t *read_branches(struct dotgit *git, char **head)
{
	AUTO_JSON json_t *refs = dotgit_refs(git, &(struct err){ 0 });
	json_t *branches = json_object(), *id;
	const char *name;

	json_object_foreach (refs, name, id)
		if (text_starts(name, DOTGIT_HEADS))
			json_object_set(branches, name + strlen(DOTGIT_HEADS), id);
	*head = xstrdup(js_str(refs, "HEAD", ""));
	return branches;
}

static void note_moves(struct outer_takeback *t, const struct real_repository *outer)
{
	size_t common = strlen(outer->common_dir);
	bool linked = paths_within(outer->git_dir, outer->common_dir) && outer->git_dir[common];
	AUTO_FREE char *own = linked ? xasprintf("%s/", outer->git_dir + common + 1) : xstrdup("");
	AUTO_DOTGIT struct dotgit present = { .fd = dir_open_beneath(t->index.dir, ""),
					      .own = own };
	AUTO_DOTGIT struct dotgit past = { .fd = dir_open_beneath(t->index.dir, ""), .own = own };
	AUTO_FREE char *head = NULL, *old_head = NULL;

	foresee(&t->plan, &past);
	AUTO_JSON json_t *now = read_branches(&present, &head);
	AUTO_JSON json_t *then = read_branches(&past, &old_head);

	if (*head && *old_head)
		branches_note_moves(&t->plan.notes, "", (struct branches_state){ now, head },
				    (struct branches_state){ then, old_head });
}

void outer_takeback_report(struct outer_takeback *t, const struct worker *w, json_t *report)
{
	if (!t->open)
		return;
	if (!plan_changes_nothing(&t->plan))
		note_moves(t, &w->setup->outer);
	report_outer(report, w->setup->outer.common_dir, &t->plan, &t->past.conflicts);
}
