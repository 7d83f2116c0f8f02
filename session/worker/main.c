/* bellglass-worker: see messages.h. It blocks, so it does for the supervisor all that reads files.
 */
#include <malloc.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/units.h"
#include "session/overlay/overlay.h"
#include "session/records/journal_reader.h"
#include "session/worker/git_jobs.h"
#include "session/worker/heartbeat.h"
#include "session/worker/upkeep_job.h"
#include "session/worker/worker.h"

enum {
	SETTLE_MS = 15, /* An edit is a few events, and they are taken together. */
	POLL_MS = 1000,
	REST_FACTOR = 3,    /* It rests this many times as long as a refresh took. */
	BUSY_REST_MS = 500, /* The longest that it rests while files change without a pause. */
	PROGRESS_MS = 100,
	HEAVY = 1 << 30,
	SLOW_FILES = 1000, /* A scan of more than this is not worth waiting for. */
	SLOW_BYTES = 2 << 20,
	UPKEEP_PATIENCE_MS = 120000,
};

/* A deadline of 0 is none, so that an idle worker sleeps for good. */
struct server {
	struct heartbeat heartbeat;
	struct worker_setup *setup;
	struct upkeep *upkeep;
	struct job *job; /* It is done outside its handler, which holds the heartbeat's lock. */
	uint32_t call;

	struct sealing_config sealing;
	struct worker *worker; /* Opened by the first job. */
	struct err failure;    /* Why the last refresh failed. */
	int64_t refresh_at, rested_at, quiet_at, progress_at;
	int64_t listen_at;    /* Events are left in the kernel until then. */
	int64_t busy_rest_ms; /* Doubles with each rest during which files changed. */
	bool stirred;         /* They did during the last one. */
	git_oid seen;
	bool slow, warned;
};

/* With `call`, as the reply to that. */
static void tell(struct server *s, uint32_t call, struct message m)
{
	struct heartbeat *h = &s->heartbeat;

	pthread_mutex_lock(&h->lock);
	if (call)
		channel_reply(h->channel, call, m);
	else
		channel_send(h->channel, m);
	channel_flush(h->channel, -1);
	pthread_mutex_unlock(&h->lock);
}

static void pump(struct server *s, int timeout_ms)
{
	pthread_mutex_lock(&s->heartbeat.lock);
	channel_pump(s->heartbeat.channel, timeout_ms);
	pthread_mutex_unlock(&s->heartbeat.lock);
}

static void emit(void *s, enum worker_event_kind kind, const char *text)
{
	tell(s, 0, MESSAGE(worker_event, kind, .text = text));
}

