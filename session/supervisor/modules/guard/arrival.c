/* Trees that are shown to a sandbox that runs. Each has its guard before it is mounted. */
#include <errno.h>

#include "base/mem.h"
#include "session/supervisor/modules/guard/private.h"

struct arrival {
	struct session *session;
	struct launch *more;
	size_t first, end; /* Its trees, by index. */
	size_t unready;
	struct err failure;
	sandbox_done *done;
	void *arg;
};

static void withdraw(struct guarded_tree *t)
{
	t->withdrawn = true;
	if (!t->process || !t->process->helper)
		return;
	guard_process_retire(t);
	guard_process_stop(t);
}

static void finish(void *arg, const struct err *why)
{
	AUTO_FREE struct arrival *a = arg;

	for (size_t i = a->first; i < a->end && !why; i++) {
		struct guarded_tree *t = guarded_at(a->session, i);

		if (t->process && t->process->transport->start &&
		    t->process->transport->start(t, &a->failure) < 0)
			why = &a->failure;
	}
	for (size_t i = a->first; i < a->end && why; i++)
		withdraw(guarded_at(a->session, i));
	a->done(a->arg, why);
}

static void step(struct arrival *a, const struct err *why)
{
	if (why)
		a->failure = *why;
	if (--a->unready)
		return;
	if (*a->failure.text)
		finish(a, &a->failure);
	else
		sandbox_show(a->session->box, a->more, finish, a);
}

void arrival_ready(struct guarded_tree *t, const struct err *why)
{
	if (t->arrival)
		step(mem_take(&t->arrival), why);
}

void arrival_fail(struct guarded_tree *t, const struct err *why)
{
	t->withdrawn = true;
	if (t->arrival)
		arrival_ready(t, why);
	else
		session_notice(t->session, "%s can no longer be shown: %s", t->target, why->text);
}

void guarded_show(struct session *s, struct launch *more, sandbox_done *done, void *arg)
{
	if (!guarded_at(s, 0)) {
		sandbox_show(s->box, more, done, arg);
		return;
	}
	const struct transport *transport = guarded_at(s, 0)->process->transport;
	struct arrival *a = xcalloc(1, sizeof *a);
	struct err e;

	*a = (struct arrival){ s, more, s->guarded->count, .unready = 1, .done = done, .arg = arg };
	trees_add_shown(s, more);
	a->end = s->guarded->count;
	for (size_t i = a->first; i < a->end; i++) {
		struct guarded_tree *t = guarded_at(s, i);

		t->arrival = a;
		a->unready++;
		if (guard_process_open(t, transport, trees_mount(more, t), &e) < 0)
			arrival_ready(t, &e);
	}
	step(a, NULL);
}
