#include "backends/link/private.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"

enum {
	WINDOW = 128 << 10, /* The most that may be sent and not yet delivered. */
	CHUNK = 32 << 10,
	STREAMS_MAX = 512,
	HELD_MAX = 128 << 10, /* More than a pipe or a pty holds. */
};

struct stream {
	LIST_ENTRY(stream) entry;
	uint32_t id;
	struct watched local;

	bool reading; /* From the descriptor, for the peer. */
	uint64_t sent, delivered, drain_to;

	bool writing, ending; /* To the descriptor; the peer has ended, but bytes are pending. */
	struct buf pending;
};

static struct stream *find(const struct link *link, uint32_t id)
{
	struct stream *s;

	LIST_FOREACH (s, &link->streams, entry)
		if (s->id == id)
			break;
	return s;
}

static void destroy(struct link *link, struct stream *s)
{
	link_watch(link, &s->local, 0, s->id);
	fd_drop(&s->local.fd);
	LIST_REMOVE(s, entry);
	link->stream_count--;
	buf_free(&s->pending);
	free(s);
}

static void stop_writing(struct link *link, struct stream *s)
{
	s->writing = false;
	buf_free(&s->pending);
	link_frame(link, FRAME_STOP, s->id, NULL, 0);
}

static void stop_reading(struct link *link, struct stream *s)
{
	s->reading = false;
	link_frame(link, FRAME_END, s->id, NULL, 0);
}

static void give_credit(struct link *link, const struct stream *s, size_t size)
{
	uint32_t credit = htonl((uint32_t)size);

	if (size)
		link_frame(link, FRAME_CREDIT, s->id, &credit, sizeof credit);
}

static void deliver(struct link *link, struct stream *s)
{
	ssize_t n = s->pending.len ? write(s->local.fd, s->pending.data, s->pending.len) : 0;

	if (n < 0 && errno != EAGAIN && errno != EINTR) {
		stop_writing(link, s);
	} else if (n > 0) {
		buf_consume(&s->pending, (size_t)n);
		give_credit(link, s, (size_t)n);
	}
	if (s->writing && s->ending && !s->pending.len) {
		shutdown(s->local.fd, SHUT_WR);
		s->writing = false;
	}
}

static size_t room(const struct stream *s)
{
	size_t left = WINDOW - (size_t)(s->sent - s->delivered);

	return !s->reading ? 0 : left < CHUNK ? left : CHUNK;
}

static void collect(struct link *link, struct stream *s)
{
	char chunk[CHUNK];
	ssize_t n = read(s->local.fd, chunk, room(s));

	if (n > 0) {
		s->sent += (size_t)n;
		link_frame(link, FRAME_DATA, s->id, chunk, (size_t)n);
	} else if (n == 0 || (errno != EAGAIN && errno != EINTR)) {
		stop_reading(link, s);
		if (s->writing && fd_wait(s->local.fd, POLLIN, 0) & POLLHUP)
			stop_writing(link, s);
	}
}

/* Ends every change to a stream, and may free it. */
static void settle(struct link *link, struct stream *s)
{
	if (link->hushed) {
		link_watch(link, &s->local, 0, s->id);
		return;
	}
	deliver(link, s);
	if (!s->reading && !s->writing && s->sent == s->delivered)
		destroy(link, s);
	else
		link_watch(link, &s->local,
			   (room(s) ? EPOLLIN : 0) | (s->pending.len ? EPOLLOUT : 0), s->id);
}

static struct stream *create(struct link *link, uint32_t id, int fd)
{
	struct stream *s = xcalloc(1, sizeof *s);

	s->id = id;
	s->local.fd = fd;
	s->reading = s->writing = true;
	fd_nonblock(fd);
	LIST_INSERT_HEAD(&link->streams, s, entry);
	link->stream_count++;
	return s;
}

