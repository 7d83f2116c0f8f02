#include "backends/link/private.h"

#include <string.h>
#include <sys/epoll.h>

#include "base/fd.h"
#include "base/mem.h"

/* A frame starts with its type (1 byte), descriptor count (1), id (4) and body's size (4). */
enum { HEAD_SIZE = 10, READ_SIZE = 64 << 10, BACKLOG_MAX = 64 << 20 };

void link_watch(struct link *link, struct watched *w, uint32_t events, uint32_t key)
{
	struct epoll_event event = { .events = events, .data.u32 = key };
	/*
	 * An idle descriptor leaves the set, since a hang-up is reported whether asked for or not.
	 */
	int op = !w->events ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;

	if (events == w->events)
		return;
	if (epoll_ctl(link->epoll, op, w->fd, &event) < 0 && events)
		link->broken = errno;
	w->events = events;
}

static void queue_shift(struct fd_queue *q, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fd_drop(&q->fds[i]);
	q->count -= count;
	memmove(q->fds, q->fds + count, q->count * sizeof *q->fds);
}

static void detach(struct link *link)
{
	link_watch(link, &link->in, 0, 0);
	link_watch(link, &link->out, 0, 0);
	fd_drop(&link->in.fd);
	fd_drop(&link->out.fd);
	buf_free(&link->received);
	buf_free(&link->unsent);
	queue_shift(&link->fds_in, link->fds_in.count);
	queue_shift(&link->fds_out, link->fds_out.count);
}

int link_move(struct link *link, int in, int out)
{
	detach(link);
	link->in.fd = in;
	link->out.fd = out;
	link->broken = fd_nonblock(in) < 0 || fd_nonblock(out) < 0 ? errno : 0;
	link_watch(link, &link->in, EPOLLIN, 0);
	errno = link->broken;
	return link->broken ? -1 : 0;
}

struct link *link_new(int in, int out, bool passes, link_handler *handler, void *arg)
{
	struct link *link = xcalloc(1, sizeof *link);

	link->epoll = epoll_create1(EPOLL_CLOEXEC);
	link->in.fd = link->out.fd = -1;
	link->passes = passes;
	link->handler = handler;
	link->arg = arg;
	if (link_move(link, in, out) < 0) {
		int cause = errno;

		link_free(link);
		errno = cause;
		return NULL;
	}
	return link;
}

void link_free(struct link *link)
{
	if (!link)
		return;
	link_stream_close_all(link);
	detach(link);
	fd_drop(&link->epoll);
	free(link);
}

int link_fd(const struct link *link)
{
	return link->epoll;
}

/* Descriptors go ahead of their frames if need be: the receiver keeps them in order. */
static ssize_t write_some(struct link *link)
{
	struct fd_queue *q = &link->fds_out;
	size_t count = q->count < FD_PASS_MAX ? q->count : FD_PASS_MAX;

	if (!count)
		return write(link->out.fd, link->unsent.data, link->unsent.len);
	size_t size = count < q->count ? 1 : link->unsent.len;
	ssize_t n = fd_send(link->out.fd, link->unsent.data, size, q->fds, count);

	if (n > 0)
		queue_shift(q, count);
	return n;
}

static void flush(struct link *link)
{
	while (link->unsent.len) {
		ssize_t n = write_some(link);

		if (n < 0 && (errno == EAGAIN || errno == EINTR))
			break;
		/* A peer that has gone is noticed by reading, after its last words. */
		buf_consume(&link->unsent, n < 0 ? link->unsent.len : (size_t)n);
	}
	if (link->unsent.len > BACKLOG_MAX)
		link->broken = EPROTO;
	link_watch(link, &link->out, link->unsent.len ? EPOLLOUT : 0, 0);
}

static void add_head(struct link *link, enum frame_type type, size_t fds, uint32_t id, size_t size)
{
	buf_putc(&link->unsent, (char)type);
	buf_putc(&link->unsent, (char)fds);
	wire_number(&link->unsent, id);
	wire_number(&link->unsent, (uint32_t)size);
}

void link_frame(struct link *link, enum frame_type type, uint32_t id, const void *body, size_t size)
{
	add_head(link, type, 0, id, size);
	if (size)
		buf_add(&link->unsent, body, size);
	flush(link);
}

