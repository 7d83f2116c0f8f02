#include "base/ipc/private.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

enum { HEAD_SIZE = 10, READ_SIZE = 32 << 10, KEPT_ROOM = 256 << 10, BACKLOG_MAX = 64 << 20 };

static bool passes_fds(const struct channel *c)
{
	return c->out.fd < 0;
}

void channel_wake_at(struct channel *c, int64_t deadline)
{
	struct itimerspec at = { 0 };

	if (c->broken.code)
		at.it_value.tv_nsec = 1;
	else if (deadline != INT64_MAX)
		at.it_value = (struct timespec){ deadline / 1000, deadline % 1000 * 1000000 + 1 };
	timerfd_settime(c->timer.fd, TFD_TIMER_ABSTIME, &at, NULL);
}

void channel_break(struct channel *c, int code, const char *why)
{
	if (c->broken.code)
		return;
	err_set(&c->broken, 0, "%s", why);
	c->broken.code = code;
	channel_wake_at(c, 0);
}

/* An idle descriptor leaves the set, since a hang-up is reported whether asked for or not. */
void channel_watch(struct channel *c, struct watched *w, uint32_t events, uint32_t key)
{
	struct epoll_event event = { .events = events, .data.u32 = key };
	int op = !w->events ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;

	if (events == w->events)
		return;
	if (epoll_ctl(c->epoll, op, w->fd, &event) < 0 && events)
		channel_break(c, EPROTO, "there are too many open files");
	w->events = events;
}

static void watch_peer(struct channel *c)
{
	uint32_t out = channel_backlog(c) ? EPOLLOUT : 0;

	channel_watch(c, &c->in, EPOLLIN | (passes_fds(c) ? out : 0), KEY_PEER);
	channel_watch(c, &c->out, passes_fds(c) ? 0 : out, KEY_PEER);
}

static void queue_shift(struct fd_queue *q, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fd_drop(&q->fds[i]);
	q->count -= count;
	memmove(q->fds, q->fds + count, q->count * sizeof *q->fds);
}

static void hang_up(struct channel *c)
{
	channel_watch(c, &c->in, 0, 0);
	channel_watch(c, &c->out, 0, 0);
	fd_drop(&c->in.fd);
	fd_drop(&c->out.fd);
	buf_free(&c->received);
	buf_free(&c->unsent);
	c->taken = c->sent = 0;
	queue_shift(&c->fds_in, c->fds_in.count);
	queue_shift(&c->fds_out, c->fds_out.count);
}

void channel_move(struct channel *c, int in, int out)
{
	hang_up(c);
	c->in.fd = in;
	c->out.fd = out;
	c->broken.code = 0;
	c->closed = false;
	fd_nonblock(in);
	if (out >= 0)
		fd_nonblock(out);
	channel_watch(c, &c->timer, EPOLLIN, (uint32_t)KEY_TIMER);
	watch_peer(c);
}

struct channel *channel_over(int in, int out, const struct channel_owner *owner, void *arg)
{
	struct channel *c = xcalloc(1, sizeof *c);

	c->owner = owner;
	c->arg = arg;
	c->epoll = epoll_create1(EPOLL_CLOEXEC);
	c->timer.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	c->in.fd = c->out.fd = -1;
	channel_move(c, in, out);
	return c;
}

struct channel *channel_new(int sock, const struct channel_owner *owner, void *arg)
{
	return channel_over(sock, -1, owner, arg);
}

/* Returns -1 if the channel is closed or gone. */
static int leave(struct channel *c)
{
	if (--c->depth || !c->freed)
		return c->closed ? -1 : 0;
	fd_drop(&c->timer.fd);
	fd_drop(&c->epoll);
	free(c);
	return -1;
}

static void shut(struct channel *c)
{
	c->closed = true;
	stream_close_all(c);
	channel_watch(c, &c->timer, 0, 0);
	hang_up(c);
}

void channel_close(struct channel *c)
{
	channel_break(c, EPIPE, "the connection has closed");
	shut(c);
	channel_watch(c, &c->timer, EPOLLIN, (uint32_t)KEY_TIMER);
}

void channel_detach(struct channel *c)
{
	if (c->event)
		c->detach(mem_take(&c->event));
}

void channel_free(struct channel *c)
{
	static const struct err cancelled = { ECANCELED, "the connection was ended" };

	if (!c || c->freed)
		return;
	c->depth++;
	c->freed = true;
	channel_detach(c);
	shut(c);
	calls_fail(c, c->broken.code ? &c->broken : &cancelled);
	leave(c);
}

