#include "backends/sandbox/guest_channel.h"

#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "backends/linux/cgroup.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/units.h"

void answer_free(struct answer *answer)
{
	buf_free(&answer->bytes);
	while (answer->fd_count)
		fd_drop(&answer->fds[--answer->fd_count]);
}

static void take_reply(struct guest_channel *t, struct frame *frame)
{
	struct answer *a = t->awaited;

	if (!a || a->came || a->id != frame->id)
		return;
	a->came = true;
	a->error = (int)(reader_u32(&frame->body) & 0xfff);
	if (frame->body.bad)
		a->error = EPROTO;
	else if (frame->body.left)
		buf_add(&a->bytes, frame->body.at, frame->body.left);
	a->body =
		(struct reader){ .at = (const uint8_t *)buf_text(&a->bytes), .left = a->bytes.len };
	for (; a->fd_count < FRAME_FDS && frame->fds[a->fd_count] >= 0; a->fd_count++)
		a->fds[a->fd_count] = fd_take(&frame->fds[a->fd_count]);
}

/* Only takes note: callbacks could free the link under its own feet. */
static void on_frame(void *arg, struct frame *frame)
{
	struct guest_channel *t = arg;
	struct task *task;

	if (frame->type == FRAME_REPLY) {
		take_reply(t, frame);
		return;
	}
	if (frame->type == FRAME_EXITED) {
		LIST_FOREACH (task, &t->tasks, entry)
			if (task->id == frame->id)
				task->status = (int)(reader_u32(&frame->body) & 0xff);
	} else if (frame->type == FRAME_ACCEPTED && frame->fds[0] >= 0 &&
		   t->arrival_count < COUNT(t->arrivals)) {
		t->arrivals[t->arrival_count++] =
			(struct arrival){ frame->id, fd_take(&frame->fds[0]) };
	}
	event_active(t->news, 0, 0);
}

void guest_channel_fail(struct sandbox *box, const struct err *why)
{
	struct guest_channel *t = box->guest_channel;

	if (t->broken)
		return;
	t->broken = true;
	t->why = *why;
	event_del(t->readable);
	event_active(t->news, 0, 0);
}

static void work(struct sandbox *box)
{
	struct err why;

	if (box->guest_channel->broken || link_work(box->guest_channel->link) == 0)
		return;
	err_set(&why, 0,
		errno == EPROTO ? "the sandbox sent nonsense on its control link"
				: "its first process is gone");
	if (cgroup_ran_out(box->cgroup))
		err_hint(&why, "it ran out of memory, so raise --memory");
	else
		sandbox_quote_log(box, &why);
	guest_channel_fail(box, &why);
}

static void on_readable(UNUSED int fd, UNUSED short what, void *arg)
{
	work(arg);
}

static void hand_over_arrivals(struct guest_channel *t)
{
	for (size_t i = 0; i < t->arrival_count; i++) {
		struct port *port;

		LIST_FOREACH (port, &t->ports, entry)
			if (port->number == t->arrivals[i].port)
				break;
		if (port)
			port->accepted(port->arg, t->arrivals[i].sock);
		else
			close(t->arrivals[i].sock);
	}
	t->arrival_count = 0;
}

/* A task's end or the sandbox's may destroy the sandbox, so each turn reports one, last. */
static void on_news(UNUSED int fd, UNUSED short what, void *arg)
{
	struct sandbox *box = arg;
	struct guest_channel *t = box->guest_channel;
	struct task *task;
	struct err why;

	hand_over_arrivals(t);
	LIST_FOREACH (task, &t->tasks, entry)
		if (task->status >= 0)
			break;
	if (task) {
		struct task ended = *task;

		LIST_REMOVE(task, entry);
		free(task);
		event_active(t->news, 0, 0);
		if (!box->frozen && !t->broken)
			sandbox_settle(box);
		if (ended.done)
			ended.done(ended.arg, ended.status);
	} else if (t->broken && box->hooks.lost) {
		void (*lost)(void *, const char *) = box->hooks.lost;

		box->hooks.lost = NULL;
		why = t->why;
		lost(box->hooks.arg, why.text);
	}
}

static int attach(struct sandbox *box, int in, int out, bool passes, struct err *e)
{
	struct guest_channel *t = box->guest_channel;

	if (t) {
		/* A saved guest is a hushed one. */
		t->replaced = t->hushed = true;
		link_hush(t->link, true);
		event_add(t->readable, NULL);
		return link_move(t->link, in, out) < 0 ? err_set(e, errno, "link to the guest") : 0;
	}
	t = xcalloc(1, sizeof *t);
	t->link = link_new(in, out, passes, on_frame, t);
	if (!t->link) {
		err_set(e, errno, "link to the guest");
		free(t);
		return -1;
	}
	t->readable =
		event_new(box->loop, link_fd(t->link), EV_READ | EV_PERSIST, on_readable, box);
	t->news = event_new(box->loop, -1, 0, on_news, box);
	event_add(t->readable, NULL);
	box->guest_channel = t;
	return 0;
}

