#include "session/worker/git_jobs.h"

#include <stdio.h>

#include "base/mem.h"
#include "session/worker/git/commits.h"
#include "session/worker/review/fold.h"

void git_jobs_open(struct worker *w)
{
	struct worker_git *g = w->git = xcalloc(1, sizeof *g);
	const char *copy = w->setup->repository;

	repo_open(&g->repository, &w->setup->git, w->setup->root,
		  copy && *copy ? copy : w->setup->git.common);
	if (w->setup->watch && g->repository.outside)
		watches_open(&g->repository.watches);
	commit_base_open(&g->base, &g->repository);
}

void git_jobs_close(struct worker *w)
{
	commit_base_clear(&w->git->base);
	upstream_files_free(&w->git->upstream);
	repo_close(&w->git->repository);
	free(mem_take(&w->git));
}

void git_jobs_refresh(struct worker *w, bool surely)
{
	struct worker_git *g = w->git;
	struct repo *r = &g->repository;
	AUTO_ANCESTRY struct ancestry walk = { 0 };

	if (!repo_is_stale(r, &w->file_index) && !surely)
		return;
	if (!repo_look(r) && g->told)
		return;
	if (!r->start && r->place->record) {
		repo_record(r);
		worker_emit_json(w, WORKER_GIT_START, r->start);
	}
	commits_walk(r, &walk);
	upstream_files_find(&g->upstream, r, &w->view, &walk);
	AUTO_JSON json_t *topic = commits_describe(r, &walk);

	worker_emit_json(w, WORKER_GIT, topic);
	g->told = true;
	g->merge_name = NULL;
}

static bool is_ignored(void *folding, const char *path)
{
	return fold_is_ignored(folding, path);
}

int git_jobs_base(struct worker *w, bool merge_base, struct entry *out, char label[GIT_LABEL_SIZE],
		  struct err *e)
{
	struct worker_git *g = w->git;
	AUTO_FOLDING struct folding folding = { 0 };
	struct commit_base_request request = {
		.view = &w->view,
		.first = history_root(json_array_get(w->history.records, 0)),
		.is_ignored = is_ignored,
		.arg = &folding,
	};

	if (repo_head(&g->repository, &request.commit, e) < 0 ||
	    (merge_base && !g->merge_name &&
	     commits_merge_base(&g->repository, &g->merge_base, &g->merge_name, e) < 0))
		return -1;
	if (merge_base) {
		request.commit = g->merge_base;
		snprintf(label, GIT_LABEL_SIZE, "merge base %.7s with %.39s",
			 oid_show(&g->merge_base).text, g->merge_name);
	} else {
		snprintf(label, GIT_LABEL_SIZE, "HEAD %.7s",
			 *g->repository.head.id ? g->repository.head.id : "(none)");
	}
	fold_open(&folding, &w->view, request.first, &w->file_index.top->entry, &w->indexes,
		  w->setup->git.excludes);
	w->view.lender = &g->base.lender;
	return commit_base_make(&g->base, &request, out, e);
}
