/* The engine's use of the change log: checkpoints of a tree that the agent is still changing. */
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "secrets/local_key.h"
#include "session/worker/jobs/engine.h"
#include "session/worker/past/past_tree.h"
#include "session/worker/past/prune.h"
#include "session/worker/review/uncovered.h"
#include "session/worker/store/sealing.h"

enum {
	SCANS_MAX = 100,
	TICK_NS = 10000000, /* A file's time can be ahead of the coarse clock by this much. */
};

static bool is_secret(void *arg, const struct file_ref *file)
{
	const struct engine *g = arg;
	AUTO_FD int fd =
		file->path ? file_open_beneath(g->file_index.dir, file->path, O_RDONLY, 0) : -1;
	struct sealing_file known = { .path = file->path, .fd = fd, .inode = file->st.st_ino };

	return sealing_applies(g->store, &known, (uint64_t)file->st.st_size);
}

int engine_open_log(struct engine *g, struct err *e)
{
	if (!js_bool(g->config, "logged"))
		return 0;
	g->key = local_key_import(json_object_get(json_object_get(g->config, "sealing"), "key"), e);
	if (!g->key)
		return -1;
	g->log_dir = openat(g->session, LOG_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	g->writer = (struct log_writer){
		.dir = g->log_dir, .key = g->key, .is_secret = is_secret, .arg = g
	};
	return g->log_dir < 0 ? err_set(e, errno, "open the change log") : 0;
}

bool engine_knows_authors(const struct engine *g, const json_t *since)
{
	json_t *record;
	size_t i;

	/* A session can be resumed without its guard. What was applied is no moment at all. */
	json_array_foreach (g->history.records, i, record)
		if (js_int(record, "id", 0) >= js_int(since, "id", 0) &&
		    !json_object_get(record, "epoch") && !js_is(record, "kind", "applied"))
			return false;
	return g->log_dir >= 0 && json_object_get(since, "epoch");
}

struct changelog engine_log_since(const struct engine *g, const json_t *checkpoint)
{
	return (struct changelog){ .dir = g->log_dir,
				   .key = g->key,
				   .after = js_int(checkpoint, "epoch", 0) };
}

struct authors engine_authors(const struct engine *g, const json_t *from, const json_t *to)
{
	struct authors authors = { .view = &g->view,
				   .log = engine_log_since(g, from),
				   .clock = js_int(from, "clock", 0) + TICK_NS };

	authors.log.until = js_int(to, "epoch", 0);
	return authors;
}

json_t *engine_left_out_since(const struct engine *g, const json_t *checkpoint, struct err *e)
{
	/* What is left out is never applied, so all of it counts. */
	const json_t *since = js_is(checkpoint, "kind", "applied")
				      ? json_array_get(g->history.records, 0)
				      : checkpoint;
	AUTO_CHANGELOG struct changelog log = engine_log_since(g, since);

	if (!engine_knows_authors(g, since))
		return uncovered_changed(&g->view, checkpoint, e);
	return changelog_load(&log, e) < 0 ? NULL : uncovered_logged(&g->view, checkpoint, &log, e);
}

int engine_set_epoch(struct engine *g, json_t *record, struct err *e)
{
	if (g->log_dir < 0 || json_object_get(record, "epoch"))
		return 0;
	int64_t epoch = log_take_number(g->log_dir, js_int(history_last(&g->history), "epoch", 0));

	if (epoch < 0)
		return err_set(e, errno, "write the change log");
	js_set_int(record, "epoch", epoch);
	return 0;
}

/*
 * A change is logged before it is made, so the log has all that a scan can have seen. Only a rename
 * must be known to be wholly in the scan; later scans read only what has changed, and are short.
 */
static int gather_between_renames(struct engine *g, struct changelog *log, struct err *e)
{
	if (changelog_load(log, e) < 0)
		return -1;
	for (int scan = 0; scan < SCANS_MAX; scan++) {
		size_t renames = log->renames, unfinished = log->unfinished_renames;

		if (engine_gather(g, e) < 0 || changelog_load(log, e) < 0)
			return -1;
		if (renames == log->renames && unfinished == log->unfinished_renames)
			return 0;
	}
	engine_notice(g, "directories kept being renamed while a checkpoint was read, so it may "
			 "have one under its later name");
	return 0;
}

int engine_checkpoint(struct engine *g, json_t *record, struct err *e)
{
	if (g->log_dir < 0)
		return engine_gather(g, e) < 0 ? -1 : engine_commit(g, record, false, e);
	if (engine_set_epoch(g, record, e) < 0)
		return -1;
	AUTO_CHANGELOG struct changelog log = engine_log_since(g, record);
	int64_t began = stamp_now();

	if (gather_between_renames(g, &log, e) < 0)
		return -1;
	if (!log.count)
		return engine_commit(g, record, false, e);
	AUTO_PAST struct past past = {
		.log = &log, .store = g->store, .root = g->file_index.dir, .aim = PAST_OF_A_SCAN
	};
	struct entry root;

	g->gathering_since = MIN(began, changelog_entry(log.entries[0]).time);
	past_make(&past);
	if (past_store_tree(&past, &g->file_index, &root, e) < 0 ||
	    store_commit(g->store, false, e) < 0)
		return -1;
	return engine_commit_tree(g, &root, record, false, e);
}

int engine_ensure_first(struct engine *g, struct err *e)
{
	if (g->log_dir < 0 || faccessat(g->log_dir, PRUNE_FIRST_PENDING, F_OK, 0) < 0)
		return 0;
	AUTO_JSON json_t *record =
		json_pack("{ss ss si}", "kind", "start", "label", "start of session", "epoch", 0);

	if (g->staged)
		js_set_bool(record, "staged", true);
	if (!g->history.next && engine_checkpoint(g, record, e) < 0)
		return -1;
	unlinkat(g->log_dir, PRUNE_FIRST_PENDING, 0);
	return 0;
}