static void report_progress(void *arg, size_t done, size_t total)
{
	struct server *s = arg;

	if (!s->slow &&
	    (MAX(done, total) > SLOW_FILES || s->worker->file_index.reading > SLOW_BYTES)) {
		s->slow = true;
		emit(s, WORKER_SLOW, NULL);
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
	tell(s, 0, MESSAGE(worker_event, WORKER_PROGRESS, NULL, (int64_t)done, (int64_t)total));
}

static void want_refresh(struct server *s, int64_t delay)
{
	int64_t at = MAX(clock_ms() + delay, s->rested_at);

	if (!s->refresh_at || at < s->refresh_at)
		s->refresh_at = at;
}

static void do_job(struct server *s)
{
	AUTO_MESSAGE struct job *job = mem_take(&s->job);
	AUTO_BUF struct buf text = { 0 };
	struct err e = { 0 };

	if (!s->worker && !(s->worker = worker_open(s->setup, &s->sealing, emit, s, &e))) {
		tell(s, s->call, MESSAGE_AT(err, &e));
		return;
	}
	struct worker *w = s->worker;

	w->file_index.progress = report_progress;
	w->file_index.arg = s;
	s->progress_at = clock_ms() + PROGRESS_MS;
	AUTO_JSON json_t *reply = worker_run_job(w, job, &e);

	s->progress_at = 0;
	js_line(&text, reply);
	tell(s, s->call,
	     reply ? MESSAGE(job_result, text.data, { w->reply_fd }) : MESSAGE_AT(err, &e));
	worker_tidy(w);
	/* The job may have taken events, or moved the base. */
	if (s->setup->watch && history_last(&w->history))
		want_refresh(s, SETTLE_MS);
}

/* A build needs the processor more than its passing files need showing, and is not a quiet time. */
static int64_t next_busy_rest(const struct server *s)
{
	int64_t most =
		s->setup->quiet_ms ? MIN(BUSY_REST_MS, s->setup->quiet_ms / 4) : BUSY_REST_MS;

	return MIN(s->stirred ? 2 * s->busy_rest_ms : 2 * SETTLE_MS, most);
}

static void refresh(struct server *s)
{
	struct worker *w = s->worker;
	int64_t start = clock_ms();
	struct err e = { 0 };
	int state = worker_refresh(w, &e);
	int64_t now = clock_ms();

	s->refresh_at = 0;
	s->busy_rest_ms = next_busy_rest(s);
	s->stirred = false;
	s->rested_at = now + MAX(REST_FACTOR * (now - start), state > 0 ? 0 : s->busy_rest_ms);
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
	emit(s, WORKER_EDITED, NULL);
	worker_flush_start(w, &e); /* If it fails, so does the next checkpoint, which says why. */
	s->quiet_at = s->setup->quiet_ms ? now + s->setup->quiet_ms : 0;
}

static void keep_time(struct server *s)
{
	if (s->refresh_at && clock_ms() >= s->refresh_at)
		refresh(s);
	if (!s->quiet_at || clock_ms() < s->quiet_at)
		return;
	s->quiet_at = 0;
	if (!*s->failure.text && worker_has_news(s->worker))
		emit(s, WORKER_QUIET, NULL);
}

static int64_t sooner(int64_t one, int64_t other)
{
	return one && other ? MIN(one, other) : MAX(one, other);
}

static void on_files_changed(struct server *s)
{
	int64_t now = clock_ms();

	s->stirred |= now < s->rested_at;
	s->listen_at = now + SETTLE_MS;
	want_refresh(s, SETTLE_MS);
}

static void wait_for_work(struct server *s)
{
	struct file_index *m = s->worker ? &s->worker->file_index : NULL;
	int64_t deaf_until = clock_left(s->listen_at) ? s->listen_at : 0;
	struct pollfd fds[] = { { channel_fd(s->heartbeat.channel), POLLIN, 0 },
				{ m && m->top && !deaf_until ? m->watcher.watches.fd : -1, POLLIN,
				  0 },
				{ m ? s->worker->git->repository.watches.fd : -1, POLLIN, 0 } };
	int64_t next = sooner(sooner(s->refresh_at, s->quiet_at), deaf_until);

	heartbeat_set_working(&s->heartbeat, false);
	poll(fds, COUNT(fds), next ? clock_left(next) : -1);
	heartbeat_set_working(&s->heartbeat, true);
	if (m && fds[1].revents && watcher_drain(&m->watcher, m->top))
		on_files_changed(s);
	if (m && fds[2].revents && repo_is_stale(&s->worker->git->repository, m))
		want_refresh(s, SETTLE_MS);
	if (fds[0].revents)
		pump(s, 0);
	else if (m)
		keep_time(s);
}

/* `read` may be NULL. */
static void enter_jail(struct server *s, const char *const *read, const char *const *write)
{
	jailed_enter(
		s->heartbeat.channel,
		&(struct jail){ JAIL_THREADS | JAIL_KEEP_USER | JAIL_ATTRIBUTES, read, write });
	jailed_begin(s->heartbeat.channel);
	heartbeat_start(&s->heartbeat, s->setup ? s->setup->timeout_ms : UPKEEP_PATIENCE_MS);
}

static struct secret *read_key(struct server *s, struct descriptor from)
{
	struct err e = { 0 };
	struct secret *key = secret_read(from.fd, "a key", SEALING_KEY_MAX, &e);

	if (!key)
		jailed_fail(s->heartbeat.channel, &e);
	return key;
}

static void use_mount(char **path, struct descriptor mount)
{
	if (mount.fd >= 0)
		*path = overlay_path(mount.fd);
}

static void add_given(struct strv *list, const char *path)
{
	if (path && *path)
		strv_add(list, path);
}

/* The file of marks can be made or replaced later, so it is its folder that may be read. */
static void set_up(struct server *s)
{
	struct worker_setup *setup = s->setup;
	struct stage_setup *stage = &setup->stage;
	AUTO_STRV struct strv read = { 0 }, write = { 0 };
	AUTO_FREE char *log = xasprintf("%s/" LOG_DIRECTORY, setup->session);
	AUTO_FREE char *journal = xasprintf("%s/" JOURNAL_FILE, setup->session);
	AUTO_FREE char *marks = *setup->marks ? paths_parent(setup->marks) : NULL;

	s->sealing = (struct sealing_config){ read_key(s, setup->local_key), setup->masks,
					      setup->marks, read_key(s, setup->marks_key) };
	use_mount(&setup->root, stage->mount);
	use_mount(*stage->source ? &stage->source : &setup->repository, stage->other_mount);
	strv_add(&read, journal);
	add_given(&read, marks);
	if (*setup->repository)
		strv_add(&write, setup->repository);
	else if (setup->logged && !*setup->real && *setup->outer.common_dir)
		strv_add(&write, setup->outer.common_dir);
	else
		add_given(&read, setup->git.common);
	strv_add_all(&read, setup->git.alternates.items);
	add_given(&read, stage->source);
	add_given(&read, stage->source_lower);
	add_given(*stage->source ? &write : &read, stage->lower);
	strv_add_all(&write, (char *[]){ setup->root, setup->store, log, NULL });
	if (!*stage->source && *setup->real) {
		strv_add(&write, setup->real);
		add_given(&write, setup->outer.common_dir);
	}
	enter_jail(s, (const char *const *)read.items, (const char *const *)write.items);
}

static void do_upkeep(struct server *s)
{
	AUTO_STRV struct strv write = { 0 };
	struct upkeep_result result = { 0 };
	struct err e = { 0 };

	strv_add(&write, s->upkeep->store);
	for (size_t i = 0; i < s->upkeep->log_count; i++)
		strv_add(&write, s->upkeep->logs[i].path);
	enter_jail(s, NULL, (const char *const *)write.items);
	int status = upkeep_job_run(s->upkeep, &result, &e);

	tell(s, s->call, status < 0 ? MESSAGE_AT(err, &e) : MESSAGE_AT(upkeep_result, &result));
}

static void on_setup(void *s, struct message *m)
{
	((struct server *)s)->setup = mem_take(&m->body);
}

static void on_upkeep(void *arg, struct message *m)
{
	struct server *s = arg;

	s->upkeep = mem_take(&m->body);
	s->call = m->call;
}

static void on_job(void *arg, struct message *m)
{
	struct server *s = arg;

	s->job = mem_take(&m->body);
	s->call = m->call;
}

static void on_closed(UNUSED void *arg, UNUSED const struct err *why)
{
	_exit(0);
}

int main(UNUSED int argc, char **argv)
{
	static const struct handler handlers[] = { { worker_setup_layout, on_setup },
						   { upkeep_layout, on_upkeep },
						   { job_layout, on_job },
						   { 0 } };
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	struct server s = { .heartbeat.lock = PTHREAD_MUTEX_INITIALIZER };

	s.heartbeat.channel = jailed_connect(argv, &owner, &s);
	while (!s.setup && !s.upkeep)
		pump(&s, -1);
	(s.setup ? set_up : do_upkeep)(&s);
	for (;;)
		(s.job ? do_job : wait_for_work)(&s);
}
