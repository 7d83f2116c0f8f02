/* The worker's use of the change log: checkpoints of a tree that the agent is still changing. */
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "session/guard/record/outer_log.h"
#include "session/worker/past/past_tree.h"
#include "session/worker/review/uncovered.h"
#include "session/worker/worker.h"

enum {
	SCANS_MAX = 100,
	TICK_NS = 10000000, /* A file's time can be ahead of the coarse clock by this much. */
};

static bool is_secret(void *arg, const struct file_ref *file)
{
	const struct worker *w = arg;
	AUTO_FD int fd =
		file->path ? file_open_beneath(w->file_index.dir, file->path, O_RDONLY, 0) : -1;
	struct sealing_file known = { .path = file->path, .fd = fd, .inode = file->st.st_ino };

	return sealing_applies(w->store, &known, (uint64_t)file->st.st_size);
}

int worker_open_log(struct worker *w, const struct secret *key, struct err *e)
{
	if (!w->setup->logged)
		return 0;
	w->log_dir = openat(w->session, LOG_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	w->writer = (struct log_writer){
		.dir = w->log_dir, .key = key, .is_secret = is_secret, .arg = w
	};
	return w->log_dir < 0 ? err_set(e, errno, "open the change log") : 0;
}

bool worker_knows_authors(const struct worker *w, const json_t *since)
{
	json_t *record;
	size_t i;

	/* A session can be resumed without its guard. What was applied is no moment at all. */
	json_array_foreach (w->history.records, i, record)
		if (js_int(record, "id", 0) >= js_int(since, "id", 0) &&
		    !json_object_get(record, "epoch") && !js_is(record, "kind", "applied"))
			return false;
	return w->log_dir >= 0 && json_object_get(since, "epoch");
}

struct changelog worker_log_since(const struct worker *w, const json_t *checkpoint)
{
	return (struct changelog){ .dir = w->log_dir,
				   .key = w->writer.key,
				   .history = &w->history,
				   .after = js_int(checkpoint, "epoch", 0) };
}

struct authors worker_authors(const struct worker *w, const json_t *from, const json_t *to)
{
	struct authors authors = { .view = &w->view,
				   .log = worker_log_since(w, from),
				   .clock = js_int(from, "clock", 0) + TICK_NS };

	authors.log.until = js_int(to, "epoch", 0);
	return authors;
}

json_t *worker_left_out_since(const struct worker *w, const json_t *checkpoint, struct err *e)
{
	/* What is left out is never applied, so all of it counts. */
	const json_t *since = js_is(checkpoint, "kind", "applied")
				      ? json_array_get(w->history.records, 0)
				      : checkpoint;
	AUTO_CHANGELOG struct changelog log = worker_log_since(w, since);

	if (!worker_knows_authors(w, since))
		return uncovered_changed(&w->view, checkpoint, e);
	return changelog_load(&log, e) < 0 ? NULL : uncovered_logged(&w->view, checkpoint, &log, e);
}

int worker_set_epoch(struct worker *w, json_t *record, struct err *e)
{
	if (w->log_dir < 0 || json_object_get(record, "epoch"))
		return 0;
	int64_t epoch =
		outer_log_take_epoch(w->log_dir, js_int(history_last(&w->history), "epoch", 0));

	if (epoch < 0)
		return err_set(e, errno, "write the change log");
	js_set_int(record, "epoch", epoch);
	return 0;
}

/*
 * A change is logged before it is made, so the log has all that a scan can have seen. Only a rename
 * must be known to be wholly in the scan; later scans read only what has changed, and are short.
 */
static int gather_between_renames(struct worker *w, struct changelog *log, struct err *e)
{
	if (changelog_load(log, e) < 0)
		return -1;
	for (int scan = 0; scan < SCANS_MAX; scan++) {
		size_t renames = log->renames, unfinished = log->unfinished_renames;

		if (worker_gather(w, e) < 0 || changelog_load(log, e) < 0)
			return -1;
		if (renames == log->renames && unfinished == log->unfinished_renames)
			return 0;
	}
	worker_notice(w, "directories kept being renamed while a checkpoint was read, so it may "
			 "have one under its later name");
	return 0;
}

int worker_checkpoint(struct worker *w, json_t *record, struct err *e)
{
	if (w->log_dir < 0)
		return worker_gather(w, e) < 0 ? -1 : worker_commit(w, record, e);
	if (worker_set_epoch(w, record, e) < 0)
		return -1;
	AUTO_CHANGELOG struct changelog log = worker_log_since(w, record);
	int64_t began = stamp_now();

	if (gather_between_renames(w, &log, e) < 0)
		return -1;
	if (!log.count)
		return worker_commit(w, record, e);
	AUTO_PAST struct past past = { .log = &log,
				       .root = w->file_index.dir,
				       .aim = PAST_OF_A_SCAN };
	struct entry root;

	w->gathering_since = MIN(began, changelog_entry(log.entries[0]).time);
	past_make(&past);
	if (past_store_tree(&past, &w->file_index, w->store, &root, e) < 0 ||
	    store_commit(w->store, false, e) < 0)
		return -1;
	return worker_commit_tree(w, &root, record, e);
}

int worker_ensure_first(struct worker *w, struct err *e)
{
	if (w->log_dir < 0 || faccessat(w->log_dir, LOG_FIRST_PENDING, F_OK, 0) < 0)
		return 0;
	AUTO_JSON json_t *record =
		json_pack("{ss ss si}", "kind", "start", "label", "start of session", "epoch", 0);

	if (w->staged)
		js_set_bool(record, "staged", true);
	if (!w->history.next && worker_checkpoint(w, record, e) < 0)
		return -1;
	unlinkat(w->log_dir, LOG_FIRST_PENDING, 0);
	return 0;
}
