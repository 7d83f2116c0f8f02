#include "session/protocol/jsonl.h"

#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

enum { READ_STEP = 32768, QUEUED_FDS = 128, KEPT_ROOM = 4 * READ_STEP };

/* Descriptors travel with or ahead of their message's bytes, and are matched up by order. */
struct fd_queue {
	int fds[QUEUED_FDS];
	size_t count;
};

struct jsonl {
	int sock;
	struct event *readable, *writable; /* NULL without a loop. */
	struct jsonl_handlers on;
	void *arg;
	struct buf in, out;
	size_t scanned; /* How much of `in` is known to hold no newline. */
	size_t sent;    /* How much of `out` has been written. */
	struct fd_queue fds_in, fds_out;
	bool deaf;     /* The peer reads no more, but what it sent still counts. */
	bool broken;   /* To be closed at the next chance. */
	bool closed;   /* The owner has been told. */
	bool handling; /* A handler runs, so freeing has to wait. */
	bool freed;
};

void jsonl_message_init(struct jsonl_message *m)
{
	m->body = NULL;
	for (size_t i = 0; i < JSONL_FDS; i++)
		m->fds[i] = -1;
}

void jsonl_message_free(struct jsonl_message *m)
{
	js_drop(&m->body);
	for (size_t i = 0; i < JSONL_FDS; i++)
		fd_drop(&m->fds[i]);
}

/* Moves the first count descriptors to `to`, or closes them if it is NULL. */
static void queue_shift(struct fd_queue *q, int *to, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (to)
			to[i] = q->fds[i];
		else
			close(q->fds[i]);
	}
	q->count -= count;
	memmove(q->fds, q->fds + count, q->count * sizeof *q->fds);
}

size_t jsonl_backlog(const struct jsonl *c)
{
	return c->out.len - c->sent;
}

static void consume(struct buf *b, size_t size)
{
	if (size == b->len && b->room > KEPT_ROOM)
		buf_free(b);
	else
		buf_consume(b, size);
}

static void write_some(struct jsonl *c)
{
	while (jsonl_backlog(c) > 0) {
		size_t fds = MIN(c->fds_out.count, FD_PASS_MAX);
		size_t size = fds < c->fds_out.count ? 1 : jsonl_backlog(c);
		ssize_t n = fd_send(c->sock, c->out.data + c->sent, size, c->fds_out.fds, fds);

		if (n < 0 && errno == EAGAIN)
			break;
		c->deaf = n < 0;
		c->broken |= n < 0 && errno != EPIPE && errno != ECONNRESET;
		c->sent += c->deaf ? jsonl_backlog(c) : (size_t)n;
		queue_shift(&c->fds_out, NULL, fds);
	}
	if (c->sent > c->out.len / 2) {
		consume(&c->out, c->sent);
		c->sent = 0;
	}
	if (c->writable && jsonl_backlog(c) > 0)
		event_add(c->writable, NULL);
}

void jsonl_send_fds(struct jsonl *c, json_t *body, const int *fds, size_t count)
{
	AUTO_JSON json_t *owned = body;
	bool waiting = jsonl_backlog(c) > 0;

	if (c->deaf || c->broken || !json_is_object(owned))
		return;
	c->broken = jsonl_backlog(c) > JSONL_BACKLOG_MAX || count > JSONL_FDS ||
		    c->fds_out.count + count > QUEUED_FDS;
	for (size_t i = 0; i < count && !c->broken; i++) {
		int copy = fcntl(fds[i], F_DUPFD_CLOEXEC, 3);

		c->broken = copy < 0;
		if (copy >= 0)
			c->fds_out.fds[c->fds_out.count++] = copy;
	}
	if (!c->broken) {
		if (count > 0)
			js_set_int(owned, "fds", (int64_t)count);
		else
			json_object_del(owned, "fds");
		js_line(&c->out, owned);
		if (!waiting)
			write_some(c);
	}
	if (c->broken && c->readable)
		event_active(c->readable, EV_READ, 0);
}

void jsonl_send(struct jsonl *c, json_t *body)
{
	jsonl_send_fds(c, body, NULL, 0);
}

