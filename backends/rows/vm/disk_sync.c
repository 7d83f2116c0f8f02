#include "backends/rows/vm/disk_sync.h"

#include <sys/param.h>
#include <sys/queue.h>

#include "backends/plan/vm_options.h"
#include "backends/sandbox/guest_channel.h"
#include "base/clock.h"
#include "base/coroutine.h"
#include "base/fd.h"
#include "base/ipc/await.h"
#include "base/ipc/helper.h"
#include "base/mem.h"
#include "base/units.h"

/* Someone who waits for a barrier. */
struct waiter {
	LIST_ENTRY(waiter) entry;
	struct coroutine *coroutine;
	uint32_t barrier;
	int stall_ms;
	int64_t since, most_ms;
};

struct disk_sync {
	struct sandbox *box;
	struct helper *helper;
	uint32_t sent, passed, gone; /* Barriers. */
	bool frozen;                 /* The last that was sent is a freeze. */
	int64_t moved_at;
	const char *what; /* For the progress bar, or NULL. */
	LIST_HEAD(, waiter) waiters;
	struct err failure;
};

static void wake_waiters(struct disk_sync *d)
{
	struct waiter *w;

	LIST_FOREACH (w, &d->waiters, entry)
		coroutine_wake(w->coroutine);
}

static void fail(struct disk_sync *d, const char *why)
{
	if (d->failure.text[0])
		return;
	err_set(&d->failure, 0, "%s", why);
	wake_waiters(d);
	if (d->box->guest_channel)
		guest_channel_fail(d->box, &d->failure);
}

static void on_passed(void *arg, struct message *m)
{
	struct disk_sync *d = arg;

	d->passed = ((struct barrier_passed *)m->body)->number;
	wake_waiters(d);
}

static void on_gone(void *arg, struct message *m)
{
	struct disk_sync *d = arg;

	d->gone = ((struct disk_sync_gone *)m->body)->number;
	wake_waiters(d);
}

static void on_progress(void *arg, struct message *m)
{
	const struct disk_sync_progress *progress = m->body;
	struct disk_sync *d = arg;

	d->moved_at = clock_ms();
	if (d->what)
		vm_options_progress(d->box->plan, d->what, progress->done, progress->total);
}

static void on_notice(void *arg, struct message *m)
{
	const struct disk_sync_notice *notice = m->body;
	struct disk_sync *d = arg;

	if (notice->fatal)
		fail(d, notice->text);
	else if (d->box->hooks.notice)
		d->box->hooks.notice(d->box->hooks.arg, notice->text);
}

/* Only this process knows what the two sides last agreed on, so no other can take its place. */
static int on_started(void *arg, UNUSED struct err *e)
{
	helper_retire(((struct disk_sync *)arg)->helper);
	return 0;
}

static void on_lost(void *d, const char *why)
{
	AUTO_FREE char *text = xasprintf("the process that copies the guest's files has %s", why);

	fail(d, text);
}

struct disk_sync *disk_sync_start(struct sandbox *box, const struct machine_setup *setup, int guest,
				  int ledger, struct err *e)
{
	static const struct handler handlers[] = {
		{ barrier_passed_layout, on_passed },
		{ disk_sync_gone_layout, on_gone },
		{ disk_sync_progress_layout, on_progress },
		{ disk_sync_notice_layout, on_notice },
		{ 0 },
	};
	static const struct helper_spec spec = { .program = "bellglass-disksync",
						 .title = "the disk sync",
						 .handlers = handlers,
						 .started = on_started,
						 .lost = on_lost };
	AUTO_FREE struct disk_sync *d = xcalloc(1, sizeof *d);
	AUTO_FD int taken = guest;

	d->box = box;
	if (helper_start(&d->helper, box->loop, &spec, d, e) < 0)
		return NULL;
	channel_send(helper_channel(d->helper),
		     MESSAGE(disk_sync_setup, *setup, box->plan->workspace, { taken }, { ledger }));
	return mem_take(&d);
}

void disk_sync_stop(struct disk_sync *d)
{
	if (!d)
		return;
	helper_free(d->helper);
	free(d);
}

/* A freeze lasts until the thaw or the end, and stands for each barrier in between. */
void disk_sync_send(struct disk_sync *d, enum barrier_kind kind)
{
	if (d->frozen && kind != BARRIER_THAW && kind != BARRIER_LAST)
		return;
	d->frozen = kind == BARRIER_FREEZE;
	d->sent++;
	channel_send(helper_channel(d->helper), MESSAGE(disk_sync_order, kind));
}

/* Returns 0 once the barrier is passed, -1 if it never will be, and else the time left to wait. */
static int check(const struct disk_sync *d, const struct waiter *w, struct err *e)
{
	int stall = clock_left(MAX(w->since, d->moved_at) + w->stall_ms);
	int left = clock_left(w->since + w->most_ms);

	if (d->failure.text[0]) {
		*e = d->failure;
		return -1;
	}
	if (d->passed >= w->barrier)
		return 0;
	if (d->gone >= w->barrier) {
		*e = (struct err){ EPIPE, "the guest has stopped" };
		return -1;
	}
	if (stall && left)
		return MIN(stall, left);
	err_set(e, 0, "the guest %s %s",
		stall ? "is still sending files after" : "did not answer within",
		units_show_time(stall ? w->most_ms : w->stall_ms).text);
	e->code = ETIMEDOUT;
	return -1;
}

int disk_sync_wait(struct disk_sync *d, int stall_ms, int64_t most_ms, const char *what,
		   struct err *e)
{
	struct waiter w = {
		.barrier = d->sent, .stall_ms = stall_ms, .since = clock_ms(), .most_ms = most_ms
	};
	int left;

	d->what = what;
	LIST_INSERT_HEAD(&d->waiters, &w, entry);
	while ((left = check(d, &w, e)) > 0) {
		w.coroutine = coroutine_self();
		if (w.coroutine)
			coroutine_sleep(left);
		else
			helper_pump(d->helper, left);
	}
	LIST_REMOVE(&w, entry);
	d->what = NULL;
	return left;
}

int disk_sync_remember(struct disk_sync *d, int ledger, struct err *e)
{
	AUTO_MESSAGE void *done = channel_await(
		helper_channel(d->helper), MESSAGE(disk_sync_era, { ledger }), done_layout, -1, e);

	return done ? 0 : -1;
}

void disk_sync_move(struct disk_sync *d, int guest, uint32_t back_to)
{
	channel_send(helper_channel(d->helper), MESSAGE(disk_sync_moved, { guest }, back_to));
	close(guest);
}
