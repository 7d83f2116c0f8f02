#include "base/ipc/stream.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/ipc/private.h"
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

static struct stream *find(const struct channel *c, uint32_t id)
{
	struct stream *s;

	LIST_FOREACH (s, &c->streams, entry)
		if (s->id == id)
			break;
	return s;
}

static void destroy(struct channel *c, struct stream *s)
{
	channel_watch(c, &s->local, 0, s->id);
	fd_drop(&s->local.fd);
	LIST_REMOVE(s, entry);
	c->stream_count--;
	buf_free(&s->pending);
	free(s);
}

static void stop_writing(struct channel *c, struct stream *s)
{
	s->writing = false;
	buf_free(&s->pending);
	channel_frame(c, FRAME_STOP, s->id, NULL, 0);
}

static void stop_reading(struct channel *c, struct stream *s)
{
	s->reading = false;
	channel_frame(c, FRAME_END, s->id, NULL, 0);
}

static void give_credit(struct channel *c, const struct stream *s, size_t size)
{
	uint32_t credit = htonl((uint32_t)size);

	if (size)
		channel_frame(c, FRAME_CREDIT, s->id, &credit, sizeof credit);
}

static void deliver(struct channel *c, struct stream *s)
{
	ssize_t n = s->pending.len ? write(s->local.fd, s->pending.data, s->pending.len) : 0;

	if (n < 0 && errno != EAGAIN && errno != EINTR) {
		stop_writing(c, s);
	} else if (n > 0) {
		buf_consume(&s->pending, (size_t)n);
		give_credit(c, s, (size_t)n);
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

static void collect(struct channel *c, struct stream *s)
{
	char chunk[CHUNK];
	ssize_t n = read(s->local.fd, chunk, room(s));

	if (n > 0) {
		s->sent += (size_t)n;
		channel_frame(c, FRAME_DATA, s->id, chunk, (size_t)n);
	} else if (n == 0 || (errno != EAGAIN && errno != EINTR)) {
		stop_reading(c, s);
		if (s->writing && fd_wait(s->local.fd, POLLIN, 0) & POLLHUP)
			stop_writing(c, s);
	}
}

/* Ends every change to a stream, and may free it. */
static void settle(struct channel *c, struct stream *s)
{
	if (c->paused) {
		channel_watch(c, &s->local, 0, s->id);
		return;
	}
	deliver(c, s);
	if (!s->reading && !s->writing && s->sent == s->delivered)
		destroy(c, s);
	else
		channel_watch(c, &s->local,
			      (room(s) ? EPOLLIN : 0) | (s->pending.len ? EPOLLOUT : 0), s->id);
}

static struct stream *create(struct channel *c, uint32_t id, int fd)
{
	struct stream *s = xcalloc(1, sizeof *s);

	s->id = id;
	s->local.fd = fd;
	s->reading = s->writing = true;
	fd_nonblock(fd);
	LIST_INSERT_HEAD(&c->streams, s, entry);
	c->stream_count++;
	return s;
}

void stream_offer(struct channel *c, uint32_t id, int fd)
{
	struct stream *s = create(c, id, fd);
	int mode = fcntl(fd, F_GETFL) & O_ACCMODE;

	if (mode == O_RDONLY)
		stop_writing(c, s);
	if (mode == O_WRONLY)
		stop_reading(c, s);
	settle(c, s);
}

int stream_accept(struct channel *c, uint32_t id)
{
	int pair[2];

	if (id <= c->last_stream || id == (uint32_t)KEY_TIMER) {
		channel_break(c, EPROTO, "it sent nonsense");
		return -1;
	}
	c->last_stream = id;
	if (c->stream_count >= STREAMS_MAX ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
		channel_frame(c, FRAME_STOP, id, NULL, 0);
		channel_frame(c, FRAME_END, id, NULL, 0);
		return -1;
	}
	settle(c, create(c, id, pair[0]));
	return pair[1];
}

void stream_ready(struct channel *c, uint32_t id)
{
	struct stream *s = find(c, id);

	if (!s || c->paused)
		return;
	if (room(s))
		collect(c, s);
	settle(c, s);
}

static void take_data(struct channel *c, struct stream *s, const struct reader *data)
{
	size_t before = s->pending.len;

	if (before + data->left > WINDOW) {
		channel_break(c, EPROTO, "it sent nonsense");
		return;
	}
	buf_add(&s->pending, data->at, data->left);
	if (c->filter && data->left) {
		size_t kept = c->filter(c->arg, s->id, s->pending.data + before, data->left);

		buf_resize(&s->pending, before + kept);
		give_credit(c, s, data->left - kept);
	}
}

void stream_filter(struct channel *c, stream_filter_fn *filter)
{
	c->filter = filter;
}

void stream_frame(struct channel *c, struct frame *frame)
{
	struct stream *s = find(c, frame->id);

	if (!s)
		return;
	if (frame->kind == FRAME_DATA && s->writing) {
		take_data(c, s, &frame->body);
	} else if (frame->kind == FRAME_CREDIT) {
		s->delivered += reader_u32(&frame->body);
		s->delivered = s->delivered < s->sent ? s->delivered : s->sent;
	} else if (frame->kind == FRAME_END) {
		s->ending = true;
	} else if (frame->kind == FRAME_STOP) {
		shutdown(s->local.fd, SHUT_RD);
		s->reading = false;
		s->delivered = s->sent;
	}
	settle(c, s);
}

void stream_close_all(struct channel *c)
{
	for (struct stream *s = LIST_FIRST(&c->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		destroy(c, s);
	}
}

bool stream_drained(struct channel *c, uint32_t stream)
{
	struct stream *s = find(c, stream);

	if (!s)
		return true;
	/* A process left in the background may write for ever, so the wait has a bound. */
	if (!s->drain_to)
		s->drain_to = s->sent + HELD_MAX;
	if (s->delivered >= s->drain_to)
		return true;
	return s->sent == s->delivered && !(s->reading && fd_wait(s->local.fd, POLLIN, 0) > 0);
}

void stream_pause(struct channel *c, bool paused)
{
	c->paused = paused;
	for (struct stream *s = LIST_FIRST(&c->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		settle(c, s);
	}
}

uint32_t stream_last(const struct channel *c)
{
	return c->last_stream;
}

void stream_count(const struct channel *c, size_t *streams, size_t *bytes)
{
	*streams = c->stream_count;
	*bytes = c->heard;
}

int stream_adopt(struct channel *c, uint32_t stream)
{
	c->paused = true;
	return stream_accept(c, stream);
}

void stream_describe(const struct channel *c, struct buf *out)
{
	const struct stream *s;

	buf_number(out, c->last_stream, 4);
	LIST_FOREACH (s, &c->streams, entry)
		buf_number(out, s->id, 4);
}

static bool is_listed(struct reader ids, uint32_t id)
{
	while (ids.left >= 4)
		if (reader_u32(&ids) == id)
			return true;
	return false;
}

void stream_rejoin(struct channel *c, struct bytes theirs)
{
	struct reader kept = { .at = theirs.data, .left = theirs.size };
	uint32_t last = reader_u32(&kept);

	/* Ids are never used twice, even by guests that were restored from one snapshot. */
	if (last > c->last_stream)
		c->last_stream = last;
	for (struct stream *s = LIST_FIRST(&c->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		if (!is_listed(kept, s->id)) {
			destroy(c, s);
			continue;
		}
		s->sent = s->delivered = s->drain_to = 0;
		buf_free(&s->pending);
		if (!s->reading)
			stop_reading(c, s);
		if (!s->writing)
			stop_writing(c, s);
	}
}
