/* The worker's job that makes a staged tree, and then takes a fork's to its checkpoint. */
#include <fcntl.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/overlay/lower_manifest.h"
#include "session/worker/index/lower_seed.h"
#include "session/worker/outer.h"
#include "session/worker/restore/apply.h"
#include "session/worker/restore/branches.h"
#include "session/worker/restore/copy.h"
#include "session/worker/stage/freeze.h"
#include "session/worker/worker.h"

enum { SMALL_FILES = 1000, SMALL_BYTES = 8 << 20, BLOCK = 512, UNBLOCK_ROUNDS = 16 };

struct budget {
	int64_t files, bytes;
};

static bool fits(int top, const char *name, struct budget *left)
{
	AUTO_FD int dir = dir_open_beneath(top, name);
	AUTO_STRV struct strv names = { 0 };
	struct stat st;

	if (dir >= 0)
		dir_list(dir, &names);
	for (size_t i = 0; i < names.count; i++) {
		if (fstatat(dir, names.items[i], &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		left->bytes -= st.st_blocks * BLOCK;
		if (--left->files < 0 || left->bytes < 0 ||
		    (S_ISDIR(st.st_mode) && !fits(dir, names.items[i], left)))
			return false;
	}
	return true;
}

static int share(struct worker *w, int upper, struct err *e)
{
	const struct stage_setup *stage = &w->setup->stage;
	AUTO_FREE char *key = xasprintf("%s" HISTORY_LOWER, w->history.key);
	AUTO_FREE char *cache = xasprintf(STORE_STAT_CACHE "-%s", paths_last(w->setup->root));
	AUTO_HISTORY struct history keeper = { .store = w->store, .key = key };
	AUTO_FD int lower = open(stage->lower, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct file_index *tree = &w->file_index;

	if (lower < 0)
		return err_set(e, errno, "open %s", stage->lower);
	tree->rules.whole = true;
	tree->rules.max_size = MANIFEST_BLOB_MAX;
	if (*stage->source_lower)
		lower_seed(tree, stage->source_lower);
	tree->cache = stage->source_is_real ? cache : NULL;
	int result = freeze_tree(tree, &keeper, lower, upper, e);

	tree->cache = NULL;
	return result;
}

/* This worker does nothing else, so its file index can be the source's. */
static json_t *make_tree(struct worker *w, struct err *e)
{
	const struct stage_setup *stage = &w->setup->stage;
	AUTO_FD int upper = open(w->setup->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct file_index *source = &w->file_index;

	if (upper < 0) {
		err_set(e, errno, "open %s", w->setup->root);
		return NULL;
	}
	if (file_index_open(source, stage->source, false, e) < 0)
		return NULL;
	source->store = w->store;
	strv_add_all(&source->rules.own, w->setup->own.items);
	bool shared = *stage->lower &&
		      (stage->even_small ||
		       !fits(source->dir, "", &(struct budget){ SMALL_FILES, SMALL_BYTES }));

	if ((shared ? share(w, upper, e) : copy_tree(source, upper, e)) < 0)
		return NULL;
	return json_pack("{sb}", "shared", shared);
}

/* The session does not exist yet, so there is nothing to save first, or to finish after a crash. */
static int go_to(struct worker *w, const json_t *checkpoint, struct err *e)
{
	AUTO_PLAN struct plan p = { .view = &w->view,
				    .workspace = w->setup->root,
				    .target = history_root(checkpoint),
				    .temporary = LOG_TEMPORARY "fork" };
	size_t failed = 0;

	for (int round = 0; round == 0 || (round < UNBLOCK_ROUNDS && apply_unblock(&p)); round++)
		if (worker_gather(w, e) < 0 || plan_make(&p, e) < 0)
			return -1;
	if (branches_pin(&p, e) < 0 || apply_plan(&p, &failed, e) < 0)
		return -1;
	return failed ? err_set(e, 0, "%s", p.notes.count ? p.notes.items[0] : "a file is missing")
		      : 0;
}

/*
 * What a staged parent had not applied by then is the fork's to apply. An apply that has been
 * undone, before or since, does not count: the real tree descends from the base before it.
 */
static const json_t *base_at(const struct history *parent, int64_t id)
{
	int64_t below = INT64_MAX;

	for (size_t i = json_array_size(parent->records); i--;) {
		const json_t *record = json_array_get(parent->records, i);
		int64_t own = js_int(record, "id", 0);

		if (own >= below)
			continue;
		if (json_object_get(record, "undoes"))
			below = js_int(record, "undoes", 0);
		else if (js_is(record, "kind", "applied") &&
			 (id < 0 || own <= id || js_bool(record, "inherited")))
			return record;
	}
	return json_array_get(parent->records, 0);
}

static int inherit_base(struct worker *w, const struct history *parent, const json_t *base,
			struct err *e)
{
	struct entry root = history_root(base);
	AUTO_JSON json_t *record =
		json_pack("{ss ss sb si sI}", "kind", "applied", "label",
			  "what the fork's changes are counted from", "inherited", true, "files", 0,
			  "clock", (json_int_t)js_int(history_last(&w->history), "clock", 0));

	json_object_set_new(record, "refs", outer_refs_at(parent, base));
	json_object_set(record, "commits_left", json_object_get(base, "commits_left"));
	return history_add(&w->history, &root, record, true, e);
}

static void take_head_back(struct worker *w, const struct history *parent, const json_t *to)
{
	AUTO_JSON json_t *refs = outer_refs_at(parent, to);
	AUTO_FREE char *move = outer_describe_reset(w, refs);
	struct err e = { 0 };

	if (move && outer_reset(w, refs, &e) < 0)
		worker_notice(w, "the fork also has the commits made since then: %s", e.text);
}

static json_t *begin_fork(struct worker *w, const struct job *job, struct err *e)
{
	AUTO_HISTORY struct history parent = { .store = w->store, .key = w->setup->stage.parent };
	AUTO_JSON json_t *first =
		json_pack("{ss ss sb}", "kind", "start", "label", job->label, "staged", true);
	const json_t *from = NULL;

	if (w->log_dir >= 0)
		js_set_int(first, "epoch", 0);
	/* The lock keeps the parent's checkpoints from expiring meanwhile. */
	if (store_begin(w->store, e) < 0 || history_load(&parent, e) < 0)
		return NULL;
	if (job->id >= 0 && (!(from = history_find(&parent, job->id, e)) || go_to(w, from, e) < 0))
		return NULL;
	if (from)
		take_head_back(w, &parent, from);
	if (outer_note_start(w, e) < 0 || worker_checkpoint(w, first, e) < 0)
		return NULL;
	if (js_bool(json_array_get(parent.records, 0), "staged") &&
	    inherit_base(w, &parent, base_at(&parent, job->id), e) < 0)
		return NULL;
	return json_object();
}

json_t *job_stage(struct worker *w, const struct job *job, struct err *e)
{
	if (*w->setup->stage.source)
		return make_tree(w, e);
	if (*w->setup->stage.parent)
		return begin_fork(w, job, e);
	return outer_note_start(w, e) < 0 ? NULL : json_object();
}
