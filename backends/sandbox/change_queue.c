/* The queue of a sandbox's changes of state, and those that are not a task's. */
#include <errno.h>

#include "backends/sandbox/private.h"
#include "backends/sandbox/saved.h"
#include "base/clock.h"
#include "base/coroutine.h"
#include "base/mem.h"

/* The hook's helpers have their own checks for a hang, so SETTLE_MS is only a last resort. */
enum { SETTLE_MS = 600000, OPEN_CALLS_MS = 2000 };

static const struct err ended = { ECANCELED, "the sandbox has ended" };

static void start_next(struct sandbox *box);

static void run(void *arg)
{
	struct change *c = arg;

	if (c->run && !c->box->ending)
		c->result = c->run(c, &c->why);
}

static void finish(void *arg)
{
	struct change *c = arg;
	struct sandbox *box = c->box;

	TAILQ_REMOVE(&box->changes, c, entry);
	box->coroutine = NULL;
	if (c->done)
		c->done(c->arg, box->ending ? &ended : c->result < 0 ? &c->why : NULL);
	free(c);
	start_next(box);
}

static void start_next(struct sandbox *box)
{
	struct change *c;

	TAILQ_FOREACH (c, &box->changes, entry)
		if (!c->needs_thaw || !box->freezes || box->ending)
			break;
	if (c && !box->coroutine)
		box->coroutine = coroutine_start(box->loop, run, finish, c);
}

void change_queue(struct sandbox *box, const struct change *change)
{
	struct change *c = xmemdup(change, sizeof *c);

	c->box = box;
	TAILQ_INSERT_TAIL(&box->changes, c, entry);
	start_next(box);
}

void change_end_all(struct sandbox *box)
{
	start_next(box);
	while (box->coroutine)
		coroutine_finish(box->coroutine);
}

/* Freed by whichever is last: the hook's answer, or the end of the wait for it. */
struct settling {
	struct coroutine *waiter;
	bool over, failed;
	struct err why;
};

static void on_settled(void *arg, const struct err *why)
{
	struct settling *s = arg;

	if (s->over) {
		free(s);
		return;
	}
	s->over = true;
	s->failed = why;
	if (why)
		s->why = *why;
	coroutine_wake(s->waiter);
}

int change_settle(struct sandbox *box, enum sandbox_moment moment, struct err *e)
{
	int64_t deadline = clock_ms() + SETTLE_MS;

	if (!box->hooks.settle)
		return 0;
	struct settling *s = xcalloc(1, sizeof *s);

	s->waiter = coroutine_self();
	box->hooks.settle(box->hooks.arg, moment, on_settled, s);
	while (!s->over && coroutine_self() && clock_left(deadline))
		coroutine_sleep(clock_left(deadline));
	if (!s->over) {
		s->over = true;
		return err_set(e, ETIMEDOUT, "bring the sandbox's files up to date");
	}
	int result = s->failed ? -1 : 0;

	if (s->failed)
		*e = s->why;
	free(s);
	return result;
}

int change_settle_all(struct sandbox *box, struct err *e)
{
	/* What the row copies from may be a copy too, which has to be up to date first. */
	if (box->row->settle && !box->frozen && !box->guest_channel->broken) {
		change_settle(box, MOMENT_TASK, e);
		box->row->settle(box);
	}
	return change_settle(box, MOMENT_TASK, e);
}

static int settle(struct change *c, struct err *e)
{
	return change_settle_all(c->box, e);
}

void sandbox_settle(struct sandbox *box, sandbox_done *done, void *arg)
{
	change_queue(box, &(struct change){ .run = settle, .done = done, .arg = arg });
}

/* The freeze counts until the guest is awake, so that nothing is sent to it before. */
static int thaw(struct change *c, UNUSED struct err *e)
{
	struct sandbox *box = c->box;

	if (box->freezes != 1) {
		box->freezes -= box->freezes > 0;
		return 0;
	}
	change_settle(box, MOMENT_THAWING, &(struct err){ 0 });
	if (box->frozen)
		box->row->thaw(box);
	box->frozen = false;
	guest_channel_wake(box);
	box->freezes = 0;
	request_release_held(box);
	replay_send(box);
	return 0;
}

