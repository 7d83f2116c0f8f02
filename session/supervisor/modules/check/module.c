/* When the check runs, and what is remembered of it. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/units.h"
#include "session/records/registry.h"
#include "session/records/status_record.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/check/check.h"
#include "session/supervisor/modules/check/run.h"
#include "session/supervisor/modules/status/status.h"

struct checks {
	bool active; /* From the count before a run until the count after it. */
	bool forced; /* It runs even if the last result still stands. */
	bool last;   /* It began after the agent's end. */
	char *command, *digest;
	struct check_run *run;
	struct call *waiter;
	int64_t began, last_status;
	uint64_t stirs; /* When it began. */
};

static const json_t *result_of(const struct session *s)
{
	return json_object_get(status_now(s), "check");
}

/* The one that was given last, be it with an option or with the operation. */
static const char *command_of(const struct session *s)
{
	const char *command = s->checks->command;

	return command && *command ? command : NULL;
}

static bool stands(const struct session *s, const char *digest)
{
	return digest && js_is(result_of(s), "digest", digest) &&
	       js_is(result_of(s), "command", command_of(s));
}

static void begin(struct session *s, bool forced);

static void conclude(struct session *s)
{
	struct checks *c = s->checks;

	c->active = false;
	if (c->waiter) {
		status_flush(s);
		call_reply(mem_take(&c->waiter), json_deep_copy(result_of(s)));
	}
	if (s->lingering && c->last)
		session_end(s, s->status);
	else if (s->lingering)
		begin(s, false);
}

static void save_output(struct session *s, const struct check_run *r)
{
	AUTO_BUF struct buf text = { 0 };
	struct err e;

	if (r->dropped)
		buf_printf(&text, "[the first %s were not kept]\n",
			   units_show_size(r->dropped).text);
	buf_add(&text, buf_text(&r->output), r->output.len);
	if (file_replace(s->dir, STATUS_CHECK_FILE, buf_text(&text), text.len, false, &e) < 0) {
		unlinkat(s->dir, STATUS_CHECK_FILE, 0);
		session_notice(s, "the check's output is lost: %s", e.text);
	}
}

/* Otherwise it is for the board to say, since a notice would be out of date when it is read. */
static void announce(struct session *s, const json_t *result)
{
	bool passed = js_is(result, "result", "passed");

	if (passed && s->lingering)
		session_notice(s, "the check passed");
	else if (!passed && (s->lingering || control_watched(s, "notices")))
		session_notice(s, "the check %s; `bellglass check %s --show` has its output",
			       js_is(result, "result", "timeout") ? "ran out of time" : "failed",
			       s->name);
}

/* What changed while nothing but the check was at work is the check's own doing. */
static void on_counted_after(struct session *s, const char *digest)
{
	struct checks *c = s->checks;
	struct check_run *r = mem_take(&c->run);
	const char *judged = digest && status_stirs(s) == c->stirs ? digest : c->digest;
	json_t *result = json_deep_copy(result_of(s));

	js_set_text(result, "result", r->overdue ? "timeout" : r->status ? "failed" : "passed");
	js_set_int(result, "status", r->status);
	js_set_int(result, "ms", clock_ms() - c->began);
	js_set_bool(result, "stale", !digest || strcmp(judged, digest) != 0);
	journal_add(s, "check", json_deep_copy(result));
	js_set_text(result, "digest", judged);
	save_output(s, r);
	check_run_free(r);
	announce(s, result);
	status_set(s, "check", result);
	conclude(s);
}

static void on_ran(struct session *s)
{
	status_count(s, on_counted_after);
}

static void on_counted_before(struct session *s, const char *digest)
{
	struct checks *c = s->checks;

	if (!c->forced && stands(s, digest)) {
		conclude(s);
		return;
	}
	if (s->lingering)
		session_notice(s, "running the check: %s", c->command);
	free(c->digest);
	c->digest = xstrdup(digest ? digest : "");
	c->stirs = status_stirs(s);
	c->began = clock_ms();
	status_set(s, "check",
		   json_pack("{so ss ss sb}", "command", js_text(c->command), "result", "running",
			     "time", clock_stamp(clock_wall_ms()).text, "stale", false));
	c->run = check_run_start(s, c->command, settings_number(s->settings, "check.timeout"),
				 on_ran);
}