static void deliver(struct jsonl *c, const char *line, size_t len)
{
	struct jsonl_message m;

	if (strspn(line, " \t\r") >= len)
		return;
	jsonl_message_init(&m);
	m.body = json_loadb(line, len, JSON_ALLOW_NUL, NULL);
	uint64_t fds = (uint64_t)js_int(m.body, "fds", 0);
	if (json_is_object(m.body) && fds <= JSONL_FDS && fds <= c->fds_in.count) {
		queue_shift(&c->fds_in, m.fds, (size_t)fds);
		c->on.message(c->arg, &m);
	} else {
		c->broken = true;
	}
	jsonl_message_free(&m);
}

static void read_some(struct jsonl *c)
{
	size_t fds = QUEUED_FDS - c->fds_in.count, done = 0;
	ssize_t n = fd_receive(c->sock, buf_reserve(&c->in, READ_STEP), READ_STEP,
			       c->fds_in.fds + c->fds_in.count, &fds);
	const char *end;

	c->fds_in.count += fds;
	if (n <= 0) {
		c->broken |= n == 0 || errno != EAGAIN;
		return;
	}
	buf_resize(&c->in, c->in.len + (size_t)n);
	while (!c->broken && !c->freed &&
	       (end = memchr(c->in.data + c->scanned, '\n', c->in.len - c->scanned))) {
		c->scanned = (size_t)(end - c->in.data) + 1;
		deliver(c, c->in.data + done, c->scanned - 1 - done);
		done = c->scanned;
	}
	consume(&c->in, done);
	c->scanned = c->in.len;
	c->broken |= c->in.len > JSONL_LINE_MAX;
}

/* Returns -1 if the channel is closed or gone. */
static int serve(struct jsonl *c, bool readable, bool writable)
{
	c->handling = true;
	if (writable && !c->broken) {
		write_some(c);
		if (jsonl_backlog(c) == 0 && c->on.drained)
			c->on.drained(c->arg);
	}
	if (readable && !c->broken && !c->freed)
		read_some(c);
	if (c->broken && !c->closed && !c->freed) {
		c->closed = true;
		if (c->readable) {
			event_del(c->readable);
			event_del(c->writable);
		}
		c->on.closed(c->arg);
	}
	c->handling = false;
	if (!c->freed)
		return c->closed ? -1 : 0;
	jsonl_free(c);
	return -1;
}

static void on_ready(UNUSED int fd, short what, void *arg)
{
	serve(arg, what & EV_READ, what & EV_WRITE);
}

struct jsonl *jsonl_new(struct event_base *loop, int sock, const struct jsonl_handlers *on,
			void *arg)
{
	struct jsonl *c = xcalloc(1, sizeof *c);

	c->sock = sock;
	c->on = *on;
	c->arg = arg;
	fd_nonblock(sock);
	if (loop) {
		c->readable = event_new(loop, sock, EV_READ | EV_PERSIST, on_ready, c);
		c->writable = event_new(loop, sock, EV_WRITE, on_ready, c);
		event_add(c->readable, NULL);
	}
	return c;
}

void jsonl_pause(struct jsonl *c, bool paused)
{
	if (paused)
		event_del(c->readable);
	else if (!c->closed)
		event_add(c->readable, NULL);
}

int jsonl_socket(const struct jsonl *c)
{
	return c->sock;
}

int jsonl_pump(struct jsonl *c, int timeout_ms)
{
	short wanted = jsonl_backlog(c) > 0 ? POLLIN | POLLOUT : POLLIN;
	int ready = c->broken ? POLLIN : fd_wait(c->sock, wanted, timeout_ms);

	return ready <= 0 || c->handling ? -1 : serve(c, ready & ~POLLOUT, ready & POLLOUT);
}

int jsonl_flush(struct jsonl *c, int timeout_ms)
{
	int64_t deadline = clock_ms() + timeout_ms;

	while (!c->broken && jsonl_backlog(c) > 0) {
		if (fd_wait(c->sock, POLLOUT, timeout_ms < 0 ? -1 : clock_left(deadline)) <= 0)
			return -1;
		write_some(c);
	}
	return c->broken || c->deaf ? -1 : 0;
}

void jsonl_free(struct jsonl *c)
{
	if (!c)
		return;
	c->freed = true;
	if (c->readable) {
		event_free(mem_take(&c->readable));
		event_free(mem_take(&c->writable));
	}
	if (c->handling)
		return;
	queue_shift(&c->fds_in, NULL, c->fds_in.count);
	queue_shift(&c->fds_out, NULL, c->fds_out.count);
	buf_free(&c->in);
	buf_free(&c->out);
	close(c->sock);
	free(c);
}
