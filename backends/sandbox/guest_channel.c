#include <errno.h>

#include "backends/linux/cgroup.h"
#include "backends/sandbox/private.h"
#include "base/fd.h"
#include "base/ipc/await.h"
#include "base/ipc/stream.h"
#include "base/mem.h"
#include "base/units.h"

static void report_loss(void *arg, UNUSED const struct err *why)
{
	struct sandbox *box = arg;

	box->lost = true;
	if (box->hooks.lost && !box->ending)
		box->hooks.lost(box->hooks.arg, box->guest_channel->why.text);
}

void guest_channel_fail(struct sandbox *box, const struct err *why)
{
	struct guest_channel *guest = box->guest_channel;

	if (guest->broken)
		return;
	guest->broken = true;
	guest->why = *why;
	channel_close(guest->channel);
	/* Behind the ends of tasks that the guest has told of. */
	change_queue(box, &(struct change){ .done = report_loss, .arg = box });
}

static void on_closed(void *arg, const struct err *cause)
{
	struct sandbox *box = arg;
	struct err why;

	if (cause->code == EPIPE)
		err_set(&why, 0, "its first process is gone");
	else
		err_set(&why, 0, "the channel to its first process broke: %s", cause->text);
	if (cgroup_ran_out(box->cgroup))
		err_hint(&why, "it ran out of memory, so raise --memory");
	else
		sandbox_quote_log(box, &why);
	guest_channel_fail(box, &why);
}

static void on_ports_changed(void *arg, UNUSED struct message *m)
{
	struct sandbox *box = arg;

	if (box->hooks.bound && !box->ending)
		box->hooks.bound(box->hooks.arg, &(struct sandbox_program){ 0 });
}

void guest_channel_attach(struct sandbox *box, int in, int out)
{
	static const struct handler handlers[] = {
		{ guest_exited_layout, task_exited },
		{ guest_stopped_layout, task_stopped },
		{ guest_accepted_layout, forwards_accepted },
		{ guest_ports_changed_layout, on_ports_changed },
		{ 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers,
						    .closed = on_closed,
						    .drained = replay_send };
	struct guest_channel *guest = box->guest_channel;

	if (guest) {
		/* A saved guest is a hushed one. */
		guest->replaced = guest->hushed = true;
		stream_pause(guest->channel, true);
		channel_move(guest->channel, in, out);
		if (guest->broken)
			channel_close(guest->channel);
		return;
	}
	guest = box->guest_channel = xcalloc(1, sizeof *guest);
	guest->channel = channel_over(in, out, &owner, box);
	channel_attach(guest->channel, box->loop);
}

int guest_channel_expect(struct sandbox *box, struct err *e)
{
	int in, out;

	if (fd_pipe(&in, &out) < 0)
		return err_set(e, errno, "make a pipe");
	guest_channel_attach(box, in, out);
	guest_channel_detach(box);
	return 0;
}

void guest_channel_detach(struct sandbox *box)
{
	channel_detach(box->guest_channel->channel);
}

void guest_channel_free(struct guest_channel *guest)
{
	if (guest)
		channel_free(guest->channel);
	free(guest);
}

int guest_channel_explain(const struct sandbox *box, int timeout_ms, struct err *e)
{
	if (box->guest_channel->broken) {
		*e = box->guest_channel->why;
	} else if (e->code == ETIMEDOUT) {
		err_set(e, 0, "the sandbox did not answer within %s",
			units_show_time(timeout_ms).text);
		e->code = ETIMEDOUT;
		sandbox_quote_log(box, e);
	}
	return -1;
}

void *guest_channel_await(struct sandbox *box, struct message m, layout_fn *reply, int timeout_ms,
			  struct err *e)
{
	void *body = channel_await(box->guest_channel->channel, m, reply, timeout_ms, e);

	if (!body)
		guest_channel_explain(box, timeout_ms, e);
	return body;
}

static int set_hushed(struct sandbox *box, bool hushed, struct err *e)
{
	box->guest_channel->hushed = hushed;
	stream_pause(box->guest_channel->channel, hushed);
	AUTO_MESSAGE void *reply =
		guest_channel_await(box, MESSAGE(guest_hush, hushed), guest_outcome_layout,
				    GUEST_CHANNEL_PATIENCE_MS, e);

	return reply ? 0 : -1;
}

int guest_channel_hush(struct sandbox *box, struct err *e)
{
	if (set_hushed(box, true, e) < 0)
		return -1;
	/* What it said before its reply is still undelivered, and would be lost with it. */
	stream_pause(box->guest_channel->channel, false);
	return set_hushed(box, true, e);
}

static int rejoin(struct sandbox *box, struct err *e)
{
	struct guest_channel *guest = box->guest_channel;
	AUTO_BUF struct buf streams = { 0 }, tasks = { 0 };

	stream_describe(guest->channel, &streams);
	task_describe_all(box, &tasks);
	AUTO_MESSAGE struct guest_rejoin *theirs = guest_channel_await(
		box,
		MESSAGE(guest_rejoin, { streams.data, streams.len }, { tasks.data, tasks.len }),
		guest_rejoin_layout, GUEST_CHANNEL_PATIENCE_MS, e);

	if (!theirs)
		return -1;
	stream_rejoin(guest->channel, theirs->streams);
	task_keep_only(box, theirs);
	guest->replaced = false;
	return 0;
}

void guest_channel_wake(struct sandbox *box)
{
	struct guest_channel *guest = box->guest_channel;
	struct err e;

	channel_attach(guest->channel, box->loop);
	if ((guest->replaced && rejoin(box, &e) < 0) ||
	    (guest->hushed && set_hushed(box, false, &e) < 0))
		guest_channel_fail(box, &e);
}
