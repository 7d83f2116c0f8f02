/* The helper that guards a tree, whichever its transport. */
#include <assert.h>
#include <errno.h>
#include <string.h>

#include "backends/sandbox/replay.h"
#include "base/mem.h"
#include "base/units.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/guard/private.h"

enum { DEATHS_MAX = 9, TRIES_MAX = 3, ROUNDS_MAX = 8 };

/* They take turns, so that a call which is repeated cannot overtake a later moment. */
struct settling {
	STAILQ_ENTRY(settling) link;
	enum sandbox_moment moment;
	int tries, rounds;
	int64_t waiting;
	sandbox_done *done;
	void *arg;
};

static struct channel *channel_of(struct guarded_tree *t)
{
	return t->process && t->process->helper ? helper_channel(t->process->helper) : NULL;
}

size_t guarded_backlog(struct guarded_tree *t)
{
	return channel_of(t) ? channel_backlog(channel_of(t)) : 0;
}

void guarded_send(struct guarded_tree *t, struct message m)
{
	if (channel_of(t))
		channel_send(channel_of(t), m);
}

void guarded_call(struct guarded_tree *t, struct message m, layout_fn *reply, channel_done *done,
		  void *arg)
{
	struct channel *c = channel_of(t);

	if (c)
		channel_call(c, m, reply, -1, done, arg);
	else
		done(arg, NULL, &(struct err){ ECANCELED, "the session has ended" });
}

static void on_settled(void *arg, struct message *reply, const struct err *why);

static void ask_to_settle(struct guarded_tree *t)
{
	struct guard_process *p = t->process;
	enum sandbox_moment moment = STAILQ_FIRST(&p->settlings)->moment;

	if (p->transport->settling)
		p->transport->settling(t, moment);
	p->frozen &= moment != MOMENT_THAWING;
	guarded_call(t, MESSAGE(guard_settle, moment), guard_settled_layout, on_settled, t);
}

/* A rule may wait only for the supervisor's own answer, which has been sent by now. */
static bool needs_another_round(struct settling *x, const struct guard_settled *reply)
{
	bool steady = reply->waiting == x->waiting && x->rounds > 1;

	x->waiting = reply->waiting;
	return x->waiting > 0 && !steady && x->rounds++ < ROUNDS_MAX;
}

static void on_settled(void *arg, struct message *reply, UNUSED const struct err *why)
{
	struct guarded_tree *t = arg;
	struct guard_process *p = t->process;
	struct settling *x = STAILQ_FIRST(&p->settlings), last = *x;
	struct err e = { 0 };

	if (reply ? needs_another_round(x, reply->body)
		  : p->helper && helper_running(p->helper) && ++x->tries < TRIES_MAX) {
		ask_to_settle(t);
		return;
	}
	p->frozen |= x->moment == MOMENT_FROZEN;
	if (reply && x->moment == MOMENT_ENDING)
		guard_process_retire(t);
	if (!reply)
		err_set(&e, 0, "%s for %s does not answer", p->transport->title, t->target);
	STAILQ_REMOVE_HEAD(&p->settlings, link);
	free(x);
	if (!STAILQ_EMPTY(&p->settlings))
		ask_to_settle(t);
	last.done(last.arg, reply ? NULL : &e);
}

void guard_process_settle(struct guarded_tree *t, enum sandbox_moment moment, sandbox_done *done,
			  void *arg)
{
	struct settling *x = xcalloc(1, sizeof *x);

	*x = (struct settling){ .moment = moment, .done = done, .arg = arg };
	STAILQ_INSERT_TAIL(&t->process->settlings, x, link);
	if (STAILQ_FIRST(&t->process->settlings) == x)
		ask_to_settle(t);
}

void guard_process_wait(struct guarded_tree *t, const bool *flag)
{
	while (!*flag && helper_pump(t->process->helper, -1) == 0)
		continue;
}

/* Any message makes the helper's lifecycle check that it does not hang. */
static void on_active(UNUSED void *arg, UNUSED struct message *m)
{
}

