#include "session/worker/review/fold.h"

#include <fnmatch.h>

#include "base/paths.h"
#include "session/guard/record/log.h"
#include "session/worker/review/dependencies.h"

#define GENERATED_NAMES                                                                            \
	"@(*.min.@(js|css)|*.@(js|css).map|*.pb.@(go|cc|h)|*_pb2?(_grpc).py|zz_generated*.go)"

const char *fold_word(enum fold fold)
{
	static const char *const words[FOLDS] = { NULL, "ignored", "generated", "upstream" };

	return words[fold];
}

void fold_open(struct folding *f, const struct tree_view *v, struct entry first,
	       const struct entry *now, struct dict *indexes, const char *excludes)
{
	*f = (struct folding){ .first = first };
	f->start = (struct git_rules){
		.view = v, .top = &f->first, .indexes = indexes, .excludes = excludes
	};
	f->now = f->start;
	f->now.top = now;
}

void fold_require_commit(struct folding *f, struct odb *odb, struct entry tree)
{
	f->commit = tree;
	f->committed = (struct git_rules){
		.view = f->start.view, .odb = odb, .top = &f->commit, .excludes = f->start.excludes
	};
}

static bool needs_commit(struct folding *f, const char *path)
{
	return f->committed.top && !git_rules_in_submodule(&f->committed, path);
}

void fold_close(struct folding *f)
{
	git_rules_free(&f->start);
	git_rules_free(&f->now);
	git_rules_free(&f->committed);
}

bool fold_is_ignored(struct folding *f, const char *path)
{
	if (!git_rules_ignored(&f->start, path) || !git_rules_ignored(&f->now, path) ||
	    log_in_git(path) || (needs_commit(f, path) && !git_rules_ignored(&f->committed, path)))
		return false;

	enum pattern_answer was = git_rules_tracked(&f->start, path);
	enum pattern_answer is = git_rules_tracked(&f->now, path);

	/* Without an index to say, whatever was there at the start may be tracked. */
	if (was == PATTERN_SILENT)
		return is != PATTERN_YES && !git_rules_exists(&f->start, path);
	return was == PATTERN_NO && is == PATTERN_NO;
}

bool fold_is_generated(struct folding *f, const char *path)
{
	enum pattern_answer was = git_rules_generated(&f->start, path);

	if (was == PATTERN_NO || log_in_git(path))
		return false;
	if (was == PATTERN_YES)
		return git_rules_generated(&f->now, path) == PATTERN_YES &&
		       (!needs_commit(f, path) ||
			git_rules_generated(&f->committed, path) == PATTERN_YES);
	/* The agent chooses the names of new files. A lock file has a check of its own. */
	return dependencies_manifest_of(path) ||
	       (fnmatch(GENERATED_NAMES, paths_last(path), FNM_EXTMATCH) == 0 &&
		git_rules_exists(&f->start, path));
}