static void begin(struct session *s, bool forced)
{
	s->checks->active = true;
	s->checks->forced = forced;
	s->checks->last = s->lingering;
	status_count(s, on_counted_before);
}

/* The user's own edits make a result stale, but only the agent's work starts another run. */
static void on_status_changing(struct session *s)
{
	struct checks *c = s->checks;
	const char *digest = status_digest(s);
	bool changed =
		result_of(s) || js_int(json_object_get(status_now(s), "changes"), "files", 0);

	if (!command_of(s) || c->active || s->grace || !status_resting(s) || !digest ||
	    status_stirs(s) == c->stirs)
		return;
	c->stirs = status_stirs(s);
	if (!changed || stands(s, digest))
		return;
	c->active = true;
	c->last = false;
	on_counted_before(s, digest);
}

void check_then_end(struct session *s, int status)
{
	if (!command_of(s) || s->grace || s->ending) {
		session_end(s, status);
		return;
	}
	s->lingering = true;
	s->status = status;
	status_called(s, false);
	/* What changes under a check that is running now may be the agent's last work. */
	status_stir(s);
	if (!s->checks->active)
		begin(s, settings_bool(s->settings, "check.only"));
}

bool check_stands_in(struct session *s, struct strv *argv)
{
	if (!settings_bool(s->settings, "check.only"))
		return false;
	strv_add_all(argv, (char *[]){ "/bin/sh", "-c", NULL });
	strv_addf(argv, "exit %" PRId64, s->checks->last_status);
	return true;
}

static void op_check(struct session *s, struct call *call, json_t *args)
{
	struct checks *c = s->checks;
	AUTO_FREE char *given = js_bytes(json_object_get(args, "command"));

	if (c->active && (c->waiter || given)) {
		call_refuse(call, "the check of session %s is running already", s->name);
		return;
	}
	if (given && *given) {
		free(c->command);
		c->command = mem_take(&given);
	}
	if (!command_of(s)) {
		call_refuse(call,
			    "session %s has no check; give it one, as in: bellglass check %s -- "
			    "make test",
			    s->name, s->name);
		return;
	}
	c->waiter = call;
	if (!c->active)
		begin(s, true);
}

/* Until the session is published, the record on the disk is the last run's. */
static int prepare(struct session *s, struct err *e)
{
	const char *command = settings_text(s->settings, "check.command");
	struct checks *c = s->checks = xcalloc(1, sizeof *c);

	c->command =
		command ? xstrdup(command) : js_bytes(json_object_get(result_of(s), "command"));
	if (!settings_bool(s->settings, "check.only"))
		return 0;
	if (!command_of(s))
		return err_set(e, 0,
			       "session %s has no check; give it one, as in: bellglass check %s -- "
			       "make test",
			       s->name, s->name);
	AUTO_JSON json_t *last = registry_find(s->name, &(struct err){ 0 });

	c->last_status = js_int(last, "status", 0);
	return 0;
}

static void sandbox_gone(struct session *s)
{
	if (!s->checks || !s->standing)
		return;
	status_count(s, NULL);
	if (!js_is(result_of(s), "result", "running"))
		return;
	json_t *result = json_deep_copy(result_of(s));

	if (s->checks->run)
		save_output(s, s->checks->run);
	js_set_text(result, "result", "stopped");
	status_set(s, "check", result);
}

static void close_checks(struct session *s)
{
	if (!s->checks)
		return;
	check_run_free(s->checks->run);
	free(s->checks->command);
	free(s->checks->digest);
	free(mem_take(&s->checks));
}

static const struct op ops[] = { { "check", op_check, false }, { 0 } };

const struct module check_module = {
	.ops = ops,
	.prepare = prepare,
	.sandbox_gone = sandbox_gone,
	.close = close_checks,
	.status_changing = on_status_changing,
};
