/* The streams of a link, and their flow control. They know nothing of carriers. */
#include "base/ipc/link_private.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"

enum { CREDIT_STEP = LINK_WINDOW / 8, FULL_WINDOWS_MAX = 256 };

struct link_stream {
	LIST_ENTRY(link_stream) entry;
	uint32_t id;
	struct link_watch local;

	bool reading, stalled; /* From the descriptor, for the peer. */
	size_t in_flight;

	bool writing, ending; /* To the descriptor; the peer has ended, but bytes are pending. */
	struct link_queue pending;
	size_t owed; /* Delivered, and not yet credited. */
};

static struct link_stream *find(const struct link *l, uint32_t id)
{
	struct link_stream *s;

	LIST_FOREACH (s, &l->streams, entry)
		if (s->id == id)
			break;
	return s;
}

static void destroy(struct link *l, struct link_stream *s)
{
	link_unwatch(l, &s->local);
	LIST_REMOVE(s, entry);
	l->count[s->id & 1]--;
	buf_free(&s->pending.bytes);
	free(s);
}

static void stop_writing(struct link *l, struct link_stream *s)
{
	s->writing = false;
	link_queue_take(&s->pending, link_queue_size(&s->pending));
	link_log(l, LINK_STOP, s->id, NULL, 0);
}

static void stop_reading(struct link *l, struct link_stream *s)
{
	s->reading = false;
	link_log(l, LINK_EOF, s->id, NULL, 0);
}

/* Returns how much the descriptor took. */
static size_t deliver(struct link *l, struct link_stream *s, const void *bytes, size_t size)
{
	ssize_t n = size ? write(s->local.fd, bytes, size) : 0;

	if (n < 0 && errno != EAGAIN && errno != EINTR)
		stop_writing(l, s);
	if (n <= 0)
		return 0;
	s->owed += (size_t)n;
	if (s->owed >= CREDIT_STEP) {
		uint32_t credit = htonl((uint32_t)s->owed);

		link_log(l, LINK_CREDIT, s->id, &credit, sizeof credit);
		s->owed = 0;
	}
	return (size_t)n;
}

static size_t room(const struct link_stream *s)
{
	return s->reading && !s->stalled ? MIN(LINK_WINDOW - s->in_flight, LINK_CHUNK) : 0;
}

static void collect(struct link *l, struct link_stream *s)
{
	char chunk[LINK_CHUNK];
	ssize_t n = read(s->local.fd, chunk, room(s));

	if (n > 0) {
		s->in_flight += (size_t)n;
		link_log(l, LINK_DATA, s->id, chunk, (size_t)n);
	} else if (n == 0 || (errno != EAGAIN && errno != EINTR)) {
		stop_reading(l, s);
		if (s->writing && fd_wait(s->local.fd, POLLIN, 0) & POLLHUP)
			stop_writing(l, s);
	}
}

/* Ends every change to a stream, and may free it. */
static void settle(struct link *l, struct link_stream *s)
{
	bool pending = link_queue_size(&s->pending) > 0;

	if (s->writing && s->ending && !pending) {
		shutdown(s->local.fd, SHUT_WR);
		s->writing = false;
	}
	if (!s->reading && !s->writing)
		destroy(l, s);
	else
		link_watch(l, &s->local, (room(s) ? EPOLLIN : 0) | (pending ? EPOLLOUT : 0), s->id);
}

static void create(struct link *l, uint32_t id, int fd)
{
	struct link_stream *s = xcalloc(1, sizeof *s);
	int mode = fcntl(fd, F_GETFL) & O_ACCMODE;

	s->id = id;
	s->local.fd = fd;
	s->reading = s->writing = true;
	fd_nonblock(fd);
	LIST_INSERT_HEAD(&l->streams, s, entry);
	l->count[id & 1]++;
	if (mode == O_RDONLY)
		stop_writing(l, s);
	if (mode == O_WRONLY)
		stop_reading(l, s);
	settle(l, s);
}

