#include "session/worker/upkeep_job.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/past/prune.h"
#include "session/worker/review_marks.h"
#include "session/worker/store/repack.h"
#include "session/worker/store/retention.h"
#include "session/worker/store/sealing.h"
#include "session/worker/store/upgrade.h"

static void store_drop(struct store **s)
{
	store_close(*s);
}

static int forget(struct store *store, const char *key, struct err *e)
{
	AUTO_FREE char *real_key = xasprintf("%s" HISTORY_REAL, key);
	AUTO_FREE char *lower_key = xasprintf("%s" HISTORY_LOWER, key);
	struct history lower = { .store = store, .key = lower_key };
	struct history own = { .store = store, .key = key };
	struct history real = { .store = store, .key = real_key };

	if (store_begin(store, e) < 0 || history_remove_all(&own, e) < 0 ||
	    history_remove_all(&real, e) < 0 || history_remove_all(&lower, e) < 0)
		return -1;
	AUTO_FREE char *marks = review_marks_file(key);

	unlinkat(store->dir, marks, 0);
	/* On a full disk the session still goes, and `gc` frees the space later. */
	repack_prune(store, &(struct err){ 0 });
	return 0;
}

static uint64_t prune_session(struct store *store, const struct upkeep_log *log)
{
	AUTO_FD int dir = open(log->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_HISTORY struct history history = { .store = store, .key = log->history };

	if (dir < 0 || history_load(&history, &(struct err){ 0 }) < 0)
		return 0;
	return history_last(&history) || !log->running ? prune_log(dir, &history) : 0;
}

int upkeep_job_run(const struct upkeep *u, struct upkeep_result *out, struct err *e)
{
	AUTO_SECRET struct secret *key = NULL;
	struct sealing_config sealing = { 0 };
	__attribute__((cleanup(store_drop))) struct store *store = store_open(u->store, e);
	size_t removed = 0;

	if (!store || *u->forget)
		return store ? forget(store, u->forget, e) : -1;
	sealing.key = key = secret_read(u->local_key.fd, "the local key", SEALING_KEY_MAX, e);
	if (!key || sealing_open(store, &sealing, e) < 0 || upgrade_store(store, e) < 0 ||
	    store_begin(store, e) < 0)
		return -1;
	int64_t before = (int64_t)store_size(store);

	if (retention_apply(store, u->keep_ms, u->max_store, &removed, e) < 0 ||
	    repack_small(store, e) < 0)
		return -1;
	out->removed = (int64_t)removed;
	out->size = (int64_t)store_size(store);
	out->freed = before - out->size;
	for (size_t i = 0; i < u->log_count; i++)
		out->freed += (int64_t)prune_session(store, &u->logs[i]);
	return 0;
}