int guest_channel_attach(struct sandbox *box, int in, int out, struct err *e)
{
	return attach(box, in, out, false, e);
}

int guest_channel_attach_socket(struct sandbox *box, int sock, struct err *e)
{
	return attach(box, sock, fcntl(sock, F_DUPFD_CLOEXEC, 3), true, e);
}

void guest_channel_detach(struct sandbox *box)
{
	event_del(box->guest_channel->readable);
}

void guest_channel_free(struct guest_channel *t)
{
	if (!t)
		return;
	for (struct task *task = LIST_FIRST(&t->tasks), *next; task; task = next) {
		next = LIST_NEXT(task, entry);
		free(task);
	}
	for (struct port *port = LIST_FIRST(&t->ports), *next; port; port = next) {
		next = LIST_NEXT(port, entry);
		free(port);
	}
	while (t->arrival_count)
		close(t->arrivals[--t->arrival_count].sock);
	event_free(t->readable);
	event_free(t->news);
	if (t->replay_timer)
		event_free(t->replay_timer);
	buf_free(&t->replays);
	link_free(t->link);
	free(t);
}

static int exchange(struct sandbox *box, enum frame_type type, const struct buf *body,
		    int timeout_ms, struct answer *out, struct err *e)
{
	struct guest_channel *t = box->guest_channel;
	int64_t deadline = clock_ms() + timeout_ms;

	t->awaited = out;
	link_send(t->link, type, out->id, body);
	while (!out->came && !t->broken && clock_left(deadline) > 0) {
		fd_wait(link_fd(t->link), POLLIN, clock_left(deadline));
		work(box);
	}
	t->awaited = NULL;
	if (out->came)
		return 0;
	if (t->broken) {
		*e = t->why;
		return -1;
	}
	err_set(e, 0, "the sandbox did not answer within %s", units_show_time(timeout_ms).text);
	e->code = ETIMEDOUT;
	return sandbox_quote_log(box, e);
}

int guest_channel_call(struct sandbox *box, enum frame_type type, const struct buf *body,
		       int timeout_ms, struct answer *out, struct err *e)
{
	if (box->frozen) {
		err_set(e, 0, "the sandbox is frozen for a checkpoint; try again");
		e->code = EBUSY;
		return -1;
	}
	if (!out->id)
		out->id = ++box->guest_channel->last_id;
	return exchange(box, type, body, timeout_ms, out, e);
}

int guest_channel_hush(struct sandbox *box, struct err *e)
{
	AUTO_ANSWER struct answer answer = { 0 };

	box->guest_channel->hushed = true;
	link_hush(box->guest_channel->link, true);
	return guest_channel_call(box, FRAME_HUSH, NULL, GUEST_CHANNEL_PATIENCE_MS, &answer, e);
}

/* Tasks that were started after the snapshot do not exist in the restored guest. */
static int rejoin(struct sandbox *box, struct err *e)
{
	struct guest_channel *t = box->guest_channel;
	AUTO_ANSWER struct answer answer = { 0 };
	AUTO_BUF struct buf ours = { 0 };
	struct task *task;
	uint32_t count = 0;

	link_describe(t->link, &ours);
	LIST_FOREACH (task, &t->tasks, entry)
		count++;
	wire_number(&ours, count);
	LIST_FOREACH (task, &t->tasks, entry)
		wire_number(&ours, task->id);
	if (guest_channel_call(box, FRAME_REJOIN, &ours, GUEST_CHANNEL_PATIENCE_MS, &answer, e) < 0)
		return -1;
	link_rejoin(t->link, &answer.body);
	struct reader alive = wire_take_list(&answer.body);

	LIST_FOREACH (task, &t->tasks, entry)
		if (task->status < 0 && !wire_list_has(alive, task->id))
			task->status = 128 + SIGKILL;
	event_active(t->news, 0, 0);
	t->replaced = false;
	return 0;
}

int guest_channel_wake(struct sandbox *box, struct err *e)
{
	AUTO_ANSWER struct answer answer = { 0 };

	if (box->guest_channel->replaced && rejoin(box, e) < 0)
		return -1;
	box->guest_channel->hushed = false;
	link_hush(box->guest_channel->link, false);
	return guest_channel_call(box, FRAME_WAKE, NULL, GUEST_CHANNEL_PATIENCE_MS, &answer, e);
}