void channel_limit(struct channel *c, size_t bytes)
{
	c->limit = bytes;
}

int channel_fd(const struct channel *c)
{
	return c->epoll;
}

size_t channel_backlog(const struct channel *c)
{
	return c->unsent.len - c->sent;
}

bool channel_has_input(const struct channel *c)
{
	return fd_wait(c->in.fd, POLLIN, 0) > 0;
}

static void consume(struct buf *b, size_t *used)
{
	if (*used == b->len && b->room > KEPT_ROOM)
		buf_free(b);
	else
		buf_consume(b, *used);
	*used = 0;
}

/* Descriptors go ahead of their frames if need be: the receiver keeps them in order. */
static ssize_t write_some(struct channel *c)
{
	size_t count = MIN(c->fds_out.count, FD_PASS_MAX);
	size_t size = count < c->fds_out.count ? 1 : channel_backlog(c);
	const char *bytes = c->unsent.data + c->sent;
	ssize_t n = passes_fds(c) ? fd_send(c->in.fd, bytes, size, c->fds_out.fds, count)
				  : write(c->out.fd, bytes, size);

	if (n > 0 || errno != EAGAIN)
		queue_shift(&c->fds_out, count);
	return n;
}

static void flush(struct channel *c)
{
	while (channel_backlog(c)) {
		ssize_t n = write_some(c);

		if (n < 0 && (errno == EAGAIN || errno == EINTR))
			break;
		/* A peer that has gone is noticed by reading, after its last words. */
		if (n < 0 && errno != EPIPE && errno != ECONNRESET)
			channel_break(c, EPROTO, "it could not be written to");
		c->sent += n < 0 ? channel_backlog(c) : (size_t)n;
	}
	if (c->sent > c->unsent.len / 2)
		consume(&c->unsent, &c->sent);
	watch_peer(c);
}

static void put_frame(struct channel *c, enum frame_kind kind, size_t fds, uint32_t id,
		      const void *body, size_t size)
{
	bool waiting = c->corked || channel_backlog(c) > 0;

	if (channel_backlog(c) > BACKLOG_MAX)
		channel_break(c, EPROTO, "it has stopped reading");
	if (c->closed || c->broken.code)
		return;
	buf_number(&c->unsent, kind, 1);
	buf_number(&c->unsent, fds, 1);
	buf_number(&c->unsent, id, 4);
	buf_number(&c->unsent, size, 4);
	if (size)
		buf_add(&c->unsent, body, size);
	if (!waiting)
		flush(c);
}

void channel_frame(struct channel *c, enum frame_kind kind, uint32_t id, const void *body,
		   size_t size)
{
	put_frame(c, kind, 0, id, body, size);
}

void channel_message(struct channel *c, enum frame_kind kind, uint32_t id, struct message m)
{
	struct message_fds fds = { 0 };
	AUTO_BUF struct buf body = { 0 };

	if (c->closed)
		return;
	if (!passes_fds(c))
		buf_number(&body, c->last_stream + 1, 4);
	message_encode(&body, &fds, m);
	for (size_t i = 0; i < fds.count; i++) {
		fds.fds[i] =
			c->fds_out.count < QUEUE_FDS ? fcntl(fds.fds[i], F_DUPFD_CLOEXEC, 3) : -1;
		if (fds.fds[i] < 0)
			channel_break(c, EPROTO, "there are too many open files");
		else if (passes_fds(c))
			c->fds_out.fds[c->fds_out.count++] = fds.fds[i];
	}
	put_frame(c, kind, fds.count, id, body.data, body.len);
	for (size_t i = 0; i < fds.count && !passes_fds(c); i++)
		stream_offer(c, ++c->last_stream, fds.fds[i]);
}

void channel_cork(struct channel *c, bool corked)
{
	c->corked = corked;
	if (!corked && !c->closed)
		flush(c);
}

void channel_ping(struct channel *c)
{
	channel_frame(c, FRAME_PING, 0, NULL, 0);
}

void channel_pong(struct channel *c)
{
	channel_frame(c, FRAME_PONG, 0, NULL, 0);
}

static void take_fds(struct channel *c, struct frame *frame, size_t count)
{
	uint32_t first = passes_fds(c) ? 0 : reader_u32(&frame->body);

	frame->fds.count = passes_fds(c) ? MIN(count, c->fds_in.count) : count;
	for (uint32_t i = 0; i < frame->fds.count; i++)
		frame->fds.fds[i] =
			passes_fds(c) ? fd_take(&c->fds_in.fds[i]) : stream_accept(c, first + i);
	queue_shift(&c->fds_in, passes_fds(c) ? frame->fds.count : 0);
}

