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
#include "session/worker/worker.h"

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
struct server {
	struct jsonl *channel;
	struct worker *worker;
	struct err failure; /* Why there is no worker, or why the last refresh failed. */
	int64_t quiet_ms;
	int64_t refresh_at, rested_at, quiet_at, progress_at;
	git_oid seen;
	bool slow, warned, closed;
};

static void emit(void *arg, json_t *event)
{
	struct server *s = arg;

	jsonl_send(s->channel, event);
	jsonl_flush(s->channel, -1);
}

static void report_progress(void *arg, size_t done, size_t total)
{
	struct server *s = arg;

	if (!s->slow &&
	    (MAX(done, total) > SLOW_FILES || s->worker->file_index.reading > SLOW_BYTES)) {
		s->slow = true;
		emit(s, json_pack("{ss}", "event", "slow"));
	}
	if (!s->progress_at || clock_ms() < s->progress_at)
		return;
	s->progress_at = clock_ms() + PROGRESS_MS;
	if (total && s->worker->file_index.reading >= HEAVY && !s->warned) {
		s->warned = true;
		worker_notice(s->worker,
			      "this checkpoint has %s to read; --skip GLOB leaves paths out",
			      units_show_size((int64_t)s->worker->file_index.reading).text);
	}
	emit(s, json_pack("{ss sI sI}", "event", "progress", "done", (json_int_t)done, "total",
			  (json_int_t)total));
}

static void want_refresh(struct server *s, int64_t delay)
{
	int64_t at = MAX(clock_ms() + delay, s->rested_at);

	if (!s->refresh_at || at < s->refresh_at)
		s->refresh_at = at;
}

static void on_job(void *arg, struct jsonl_message *m)
{
	struct server *s = arg;
	struct worker *w = s->worker;
	struct err e = s->failure;

	s->progress_at = clock_ms() + PROGRESS_MS;
	json_t *reply = w ? worker_run_job(w, m->body, &e) : NULL;

	s->progress_at = 0;
	if (!reply)
		reply = json_pack("{so}", "error", js_text(e.text));
	json_object_set(reply, "job", json_object_get(m->body, "job"));
	jsonl_send_fds(s->channel, reply, w ? &w->reply_fd : NULL, w && w->reply_fd >= 0);
	jsonl_flush(s->channel, -1);
	if (!w)
		return;
	worker_tidy(w);
	/* The job may have taken events, or moved the base. */
	if (js_bool(w->config, "watch") && history_last(&w->history))
		want_refresh(s, SETTLE_MS);
}

static void on_closed(void *arg)
{
	((struct server *)arg)->closed = true;
}

static void refresh(struct server *s)
{
	struct worker *w = s->worker;
	int64_t start = clock_ms();
	struct err e = { 0 };
	int state = worker_refresh(w, &e);
	int64_t now = clock_ms();

	s->refresh_at = 0;
	s->rested_at = now + REST_FACTOR * (now - start);
	if (state < 0 && strcmp(e.text, s->failure.text) != 0)
		worker_notice(w, "the changes are out of date: %s", e.text);
	s->failure = state < 0 ? e : (struct err){ 0 };
	if (state > 0 || w->file_index.watcher.blind)
		want_refresh(s, state > 0 ? 0 : MAX(POLL_MS, 10 * (now - start)));
	if (now - start > SETTLE_MS || git_oid_is_zero(&s->seen))
		malloc_trim(0);
	if (state < 0 || git_oid_equal(&s->seen, &w->file_index.top->entry.oid))
		return;
	s->seen = w->file_index.top->entry.oid;
	if (git_oid_equal(&s->seen, &w->settled))
		return;
	emit(s, json_pack("{ss}", "event", "edited"));
	s->quiet_at = s->quiet_ms ? now + s->quiet_ms : 0;
}

static void take_events(struct server *s)
{
	struct worker *w = s->worker;

	if (watcher_drain(&w->file_index.watcher, w->file_index.top))
		want_refresh(s, SETTLE_MS);
}

static void keep_time(struct server *s)
{
	if (s->refresh_at && clock_ms() >= s->refresh_at)
		refresh(s);
	if (!s->quiet_at || clock_ms() < s->quiet_at)
		return;
	s->quiet_at = 0;
	if (!*s->failure.text && worker_has_news(s->worker))
		emit(s, json_pack("{ss}", "event", "quiet"));
}

static void serve(struct server *s, int sock)
{
	while (!s->closed) {
		const struct file_index *m = &s->worker->file_index;
		struct pollfd fds[] = { { .fd = sock, .events = POLLIN },
					{ .fd = m->top ? m->watcher.fd : -1, .events = POLLIN } };
		int64_t next = s->refresh_at && s->quiet_at ? MIN(s->refresh_at, s->quiet_at)
							    : MAX(s->refresh_at, s->quiet_at);

		poll(fds, COUNT(fds), next ? clock_left(next) : -1);
		if (fds[1].revents)
			take_events(s);
		if (fds[0].revents)
			jsonl_pump(s->channel, 0);
		else
			keep_time(s);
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
	struct server s = { .quiet_ms = js_int(config, "quiet", 0) };

	s.channel = jsonl_new(NULL, sock, &handlers, &s);
	if (enter_jail(config, &s.failure) == 0)
		s.worker = worker_open(config, emit, &s, &s.failure);
	/* Without a worker it stays, to tell each job why. */
	while (!s.worker)
		if (jsonl_pump(s.channel, -1) < 0)
			return 1;
	s.worker->file_index.progress = report_progress;
	s.worker->file_index.arg = &s;
	serve(&s, sock);
	return 0;
}
