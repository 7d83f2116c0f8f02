#include "session/worker/server.h"

#include <malloc.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/jail.h"
#include "base/jsonl.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/units.h"
#include "session/worker/jobs/engine.h"

enum {
	SETTLE_MS = 15, /* An edit is a few events, and they are taken together. */
	POLL_MS = 1000,
	REST_FACTOR = 3, /* It rests this many times as long as a refresh took. */
	PROGRESS_MS = 100,
	HEAVY = 1 << 30,
	SLOW_FILES = 1000, /* A scan of more than this is not worth waiting for. */
	SLOW_BYTES = 2 << 20,
};

/* A deadline of 0 is none, so that an idle worker sleeps for good. */
struct worker {
	struct jsonl *channel;
	struct engine *engine;
	struct err failure; /* Why there is no engine, or why the last refresh failed. */
	int64_t quiet_ms;
	int64_t refresh_at, rested_at, quiet_at, progress_at;
	git_oid seen;
	bool slow, warned, closed;
};

static void emit(void *arg, json_t *event)
{
	struct worker *w = arg;

	jsonl_send(w->channel, event);
	jsonl_flush(w->channel, -1);
}

static void report_progress(void *arg, size_t done, size_t total)
{
	struct worker *w = arg;

	if (!w->slow &&
	    (MAX(done, total) > SLOW_FILES || w->engine->file_index.reading > SLOW_BYTES)) {
		w->slow = true;
		emit(w, json_pack("{ss}", "event", "slow"));
	}
	if (!w->progress_at || clock_ms() < w->progress_at)
		return;
	w->progress_at = clock_ms() + PROGRESS_MS;
	if (total && w->engine->file_index.reading >= HEAVY && !w->warned) {
		w->warned = true;
		engine_notice(w->engine,
			      "this checkpoint has %s to read; --skip GLOB leaves paths out",
			      units_show_size((int64_t)w->engine->file_index.reading).text);
	}
	emit(w, json_pack("{ss sI sI}", "event", "progress", "done", (json_int_t)done, "total",
			  (json_int_t)total));
}

static void want_refresh(struct worker *w, int64_t delay)
{
	int64_t at = MAX(clock_ms() + delay, w->rested_at);

	if (!w->refresh_at || at < w->refresh_at)
		w->refresh_at = at;
}

static void on_job(void *arg, struct jsonl_message *m)
{
	struct worker *w = arg;
	struct engine *g = w->engine;
	struct err e = w->failure;

	w->progress_at = clock_ms() + PROGRESS_MS;
	json_t *reply = g ? engine_run(g, m->body, &e) : NULL;

	w->progress_at = 0;
	if (!reply)
		reply = json_pack("{so}", "error", js_text(e.text));
	json_object_set(reply, "job", json_object_get(m->body, "job"));
	jsonl_send_fds(w->channel, reply, g ? &g->reply_fd : NULL, g && g->reply_fd >= 0);
	jsonl_flush(w->channel, -1);
	if (!g)
		return;
	engine_tidy(g);
	/* The job may have taken events, or moved the base. */
	if (js_bool(g->config, "watch") && history_last(&g->history))
		want_refresh(w, SETTLE_MS);
}

static void on_closed(void *arg)
{
	((struct worker *)arg)->closed = true;
}

static void refresh(struct worker *w)
{
	struct engine *g = w->engine;
	int64_t start = clock_ms();
	struct err e = { 0 };
	int state = engine_refresh(g, &e);
	int64_t now = clock_ms();

	w->refresh_at = 0;
	w->rested_at = now + REST_FACTOR * (now - start);
	if (state < 0 && strcmp(e.text, w->failure.text) != 0)
		engine_notice(g, "the changes are out of date: %s", e.text);
	w->failure = state < 0 ? e : (struct err){ 0 };
	if (state > 0 || g->file_index.watcher.blind)
		want_refresh(w, state > 0 ? 0 : MAX(POLL_MS, 10 * (now - start)));
	if (now - start > SETTLE_MS || git_oid_is_zero(&w->seen))
		malloc_trim(0);
	if (state < 0 || git_oid_equal(&w->seen, &g->file_index.top->entry.oid))
		return;
	w->seen = g->file_index.top->entry.oid;
	if (git_oid_equal(&w->seen, &g->settled))
		return;
	emit(w, json_pack("{ss}", "event", "edited"));
	w->quiet_at = w->quiet_ms ? now + w->quiet_ms : 0;
}

static void take_events(struct worker *w)
{
	struct engine *g = w->engine;

	if (watcher_drain(&g->file_index.watcher, g->file_index.top))
		want_refresh(w, SETTLE_MS);
}

static void keep_time(struct worker *w)
{
	if (w->refresh_at && clock_ms() >= w->refresh_at)
		refresh(w);
	if (!w->quiet_at || clock_ms() < w->quiet_at)
		return;
	w->quiet_at = 0;
	if (!*w->failure.text && engine_has_news(w->engine))
		emit(w, json_pack("{ss}", "event", "quiet"));
}

static void serve(struct worker *w, int sock)
{
	while (!w->closed) {
		const struct file_index *m = &w->engine->file_index;
		struct pollfd fds[] = { { .fd = sock, .events = POLLIN },
					{ .fd = m->top ? m->watcher.fd : -1, .events = POLLIN } };
		int64_t next = w->refresh_at && w->quiet_at ? MIN(w->refresh_at, w->quiet_at)
							    : MAX(w->refresh_at, w->quiet_at);

		poll(fds, COUNT(fds), next ? clock_left(next) : -1);
		if (fds[1].revents)
			take_events(w);
		if (fds[0].revents)
			jsonl_pump(w->channel, 0);
		else
			keep_time(w);
	}
}

static int enter_jail(const json_t *config, struct err *e)
{
	static const char *const places[] = { "root", "real", "store", "session" };
	AUTO_STRV struct strv write = { 0 };

	for (size_t i = 0; i < COUNT(places); i++) {
		AUTO_FREE char *path = js_bytes(json_object_get(config, places[i]));

		if (path)
			strv_add(&write, path);
	}
	const json_t *masks = json_object_get(json_object_get(config, "sealing"), "masks");
	AUTO_FREE char *marks = js_bytes(json_object_get(masks, "marks"));
	AUTO_FREE char *folder = marks ? paths_parent(marks) : NULL;

	if (folder)
		strv_add(&write, folder);
	jail_forget_environment();
	return jail_enter(&(struct jail){ .grants = JAIL_THREADS | JAIL_KEEP_USER,
					  .write = (const char *const *)write.items },
			  e);
}

int worker_run(int sock, json_t *config)
{
	static const struct jsonl_handlers handlers = { .message = on_job, .closed = on_closed };
	struct worker w = { .quiet_ms = js_int(config, "quiet", 0) };

	w.channel = jsonl_new(NULL, sock, &handlers, &w);
	if (enter_jail(config, &w.failure) == 0)
		w.engine = engine_open(config, emit, &w, &w.failure);
	/* Without an engine it stays, to tell each job why. */
	while (!w.engine)
		if (jsonl_pump(w.channel, -1) < 0)
			return 1;
	w.engine->file_index.progress = report_progress;
	w.engine->file_index.arg = &w;
	serve(&w, sock);
	return 0;
}
