/*
 * Hibernating is a memory checkpoint after which the session ends in place of the thaw. The record
 * is marked first, so that a session whose supervisor is killed at any step can still be woken.
 */
#include <event2/event.h>

#include "backends/image/kept_layer.h"
#include "backends/probe/measurement.h"
#include "backends/sandbox/guest_channel.h"
#include "base/mem.h"
#include "session/config/conversation.h"
#include "session/records/memories.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/supervisor/modules/hibernation/private.h"

enum { EVICTIONS_MAX = 3 };

static int mark(struct session *s, const char *key, json_t *value, struct err *e)
{
	json_t *marked =
		json_pack("{sb sb}", "headless", s->headless, "idle", s->hibernation->by_itself);

	if (s->plan.layer && s->plan.layer->writer >= 0 && backend_boots(s->row))
		js_set_bool(marked, "holds_layer", true);
	if (key)
		json_object_set_new(marked, key, value);
	return memories_mark(s->dir, s->record, marked, e);
}

static void unmark(struct session *s, int64_t id)
{
	AUTO_JSON json_t *taken = json_pack("{sI}", "checkpoint", (json_int_t)id);

	memories_release(s->dir, taken);
	memories_mark(s->dir, s->record, NULL, &(struct err){ 0 });
}

static void give_up(struct session *s, int64_t id, struct err *why)
{
	struct hibernation *h = s->hibernation;

	unmark(s, id);
	if (h->frozen && s->box)
		sandbox_thaw(s->box, NULL, NULL);
	h->saving = h->frozen = false;
	h->gave_up = why->code != EINTR;
	if (h->call && h->gave_up)
		err_hint(why, "--restart ends the processes without saving them");
	err_wrap(why, "session %s was not hibernated", s->name);
	if (h->call)
		call_fail(mem_take(&h->call), why);
	else if (h->gave_up)
		session_notice(s, "%s", why->text);
}

static void on_checkpoint(void *arg, json_t *reply)
{
	struct session *s = arg;
	struct hibernation *h = s->hibernation;
	int64_t id = js_int(reply, "id", -1);
	struct err why = { 0 };

	if (json_object_get(reply, "error"))
		err_set(&why, 0, "%s", js_str(reply, "error", ""));
	else if (!h->frozen || s->ending || s->grace)
		why = (struct err){ EINTR, "it is ending" };
	/* What was sent to it meanwhile is not in the image. */
	else if (h->uses != s->uses)
		why = (struct err){ EINTR, "it was used meanwhile, and runs on" };
	if (*why.text || mark(s, "checkpoint", json_integer(id), &why) < 0) {
		give_up(s, id, &why);
		return;
	}
	s->hibernated = true;
	session_end(s, 0);
	if (h->call)
		call_reply(mem_take(&h->call),
			   json_pack("{sb sI}", "memory", true, "checkpoint", (json_int_t)id));
}

static void on_frozen(void *s, const struct err *why)
{
	((struct session *)s)->hibernation->frozen = !why;
}

/* The checkpoint's own freeze ends with it. This one begins within that. */
static void remember(struct session *s, json_t *state)
{
	js_set_bool(state, "headless", s->headless);
	if (s->hibernation->saving && !s->hibernation->frozen && s->box)
		sandbox_freeze(s->box, on_frozen, s);
}

void hibernation_begin(struct session *s, struct call *call)
{
	struct hibernation *h = s->hibernation;
	struct err why = { 0 };

	h->saving = true;
	h->call = call;
	h->by_itself = !call;
	h->uses = s->uses;
	if (waking_save_environment(s, &why) < 0 || mark(s, NULL, NULL, &why) < 0)
		give_up(s, -1, &why);
	else
		control_call(s, "checkpoint",
			     json_pack("{ss sb}", "label", "hibernated", "memory", true),
			     on_checkpoint, s);
}

/* The agent is asked to end, so that it writes its conversation out. */
static void end_for_restart(struct session *s, struct call *call, bool known)
{
	struct err e;

	s->hibernation->by_itself = false;
	if (waking_save_environment(s, &e) < 0 || mark(s, "restart", json_true(), &e) < 0) {
		unmark(s, -1);
		call_fail(call, &e);
		return;
	}
	s->hibernated = true;
	session_stop(s);
	call_reply(call, json_pack("{sb sb}", "memory", false, "conversation", known));
}

/* Nothing may be run twice unasked, so only an agent that has a conversation comes back. */
static bool survives_eviction(const struct session *s)
{
	return s->terminal && !s->headless && js_is(s->record, "state", "running") && !s->grace &&
	       !s->lingering && !s->ending && !s->hibernated &&
	       s->hibernation->evictions < EVICTIONS_MAX &&
	       !settings_number(s->settings, "session.timeout") &&
	       conversation_known(s->settings, CONVERSATION_RESUME, &s->command);
}

/* The session is left hibernated, and the supervisor's last act is to wake it. */
static void tasks_gone(struct session *s)
{
	const struct guest_channel *guest = s->box ? s->box->guest_channel : NULL;
	struct err e;

	if (!guest || !*guest->eviction.text || !survives_eviction(s))
		return;
	json_t *marked = json_pack("{sb sb sb sI}", "headless", false, "idle", true, "restart",
				   true, "evictions", (json_int_t)s->hibernation->evictions + 1);

	if (memories_mark(s->dir, s->record, marked, &e) < 0 ||
	    waking_save_environment(s, &e) < 0) {
		unmark(s, -1);
		session_notice(s, "%s", e.text);
		return;
	}
	s->hibernated = true;
	session_notice(s, "%s; the session goes on in a new pod", guest->eviction.text);
}

const char *hibernation_obstacle(const struct session *s)
{
	if (!s->terminal)
		return "it is headless, and its pipes would not come back";
	if (!s->agent || s->grace || s->ending)
		return "it is ending";
	if (s->hibernation->saving)
		return "it is about to already";
	if (sandbox_traffic(s->box).tasks > 1)
		return "an exec or a shell is running in it; end that first";
	return guarded_waiting(s) ? "a write waits for your answer; see `bellglass pending`" : NULL;
}

static void op_hibernate(struct session *s, struct call *call, json_t *args)
{
	const char *obstacle = s->box ? hibernation_obstacle(s) : "it is not running";
	bool known = conversation_known(s->settings, CONVERSATION_RESUME, &s->command);
	bool restart = js_bool(args, "restart");

	if (obstacle)
		call_refuse(call, "session %s cannot hibernate: %s", s->name, obstacle);
	else if (!restart && sandbox_measurement(s->box)->saves_memory)
		hibernation_begin(s, call);
	else if (restart || known)
		end_for_restart(s, call, known);
	else
		call_refuse(
			call,
			"the %s row cannot save memory, and no profile says how %.80s would go "
			"on; `bellglass hibernate --restart` ends it now and runs it anew later",
			backend_name(s->row), s->command.items[0]);
}

static void op_wake(struct session *s, struct call *call, UNUSED json_t *args)
{
	if (s->hibernated) {
		call_refuse(call, "session %s is hibernating", s->name);
		return;
	}
	call_attend(call);
	call_reply(call, NULL);
}

static int launch(struct session *s, UNUSED struct call *starter, UNUSED struct err *e)
{
	waking_finish(s);
	idle_start(s);
	return 0;
}

static const struct op ops[] = { { "hibernate", op_hibernate, true },
				 { "wake", op_wake, false },
				 { 0 } };

const struct module hibernation_module = {
	.ops = ops, .launch = launch, .tasks_gone = tasks_gone, .remember = remember
};
