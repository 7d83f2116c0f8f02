/* What a run that nobody watches needs: --timeout and --notify. */
#include <event2/event.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/timer.h"
#include "base/units.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"

enum { QUEUE_MAX = 32, NOTIFY_MS = 10000 };

struct unattended {
	struct session *session;
	struct event *timeout;

	/* One notifier runs at a time, so a flood of requests is no flood of host processes. */
	struct strv queue;
	struct child_watch *notifier;
	struct event *overdue;
};

static void on_last_checkpoint(void *s, json_t *reply)
{
	if (json_object_get(reply, "error"))
		session_notice(s, "no checkpoint was taken: %s", js_str(reply, "error", ""));
	session_stop(s);
}

static void on_timeout(UNUSED int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;

	journal_add(s, "timeout", NULL);
	session_notice(s, "--timeout %s has passed: taking a checkpoint and stopping",
		       settings_text(s->settings, "session.timeout"));
	control_call(s, "checkpoint", json_pack("{ss}", "label", "timeout"), on_last_checkpoint, s);
}

/* Neither its directory nor its PATH may hold what the agent can write. */
static pid_t spawn_notifier(struct unattended *u, struct err *e)
{
	AUTO_FREE char *command = xstrdup(settings_text(u->session->settings, "session.notify"));
	AUTO_FREE char *home = paths_home(e);
	AUTO_STRV struct strv writable = { 0 }, env = { 0 };

	launch_writable(&u->session->plan, &writable);
	child_environment(&writable, &env);

	struct child_job job = {
		.argv = (char *[]){ "/bin/sh", "-c", command, NULL },
		.env = env.items,
		.dir = home,
		.input = u->queue.items[0],
	};
	pid_t pid = child_spawn(&job, -1, STDERR_FILENO, e);

	strv_remove(&u->queue, 0);
	return pid;
}

static void report(struct unattended *u, int status)
{
	if (status < 0)
		session_notice(u->session, "--notify was stopped after %s",
			       units_show_time(NOTIFY_MS).text);
	else if (status > 0)
		session_notice(u->session,
			       "--notify ended with status %d; its errors are in %s/supervisor.log",
			       status, u->session->path);
}

static void notify_next(struct unattended *u);

static void on_notified(void *arg, int status)
{
	struct unattended *u = arg;

	u->notifier = NULL;
	evtimer_del(u->overdue);
	report(u, status);
	notify_next(u);
}

static void on_overdue(UNUSED int fd, UNUSED short what, void *arg)
{
	child_cancel(((struct unattended *)arg)->notifier);
	on_notified(arg, -1);
}

static void notify_next(struct unattended *u)
{
	struct err e;

	if (u->notifier || u->queue.count == 0)
		return;
	pid_t pid = spawn_notifier(u, &e);

	u->notifier = pid < 0 ? NULL : child_watch(u->session->loop, pid, on_notified, u, &e);
	if (u->notifier) {
		timer_start(u->overdue, NOTIFY_MS);
		return;
	}
	child_kill(pid);
	session_notice(u->session, "--notify: %s", e.text);
}

static void on_entry(struct session *s, const json_t *entry)
{
	struct unattended *u = s->unattended;
	bool wanted = js_is(entry, "type", "exit") ||
		      (u && js_is(entry, "type", "request") && u->queue.count < QUEUE_MAX);

	if (!u || !wanted || !settings_text(s->settings, "session.notify"))
		return;
	AUTO_JSON json_t *event = json_deep_copy(entry);
	AUTO_BUF struct buf line = { 0 };
	js_set_text(event, "session", s->name);
	js_line(&line, event);
	strv_add(&u->queue, line.data);
	notify_next(u);
}

static int start(struct session *s, UNUSED struct err *e)
{
	struct unattended *u = s->unattended = xcalloc(1, sizeof *u);
	int64_t ms = settings_number(s->settings, "session.timeout");

	u->session = s;
	u->overdue = evtimer_new(s->loop, on_overdue, u);
	u->timeout = evtimer_new(s->loop, on_timeout, s);
	if (ms > 0)
		timer_start(u->timeout, ms);
	return 0;
}

/* The loop has stopped, so what is still queued, the exit last, runs from here. */
static void close_unattended(struct session *s)
{
	struct unattended *u = s->unattended;
	int64_t deadline = clock_ms() + NOTIFY_MS;

	if (!u)
		return;
	while (u->notifier) {
		int status = child_watch_finish(u->notifier, clock_left(deadline));

		if (status < 0) {
			deadline = clock_ms() + NOTIFY_MS;
			while (u->queue.count > 1)
				strv_remove(&u->queue, 0);
		}
		on_notified(u, status);
	}
	event_free(u->overdue);
	event_free(u->timeout);
	strv_free(&u->queue);
	free(mem_take(&s->unattended));
}

const struct module unattended_module = {
	.start = start,
	.close = close_unattended,
	.journalled = on_entry,
};