void link_stream_open(struct link *l, const char *label, int fd)
{
	if (fd < 0 || l->over || l->ending || l->peer_ended || l->count[1] >= LINK_STREAMS_MAX ||
	    l->last[1] == INT32_MAX || strlen(label) > LINK_LABEL_MAX) {
		fd_drop(&fd);
		return;
	}
	uint32_t id = ++l->last[1] * 2 + 1;

	link_log(l, LINK_OPEN, id, label, strlen(label));
	create(l, id, fd);
}

static void take_open(struct link *l, uint32_t id, struct reader body)
{
	if (id & 1 || id / 2 != l->last[0] + 1 || body.left > LINK_LABEL_MAX ||
	    memchr(body.at, '\0', body.left)) {
		link_nonsense(l);
		return;
	}
	AUTO_FREE char *label = xstrndup((const char *)body.at, body.left);
	bool may = l->owner->accept && !l->ending && l->count[0] < LINK_STREAMS_MAX;

	l->last[0]++;
	int fd = may ? l->owner->accept(l->arg, label) : -1;

	if (fd >= 0) {
		create(l, id, fd);
	} else {
		link_log(l, LINK_STOP, id, NULL, 0);
		link_log(l, LINK_EOF, id, NULL, 0);
	}
}

static bool holds_too_much(const struct link *l)
{
	const struct link_stream *s;
	size_t held = 0;

	if (link_streams(l) <= FULL_WINDOWS_MAX)
		return false;
	LIST_FOREACH (s, &l->streams, entry)
		held += link_queue_size(&s->pending);
	return held > (size_t)FULL_WINDOWS_MAX * LINK_WINDOW;
}

static void take_data(struct link *l, struct link_stream *s, struct reader data)
{
	size_t before = link_queue_size(&s->pending);

	if (s->ending || before + s->owed + data.left > LINK_WINDOW) {
		link_nonsense(l);
		return;
	}
	if (!before)
		reader_take(&data, deliver(l, s, data.at, data.left));
	if (!s->writing || !data.left)
		return;
	buf_add(&s->pending.bytes, data.at, data.left);
	if (holds_too_much(l))
		link_break(l, EPROTO, "the other side sent too much that nothing reads");
}

static void take_credit(struct link *l, struct link_stream *s, struct reader body)
{
	uint32_t credit = reader_u32(&body);

	if (body.bad || body.left || credit > s->in_flight)
		link_nonsense(l);
	else
		s->in_flight -= credit;
}

static void take_stop(struct link_stream *s)
{
	shutdown(s->local.fd, SHUT_RD);
	s->reading = false;
}

void link_stream_frame(struct link *l, enum link_kind kind, uint32_t id, struct reader body)
{
	struct link_stream *s = find(l, id);

	if (kind == LINK_OPEN) {
		take_open(l, id, body);
		return;
	}
	/* One that has closed here may have had frames on their way. */
	if (id < 2 || id / 2 > l->last[id & 1])
		link_nonsense(l);
	if (!s)
		return;
	if (kind == LINK_DATA && s->writing)
		take_data(l, s, body);
	else if (kind == LINK_CREDIT)
		take_credit(l, s, body);
	else if (kind == LINK_EOF)
		s->ending = true;
	else if (kind == LINK_STOP)
		take_stop(s);
	settle(l, s);
}

void link_stream_ready(struct link *l, uint32_t id, bool may_read)
{
	struct link_stream *s = find(l, id);

	if (!s)
		return;
	link_queue_take(&s->pending,
			deliver(l, s, link_queue_front(&s->pending), link_queue_size(&s->pending)));
	if (room(s) && may_read)
		collect(l, s);
	else if (room(s))
		s->stalled = l->stalled = true;
	settle(l, s);
}

void link_stream_resume_all(struct link *l)
{
	l->stalled = false;
	for (struct link_stream *s = LIST_FIRST(&l->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		s->stalled = false;
		settle(l, s);
	}
}

void link_stream_finish_all(struct link *l)
{
	for (struct link_stream *s = LIST_FIRST(&l->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		take_stop(s);
		s->ending = true;
		settle(l, s);
	}
}

void link_stream_close_all(struct link *l)
{
	for (struct link_stream *s = LIST_FIRST(&l->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		destroy(l, s);
	}
}