/* Handles the next frame. False if it is not all there. */
static bool take_frame(struct channel *c)
{
	if (c->received.len - c->taken < HEAD_SIZE)
		return false;
	struct reader r = { (uint8_t *)c->received.data + c->taken, c->received.len - c->taken, 0 };
	struct frame frame = { .kind = reader_u8(&r) };
	size_t count = reader_u8(&r);

	frame.id = reader_u32(&r);
	frame.body.left = reader_u32(&r);
	if (frame.kind < FRAME_DATA || frame.kind > FRAME_PONG ||
	    count > (c->limit ? 0 : MESSAGE_FDS) || frame.body.left > CHANNEL_FRAME_MAX)
		channel_break(c, EPROTO, "it sent nonsense");
	frame.body.at = reader_take(&r, frame.body.left);
	if (c->broken.code || r.bad)
		return false;
	c->taken = c->received.len - r.left;
	if (frame.kind <= FRAME_STOP) {
		stream_frame(c, &frame);
	} else if (frame.kind <= FRAME_REPLY) {
		take_fds(c, &frame, count);
		calls_frame(c, &frame);
	} else if (frame.kind == FRAME_PING) {
		channel_pong(c);
	}
	while (frame.fds.count)
		fd_drop(&frame.fds.fds[--frame.fds.count]);
	return true;
}

static void receive(struct channel *c)
{
	struct fd_queue *q = &c->fds_in;
	/* To close a descriptor of the agent's choice could block, so none is let in. */
	bool takes_fds = passes_fds(c) && !c->limit;
	size_t count = takes_fds ? MIN(QUEUE_FDS - q->count, FD_PASS_MAX) : 0;

	consume(&c->received, &c->taken);
	char *to = buf_reserve(&c->received, READ_SIZE);
	ssize_t n = takes_fds ? fd_receive(c->in.fd, to, READ_SIZE, q->fds + q->count, &count)
			      : read(c->in.fd, to, READ_SIZE);

	if (n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR))
		channel_break(c, EPIPE, "the connection has closed");
	if (n <= 0)
		return;
	q->count += count;
	c->heard += (size_t)n;
	if (c->limit && c->heard > c->limit)
		channel_break(c, EPROTO, "it sent too much");
	buf_resize(&c->received, c->received.len + (size_t)n);
	if (c->owner->heard)
		c->owner->heard(c->arg);
	while (take_frame(c))
		continue;
}

static void serve_peer(struct channel *c, uint32_t events)
{
	if (channel_backlog(c)) {
		flush(c);
		if (!channel_backlog(c) && c->owner->drained)
			c->owner->drained(c->arg);
	}
	if (!c->closed && events != EPOLLOUT)
		receive(c);
}

int channel_pump(struct channel *c, int timeout_ms)
{
	struct epoll_event events[32];
	bool due = false, worked = false;

	c->depth++;
	/* A callback that pumps gets first what had come before. */
	while (take_frame(c))
		worked = true;
	int count = worked || c->closed || c->broken.code
			    ? 0
			    : epoll_wait(c->epoll, events, COUNT(events), timeout_ms);

	worked |= count != 0;
	for (int i = 0; i < count && !c->closed && !c->broken.code; i++) {
		if (events[i].data.u32 == (uint32_t)KEY_TIMER)
			due = true;
		else if (events[i].data.u32 == KEY_PEER)
			serve_peer(c, events[i].events);
		else
			stream_ready(c, events[i].data.u32);
	}
	if (due && !c->closed)
		calls_expire(c);
	if (c->broken.code && !c->closed) {
		shut(c);
		if (c->owner->closed)
			c->owner->closed(c->arg, &c->broken);
	}
	if (c->closed) {
		channel_watch(c, &c->timer, 0, 0);
		calls_fail(c, &c->broken);
	}
	return leave(c) < 0 || !worked ? -1 : 0;
}

int channel_flush(struct channel *c, int timeout_ms)
{
	int64_t deadline = clock_ms() + timeout_ms;
	int fd = passes_fds(c) ? c->in.fd : c->out.fd;

	while (!c->broken.code && channel_backlog(c)) {
		if (fd_wait(fd, POLLOUT, timeout_ms < 0 ? -1 : clock_left(deadline)) <= 0)
			return -1;
		flush(c);
	}
	return c->broken.code || c->closed ? -1 : 0;
}