void link_stream_offer(struct link *link, uint32_t id, int fd)
{
	struct stream *s = create(link, id, fd);
	int mode = fcntl(fd, F_GETFL) & O_ACCMODE;

	if (mode == O_RDONLY)
		stop_writing(link, s);
	if (mode == O_WRONLY)
		stop_reading(link, s);
	settle(link, s);
}

int link_stream_accept(struct link *link, uint32_t id)
{
	int pair[2];

	if (id <= link->last_stream) {
		link->broken = EPROTO;
		return -1;
	}
	link->last_stream = id;
	if (link->stream_count >= STREAMS_MAX ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
		link_frame(link, FRAME_STOP, id, NULL, 0);
		link_frame(link, FRAME_END, id, NULL, 0);
		return -1;
	}
	settle(link, create(link, id, pair[0]));
	return pair[1];
}

void link_stream_ready(struct link *link, uint32_t id)
{
	struct stream *s = find(link, id);

	if (!s || link->hushed)
		return;
	if (room(s))
		collect(link, s);
	settle(link, s);
}

static void take_data(struct link *link, struct stream *s, const struct reader *data)
{
	size_t before = s->pending.len;

	if (before + data->left > WINDOW) {
		link->broken = EPROTO;
		return;
	}
	buf_add(&s->pending, data->at, data->left);
	if (link->sift && data->left) {
		size_t kept = link->sift(link->arg, s->id, s->pending.data + before, data->left);

		buf_resize(&s->pending, before + kept);
		give_credit(link, s, data->left - kept);
	}
}

void link_sift(struct link *link, link_sifter *sift)
{
	link->sift = sift;
}

void link_stream_frame(struct link *link, struct frame *frame)
{
	struct stream *s = find(link, frame->id);

	if (!s)
		return;
	if (frame->type == FRAME_DATA && s->writing) {
		take_data(link, s, &frame->body);
	} else if (frame->type == FRAME_CREDIT) {
		s->delivered += reader_u32(&frame->body);
		s->delivered = s->delivered < s->sent ? s->delivered : s->sent;
	} else if (frame->type == FRAME_END) {
		s->ending = true;
	} else if (frame->type == FRAME_STOP) {
		shutdown(s->local.fd, SHUT_RD);
		s->reading = false;
		s->delivered = s->sent;
	}
	settle(link, s);
}

void link_stream_close_all(struct link *link)
{
	for (struct stream *s = LIST_FIRST(&link->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		destroy(link, s);
	}
}

bool link_drained(struct link *link, uint32_t stream)
{
	struct stream *s = find(link, stream);

	if (!s)
		return true;
	/* A process left in the background may write for ever, so the wait has a bound. */
	if (!s->drain_to)
		s->drain_to = s->sent + HELD_MAX;
	if (s->delivered >= s->drain_to)
		return true;
	return s->sent == s->delivered && !(s->reading && fd_wait(s->local.fd, POLLIN, 0) > 0);
}

void link_hush(struct link *link, bool hushed)
{
	link->hushed = hushed;
	for (struct stream *s = LIST_FIRST(&link->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		settle(link, s);
	}
}

void link_describe(const struct link *link, struct buf *out)
{
	struct stream *s;

	wire_number(out, link->last_stream);
	wire_number(out, link->stream_count);
	LIST_FOREACH (s, &link->streams, entry)
		wire_number(out, s->id);
}

void link_rejoin(struct link *link, struct reader *theirs)
{
	uint32_t last = reader_u32(theirs);
	struct reader kept = wire_take_list(theirs);

	/* Ids are never used twice, even by guests that were restored from one snapshot. */
	if (last > link->last_stream)
		link->last_stream = last;
	for (struct stream *s = LIST_FIRST(&link->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		if (!wire_list_has(kept, s->id)) {
			destroy(link, s);
			continue;
		}
		s->sent = s->delivered = s->drain_to = 0;
		buf_free(&s->pending);
		if (!s->reading)
			stop_reading(link, s);
		if (!s->writing)
			stop_writing(link, s);
	}
}