static void on_at_floor(void *arg, struct message *m)
{
	const struct guarded_tree *t = arg;

	session_notice(
		t->session,
		"writes to %s are refused, to leave %s of its disk free; make room, or lower "
		"limit.disk-floor",
		t->target, units_show_size(((struct guard_at_floor *)m->body)->bytes).text);
}

static void on_changed(void *arg, struct message *m)
{
	const struct guarded_tree *t = arg;
	const struct strv *paths = &((struct guard_changed *)m->body)->paths;
	AUTO_STRV struct strv inside = { 0 };

	for (size_t i = 0; i < paths->count; i++) {
		AUTO_FREE char *between = xasprintf("/%s/", paths->items[i]);

		if (!strstr(between, "/../"))
			strv_addf(&inside, "%s/%s", t->target, paths->items[i]);
	}
	if (inside.count)
		sandbox_replay(t->session->box, inside.items);
}

static int on_started(void *arg, struct err *e)
{
	struct guarded_tree *t = arg;
	const struct guard_tree tree = { t->root,         t->target,
					 t->writable,     t->hidden,
					 t->read_only,    t->session->plan.defaults.disk_floor,
					 t->overlay >= 0, { t->overlay } };

	for (const struct guard_rule **rule = t->session->guarded->rules; *rule; rule++)
		if ((*rule)->set_up(t, e) < 0)
			return -1;
	return t->process->transport->set_up(t, tree, e);
}

static void on_lost(void *arg, const char *why)
{
	struct guarded_tree *t = arg;
	struct guard_process *p = t->process;

	p->replaced = true;
	p->waiting = 0;
	if (!p->retired)
		journal_add(t->session, p->transport->journal_kind,
			    json_pack("{so ss}", "path", js_text(t->target), "why", why));
}

static void on_failed(void *arg, const struct err *why)
{
	struct guarded_tree *t = arg;
	struct err e = t->process->failure = *why;

	guard_process_retire(t);
	err_wrap(&e, "guard %s", t->target);
	if (t->late)
		arrival_fail(t, why);
	else
		session_abort(t->session, e.text);
}

static struct handler *add_handlers(struct handler *to, const struct handler *from)
{
	while (from->layout)
		*to++ = *from++;
	return to;
}

int guard_process_open(struct guarded_tree *t, const struct transport *transport,
		       struct mount *mount, struct err *e)
{
	t->process = xcalloc(1, sizeof *t->process);
	t->process->transport = transport;
	return transport->open(t, mount, e) < 0 ? err_wrap(e, "guard %s", t->target) : 0;
}

int guard_process_start(struct guarded_tree *t, struct err *e)
{
	struct guard_process *p = t->process;
	struct handler *next = add_handlers(p->handlers, p->transport->handlers);

	*next++ = (struct handler){ guard_active_layout, on_active };
	*next++ = (struct handler){ guard_at_floor_layout, on_at_floor };
	*next++ = (struct handler){ guard_changed_layout, on_changed };
	for (const struct guard_rule **rule = t->session->guarded->rules; *rule; rule++)
		next = add_handlers(next, (*rule)->handlers);
	assert(next <= p->handlers + GUARD_HANDLERS_MAX);
	p->spec = (struct helper_spec){ .program = p->transport->program,
					.title = p->transport->title,
					.handlers = p->handlers,
					.deaths_max = DEATHS_MAX,
					.started = on_started,
					.lost = on_lost,
					.failed = on_failed };
	STAILQ_INIT(&p->settlings);
	return helper_start_from(&t->session->spares, &p->helper, t->session->loop, &p->spec, t, e);
}

void guard_process_retire(struct guarded_tree *t)
{
	struct guard_process *p = t->process;

	p->retired = true;
	helper_retire(p->helper);
	if (p->transport->retired)
		p->transport->retired(t);
}

void guard_process_stop(struct guarded_tree *t)
{
	helper_free(mem_take(&t->process->helper));
}
