#include "session/supervisor/core/session.h"

#include <event2/event.h>
#include <signal.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/records/registry.h"
#include "session/records/whereabouts.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"

enum { STOP_GRACE_MS = 2000, HURRIED_GRACE_MS = 600, NOTICES_KEPT = 20 };

void session_notice(struct session *s, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);

	AUTO_JSON json_t *notice = json_pack("{ss so}", "time", clock_stamp(clock_wall_ms()).text,
					     "text", js_text(text));
	json_array_append(s->notices, notice);
	if (json_array_size(s->notices) > NOTICES_KEPT)
		json_array_remove(s->notices, 0);
	control_changed(s, "notices");
	control_event(s, "notice", notice);
	journal_add(s, "notice", json_incref(notice));
}

void session_progress(struct session *s, const char *what, int64_t done, int64_t total)
{
	if (clock_left(s->progress_due) > 0)
		return;
	s->progress_due = clock_ms() + PROGRESS_GAP_MS;

	AUTO_JSON json_t *progress = json_pack("{so sI sI}", "what", js_text(what), "done",
					       (json_int_t)done, "total", (json_int_t)total);
	control_event(s, "progress", progress);
}

void session_end(struct session *s, int status)
{
	if (s->ending)
		return;
	s->ending = true;
	s->status = status;
	event_base_loopbreak(s->loop);
}

void session_abort(struct session *s, const char *why)
{
	if (!s->ending)
		s->error = xstrdup(why);
	session_end(s, SESSION_FAILED);
}

static void on_grace_over(UNUSED int fd, UNUSED short what, void *s)
{
	session_end(s, 128 + SIGKILL);
}

void session_stop(struct session *s)
{
	if (s->lingering)
		session_end(s, s->status);
	if (s->grace || !s->agent)
		return;
	s->grace = evtimer_new(s->loop, on_grace_over, s);
	timer_start(s->grace, STOP_GRACE_MS);
	task_signal(s->agent, SIGTERM);
	/* An interactive shell ignores SIGTERM, and a stopped job acts on nothing. */
	if (s->terminal)
		task_signal(s->agent, SIGHUP);
	task_signal(s->agent, SIGCONT);
}

int session_hold(struct session *s, struct err *e)
{
	if (s->hold < 0 && js_is(s->record, "state", "ended"))
		return (s->hold = registry_hold(s->record, e)) < 0 ? -1 : 0;
	return 0;
}

int session_confirm_workspace(struct session *s, struct err *e)
{
	json_t *record = s->record;

	if (whereabouts_check(record, e) < 0 ||
	    (!s->box && whereabouts_replaced(record) && registry_adopt(record, e) < 0))
		return -1;
	return session_hold(s, e);
}

static void op_stop(struct session *s, struct call *call, json_t *args)
{
	session_stop(s);
	if (s->grace && js_bool(args, "hurry"))
		timer_start(s->grace, HURRIED_GRACE_MS);
	call_reply(call, NULL);
}

static json_t *describe_session(struct session *s)
{
	json_t *shown = json_copy(s->record);
	AUTO_STRV struct strv writable = { 0 };

	launch_writable(&s->plan, &writable);
	json_object_set_new(shown, "writable", js_texts(writable.items));
	json_object_del(shown, "options");
	json_object_del(shown, "identity");
	js_set_bool(shown, "terminal", s->terminal);
	return shown;
}

static json_t *describe_notices(struct session *s)
{
	return json_incref(s->notices);
}

static const struct op ops[] = { { "stop", op_stop, true }, { 0 } };
static const struct topic topics[] = {
	{ "session", describe_session, .when_ended = true },
	{ "notices", describe_notices, .when_ended = true },
	{ 0 },
};

const struct module session_module = { .ops = ops, .topics = topics };
