/* Keeps the session's status, and writes it down when it changes. */
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/timer.h"
#include "session/config/conversation.h"
#include "session/records/status_record.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/status/state.h"

enum { PUBLISH_GAP_MS = 100, TASK_BYTES = 500 };

const json_t *status_now(const struct session *s)
{
	return s->standing ? s->standing->shown : NULL;
}

void status_touch(struct session *s)
{
	struct standing *st = s->standing;

	if (!evtimer_pending(st->publish, NULL))
		timer_start(st->publish, clock_left(st->published + PUBLISH_GAP_MS));
}

void status_set(struct session *s, const char *key, json_t *value)
{
	AUTO_JSON json_t *given = value ? value : json_null();
	struct standing *st = s->standing;

	if (!st || json_equal(json_object_get(st->shown, key), given))
		return;
	json_object_set(st->shown, key, given);
	st->unsaved = true;
	status_touch(s);
}

static void set_activity(struct session *s, const char *activity)
{
	if (js_is(status_now(s), "activity", activity))
		return;
	status_set(s, "activity", json_string(activity));
	status_set(s, "since", json_string(clock_stamp(clock_wall_ms()).text));
}

/* On a full disk it stays unsaved, and is tried again with the next change. */
static void save(struct session *s)
{
	struct standing *st = s->standing;

	/* One that only looks at an ended session must not write over a run that began since. */
	if (st->unsaved && (st->tick || s->hold >= 0))
		st->unsaved = status_record_save(s->dir, st->shown, &(struct err){ 0 }) < 0;
}

void status_flush(struct session *s)
{
	status_record_save(s->dir, status_now(s), &(struct err){ 0 });
}

/* Modules hear of it before the activity is worked out, since they may start something. */
static void on_publish(UNUSED int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;
	struct standing *st = s->standing;

	if (s->box) {
		FOREACH_MODULE (module, s)
			if (module->status_changing)
				module->status_changing(s);
		set_activity(s, pulse_activity(st));
	}
	evtimer_del(st->publish);
	if (!st->unsaved)
		return;
	st->published = clock_ms();
	save(s);
	control_changed(s, "status");
	FOREACH_MODULE (module, s)
		if (s->box && module->status_changed)
			module->status_changed(s);
}

/* One line, of whole characters. */
static json_t *task_of(const char *text)
{
	AUTO_STRV struct strv words = { 0 };

	strv_split(&words, text, " \t\r\n");
	AUTO_FREE char *line = strv_join(&words, " ");
	size_t size = strnlen(line, TASK_BYTES);

	while (size && (line[size] & 0xc0) == 0x80)
		size--;
	return size ? js_textn(line, size) : NULL;
}

void status_prompted(struct session *s, const char *text)
{
	if (!js_str(status_now(s), "task", NULL))
		status_set(s, "task", task_of(text));
	status_stir(s);
}

static json_int_t sum(const json_t *tokens, const char *key, int64_t more)
{
	int64_t total;

	return __builtin_add_overflow(js_int(tokens, key, 0), more, &total) ? INT64_MAX : total;
}

void status_spend(struct session *s, int64_t input, int64_t cached, int64_t output)
{
	const json_t *t = json_object_get(status_now(s), "tokens");

	status_stir(s);
	status_set(s, "tokens",
		   json_pack("{sI sI sI}", "input", sum(t, "input", input), "cached",
			     sum(t, "cached", cached), "output", sum(t, "output", output)));
}

/* An agent's task is its prompt. Any other program's is all that follows its name. */
static void name_agent(struct session *s)
{
	const char *profile = settings_text(s->settings, "agent.profile");
	bool known = profile && strcmp(profile, "none") != 0;
	size_t prompt = conversation_prompt(s->settings, &s->command);
	struct strv rest = { .items = s->command.items + 1, .count = s->command.count - 1 };
	AUTO_FREE char *arguments = strv_join(&rest, " ");

	status_set(s, "agent", js_text(known ? profile : paths_last(s->command.items[0])));
	if (settings_text(s->settings, "session.task"))
		status_set(s, "task", task_of(settings_text(s->settings, "session.task")));
	status_prompted(s, !known ? arguments : prompt ? s->command.items[prompt] : "");
}

static void open_status(struct session *s, json_t *earlier)
{
	struct standing *st = s->standing = xcalloc(1, sizeof *st);

	st->session = s;
	st->shown = earlier ? earlier : json_object();
	st->publish = evtimer_new(s->loop, on_publish, s);
	totals_open(s);
}

static int prepare(struct session *s, UNUSED struct err *e)
{
	open_status(s, s->resumed ? status_record_load(s->dir, &(struct err){ 0 }) : NULL);
	pulse_open(s);
	name_agent(s);
	status_set(s, "staged",
		   json_boolean(js_bool(status_now(s), "staged") ||
				settings_bool(s->settings, "checkpoint.staged")));
	status_set(s, "requests", json_integer(0));
	set_activity(s, "working");
	return 0;
}

/* Before the session is listed. */
static int start(struct session *s, UNUSED struct err *e)
{
	status_stir(s);
	save(s);
	timer_start(s->standing->publish, PUBLISH_GAP_MS); /* Spares a brief run one write. */
	return 0;
}

static int reopen(struct session *s, UNUSED struct err *e)
{
	json_t *earlier = status_record_load(s->dir, &(struct err){ 0 });

	if (earlier)
		open_status(s, earlier);
	return 0;
}

/* The checkpoints' module comes next, and waits for the count. */
static void finish(struct session *s, UNUSED json_t *summary)
{
	totals_count(s);
	set_activity(s, "done");
}

static void close_status(struct session *s)
{
	struct standing *st = s->standing;

	if (!st)
		return;
	control_forget(s, &s->standing);
	save(s);
	if (st->tick)
		event_free(st->tick);
	event_free(st->publish);
	event_free(st->recount);
	json_decref(st->shown);
	free(mem_take(&s->standing));
}

static void on_entry(struct session *s, const json_t *entry)
{
	if (js_is(entry, "type", "exec"))
		status_stir(s);
	if (js_is(entry, "type", "branch"))
		status_set(s, "branch",
			   *js_str(entry, "branch", "")
				   ? json_incref(json_object_get(entry, "branch"))
				   : NULL);
	if (s->standing && !s->standing->tick && js_is(entry, "type", "rollback"))
		totals_count(s);
}

static json_t *describe(struct session *s)
{
	return status_now(s) ? json_deep_copy(status_now(s)) : json_object();
}

static const struct topic topics[] = { { "status", describe, .when_ended = true }, { 0 } };

const struct module status_module = {
	.topics = topics,
	.prepare = prepare,
	.start = start,
	.reopen = reopen,
	.finish = finish,
	.close = close_status,
	.journalled = on_entry,
};