void link_send(struct link *link, enum frame_type type, uint32_t id, const struct buf *body)
{
	link_frame(link, type, id, body ? body->data : NULL, body ? body->len : 0);
}

size_t link_backlog(const struct link *link)
{
	return link->unsent.len;
}

uint32_t link_send_fds(struct link *link, enum frame_type type, uint32_t id, const struct buf *body,
		       const int *fds, size_t count)
{
	uint32_t first = link->last_stream + 1;
	size_t size = body ? body->len : 0;

	if (link->fds_out.count + count > QUEUE_FDS) {
		while (count)
			close(fds[--count]);
	}
	add_head(link, type, count, id, size + (count && !link->passes ? 4 : 0));
	if (count && !link->passes)
		wire_number(&link->unsent, first);
	if (size)
		buf_add(&link->unsent, body->data, size);
	for (size_t i = 0; i < count; i++) {
		if (link->passes)
			link->fds_out.fds[link->fds_out.count++] = fds[i];
		else
			link_stream_offer(link, ++link->last_stream, fds[i]);
	}
	flush(link);
	return link->passes ? 0 : first;
}

static void take_fds(struct link *link, struct frame *frame, size_t count)
{
	if (link->passes) {
		count = count < link->fds_in.count ? count : link->fds_in.count;
		for (size_t i = 0; i < count; i++)
			frame->fds[i] = fd_take(&link->fds_in.fds[i]);
		queue_shift(&link->fds_in, count);
	} else if (count) {
		uint32_t first = reader_u32(&frame->body);

		for (uint32_t i = 0; i < count; i++)
			frame->fds[i] = link_stream_accept(link, first + i);
	}
}

/* Handles the frame at the start of r. False if it is not all there. */
static bool dispatch(struct link *link, struct reader *r)
{
	struct frame frame = { .type = reader_u8(r), .fds = { -1, -1, -1, -1 } };
	size_t count = reader_u8(r);

	frame.id = reader_u32(r);
	frame.body.left = reader_u32(r);
	if (frame.type < FRAME_DATA || frame.type > FRAME_ACCEPTED || count > FRAME_FDS ||
	    frame.body.left > FRAME_MAX)
		link->broken = EPROTO;
	frame.body.at = reader_take(r, frame.body.left);
	if (link->broken || r->bad)
		return false;
	take_fds(link, &frame, count);
	if (frame.type <= FRAME_STOP)
		link_stream_frame(link, &frame);
	else
		link->handler(link->arg, &frame);
	for (size_t i = 0; i < FRAME_FDS; i++)
		fd_drop(&frame.fds[i]);
	return true;
}

static ssize_t read_some(struct link *link, char *to)
{
	struct fd_queue *q = &link->fds_in;
	size_t count = QUEUE_FDS - q->count;

	if (!link->passes)
		return read(link->in.fd, to, READ_SIZE);
	count = count < FD_PASS_MAX ? count : FD_PASS_MAX;
	ssize_t n = fd_receive(link->in.fd, to, READ_SIZE, q->fds + q->count, &count);

	if (n > 0)
		q->count += count;
	return n;
}

static void receive(struct link *link)
{
	struct buf *b = &link->received;
	ssize_t n = read_some(link, buf_reserve(b, READ_SIZE));
	size_t used = 0;

	if (n <= 0) {
		if (n == 0 || (errno != EAGAIN && errno != EINTR))
			link->broken = EPIPE;
		return;
	}
	buf_resize(b, b->len + (size_t)n);
	while (b->len - used >= HEAD_SIZE) {
		struct reader r = { .at = (uint8_t *)b->data + used, .left = b->len - used };

		if (!dispatch(link, &r))
			break;
		used = b->len - r.left;
	}
	buf_consume(b, used);
}

int link_work(struct link *link)
{
	struct epoll_event events[32];
	int count = link->broken ? 0 : epoll_wait(link->epoll, events, COUNT(events), 0);

	for (int i = 0; i < count && !link->broken; i++) {
		if (events[i].data.u32) {
			link_stream_ready(link, events[i].data.u32);
		} else {
			flush(link);
			receive(link);
		}
	}
	errno = link->broken;
	return link->broken ? -1 : 0;
}
