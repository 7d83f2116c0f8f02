#include "session/worker/store/retention.h"

#include <sys/file.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/records/memories.h"
#include "session/worker/store/history.h"
#include "session/worker/store/repack.h"

#define STAMP "retention.json"

enum { STAMP_VERSION = 1, DAY_MS = 24 * 3600 * 1000, SHRINK_ROUNDS = 4 };

struct sweep {
	struct store *store;
	int64_t cutoff; /* What is older goes. */
	int64_t spared; /* A session whose last checkpoint is this new keeps what the user made. */
	int64_t oldest; /* Found: of what could still go. */
	int64_t newest_idle; /* Found: of the sessions that are not in use. */
	size_t removed;
};

static int64_t time_of(const json_t *record)
{
	return clock_parse(js_str(record, "time", NULL));
}

/*
 * The latest checkpoint stays, and so does the latest prompt, which the changes pane starts from.
 */
static int expire_automatic(struct sweep *w, struct history *h, struct err *e)
{
	bool prompt_seen = js_is(history_last(h), "kind", "prompt");

	for (size_t i = json_array_size(h->records) - 1; i--;) {
		const json_t *record = json_array_get(h->records, i);
		bool prompt = js_is(record, "kind", "prompt");
		bool automatic = prompt ? prompt_seen : js_is(record, "kind", "quiet");

		prompt_seen |= prompt;
		if (!automatic)
			continue;
		if (time_of(record) >= w->cutoff)
			w->oldest = MIN(w->oldest, time_of(record));
		else if (history_remove(h, js_int(record, "id", 0), e) < 0)
			return -1;
		else
			w->removed++;
	}
	return 0;
}

static bool is_hibernated(const struct history *h)
{
	AUTO_FREE char *pin = xasprintf(MEMORIES_PIN "%s", h->key);

	return faccessat(h->store->dir, pin, F_OK, 0) == 0;
}

static int expire_session(void *arg, struct history *h, struct err *e)
{
	struct sweep *w = arg;
	AUTO_FD int idle = history_lock(h, LOCK_EX | LOCK_NB);

	if (!history_last(h))
		return 0;
	int64_t last = time_of(history_last(h));

	/* Staged work that was never applied has no other home, so only `rm` removes it. */
	if (js_bool(json_array_get(h->records, 0), "staged") || is_hibernated(h))
		fd_drop(&idle);
	if (idle >= 0 && last < w->cutoff && last < w->spared) {
		w->removed += json_array_size(h->records);
		return history_remove_all(h, e);
	}
	if (idle >= 0) {
		w->oldest = MIN(w->oldest, last);
		w->newest_idle = MAX(w->newest_idle, last);
	}
	return expire_automatic(w, h, e);
}

static int expire(struct sweep *w, struct err *e)
{
	w->oldest = INT64_MAX;
	return history_each(w->store, expire_session, w, e);
}

static int write_stamp(struct store *s, struct err *e)
{
	AUTO_JSON json_t *stamp =
		json_pack("{si ss sI}", "version", STAMP_VERSION, "time",
			  clock_stamp(clock_wall_ms()).text, "size", (json_int_t)store_size(s));
	AUTO_BUF struct buf text = { 0 };

	js_line(&text, stamp);
	return store_write_file(s, STAMP, text.data, text.len, false, e);
}

static int apply(struct store *s, int64_t keep_ms, uint64_t max_size, bool always_prune,
		 size_t *removed, struct err *e)
{
	int64_t now = clock_wall_ms();
	struct sweep w = { .store = s, .cutoff = now - keep_ms, .spared = INT64_MAX };

	if (expire(&w, e) < 0 || ((w.removed || always_prune) && repack_prune(s, e) < 0))
		return -1;
	/* For size, the cutoff moves up to the present. The session that ended last is spared. */
	w.spared = w.newest_idle;
	for (int left = SHRINK_ROUNDS; left && store_size(s) > max_size && w.oldest <= now;
	     left--) {
		size_t before = w.removed;

		w.cutoff = w.oldest + (now - w.oldest) / left + 1;
		if (expire(&w, e) < 0 || (w.removed > before && repack_prune(s, e) < 0))
			return -1;
	}
	*removed += w.removed;
	return write_stamp(s, e);
}

int retention_apply(struct store *s, int64_t keep_ms, uint64_t max_size, size_t *removed,
		    struct err *e)
{
	return apply(s, keep_ms, max_size, true, removed, e);
}

int retention_apply_if_due(struct store *s, int64_t keep_ms, uint64_t max_size, struct err *e)
{
	AUTO_JSON json_t *stamp = js_load(s->dir, STAMP, STAMP_VERSION, e);
	uint64_t then = (uint64_t)js_int(stamp, "size", 0);
	size_t removed = 0;

	if (!stamp)
		return write_stamp(s, e);
	if (clock_wall_ms() - time_of(stamp) < DAY_MS &&
	    store_size(s) <= MAX(max_size, then + then / 4))
		return 0;
	/* First, so that a failure is not tried again after every checkpoint. */
	return write_stamp(s, e) < 0 ? -1 : apply(s, keep_ms, max_size, false, &removed, e);
}