void sandbox_thaw(struct sandbox *box, sandbox_done *done, void *arg)
{
	change_queue(box, &(struct change){ .run = thaw, .done = done, .arg = arg });
}

/* Holds back new calls, and lets the open ones end: a frozen guest would make them time out. */
static void begin_freeze(struct sandbox *box)
{
	int64_t deadline = clock_ms() + OPEN_CALLS_MS;

	box->freezes++;
	while (channel_has_calls(box->guest_channel->channel) && coroutine_self() &&
	       clock_left(deadline))
		coroutine_sleep(clock_left(deadline));
}

static int stop_programs(struct sandbox *box, struct err *e)
{
	/* Until its first task, nothing in a sandbox writes. */
	if (box->used && box->row->freeze(box, e) < 0)
		return err_wrap(e, "freeze the sandbox");
	box->frozen = box->used;
	return change_settle(box, MOMENT_FROZEN, e);
}

static int freeze(struct change *c, struct err *e)
{
	begin_freeze(c->box);
	if (c->box->freezes > 1 || stop_programs(c->box, e) == 0)
		return 0;
	thaw(c, e);
	return -1;
}

void sandbox_freeze(struct sandbox *box, sandbox_done *done, void *arg)
{
	change_queue(box, &(struct change){ .run = freeze, .done = done, .arg = arg });
}

static int need_snapshots(const struct sandbox *box, struct err *e)
{
	if (box->row->save)
		return 0;
	return err_set(e, 0, "the %s row saves files only, not memory", box->row->name);
}

static int save_frozen(struct sandbox *box, const struct saved *to, struct err *e)
{
	if (box->row->can_save && box->row->can_save(box, e) < 0)
		return -1;
	box->used = true;
	if (guest_channel_hush(box, e) < 0 || stop_programs(box, e) < 0)
		return -1;
	guest_channel_detach(box);
	return box->row->save(box, to, e) < 0 ? err_wrap(e, "save the sandbox's memory") : 0;
}

static int save(struct change *c, struct err *e)
{
	if (need_snapshots(c->box, e) < 0)
		return -1;
	if (c->box->freezes)
		return err_set(e, EBUSY, "save the sandbox during another checkpoint");
	begin_freeze(c->box);
	if (save_frozen(c->box, c->saved, e) == 0)
		return 0;
	thaw(c, e);
	return -1;
}

static int restore(struct change *c, struct err *e)
{
	struct sandbox *box = c->box;

	if (need_snapshots(box, e) < 0)
		return -1;
	if (!box->frozen)
		return err_set(e, 0, "restore a sandbox that is not frozen");
	if (saved_wait(c->saved, e) < 0)
		return -1;
	guest_channel_detach(box);
	if (change_settle(box, MOMENT_THAWING, e) < 0 || box->row->restore(box, c->saved, e) < 0)
		return err_wrap(e, "restore the sandbox's memory");
	return 0;
}

void sandbox_save(struct sandbox *box, struct saved *to, sandbox_done *done, void *arg)
{
	change_queue(box, &(struct change){ .run = save, .done = done, .arg = arg, .saved = to });
}

void sandbox_restore(struct sandbox *box, struct saved *from, sandbox_done *done, void *arg)
{
	change_queue(box,
		     &(struct change){ .run = restore, .done = done, .arg = arg, .saved = from });
}

static int run_work(struct change *c, struct err *e)
{
	return c->work(c->arg, e);
}

void sandbox_work(struct sandbox *box, sandbox_job *work, sandbox_done *done, void *arg)
{
	change_queue(box,
		     &(struct change){ .run = run_work, .done = done, .arg = arg, .work = work });
}
