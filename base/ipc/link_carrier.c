/* One carrier's share of a link: greetings, acknowledgements, replay and keep-alives. */
#include "base/ipc/link_private.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/fd.h"

enum {
	NOISE_MAX = 64 << 10,
	READ_SIZE = 128 << 10,
	UNSENT_MAX = 64 << 10, /* Little, so that a key press does not queue behind a download. */
	UNACKNOWLEDGED_MAX = 4 << 20,
	TELL_BYTES = 256 << 10,
	TELL_MS = 40, /* An acknowledgement waits this long for a frame to travel with. */
	BEAT_MIN_MS = 10,
};

static uint64_t log_end(const struct link *l)
{
	return l->acknowledged + link_backlog(l);
}

static const uint8_t *log_at(const struct link *l, uint64_t position)
{
	return byte_queue_front(&l->log) + (position - l->acknowledged);
}

/* Where the frame at this position of our own log ends. */
static uint64_t frame_after(const struct link *l, uint64_t position)
{
	const uint8_t *head = log_at(l, position);

	return position + LINK_HEAD + ((size_t)head[LINK_HEAD - 2] << 8 | head[LINK_HEAD - 1]);
}

void link_carrier_drop(struct link *l)
{
	struct link_carrier *c = &l->carrier;

	link_unwatch(l, &c->in);
	link_unwatch(l, &c->out);
	buf_free(&c->received.bytes);
	buf_free(&c->preface);
	*c = (struct link_carrier){ .in.fd = -1, .out.fd = -1 };
	c->written = c->frame_end = l->acknowledged;
}

static void lose(struct link *l, int code, const char *why)
{
	link_carrier_drop(l);
	err_set(&l->loss, 0, "%s", why);
	l->loss.code = code;
}

void link_carrier_start(struct link *l, int in, int out)
{
	struct link_carrier *c = &l->carrier;

	link_carrier_drop(l);
	l->loss.code = 0;
	c->in.fd = in;
	c->out.fd = out >= 0 ? out : fcntl(in, F_DUPFD_CLOEXEC, 3);
	if (fd_nonblock(c->in.fd) < 0 || fd_nonblock(c->out.fd) < 0) {
		lose(l, EPIPE, "the connection cannot be used");
		return;
	}
	c->heard_at = c->spoke_at = clock_ms();
	buf_puts(&c->preface, LINK_MAGIC);
	buf_number(&c->preface, LINK_VERSION, 1);
	buf_number(&c->preface, l->id, 8);
	buf_number(&c->preface, l->peer, 8);
	buf_number(&c->preface, (uint32_t)l->owner->silence_ms, 4);
	buf_number(&c->preface, l->acknowledged, 8);
	link_watch(l, &c->in, EPOLLIN, LINK_KEY_CARRIER);
	/* Before anything is read, so that a peer that is refused can tell why. */
	link_carrier_write(l);
}

bool link_carrier_is_full(const struct link *l)
{
	return log_end(l) - l->carrier.written >= UNSENT_MAX ||
	       link_backlog(l) >= UNACKNOWLEDGED_MAX;
}

static struct reader unread(const struct link_carrier *c)
{
	return (struct reader){ byte_queue_front(&c->received), byte_queue_size(&c->received), 0 };
}

/* True if the peer's greeting is next. The end is kept, as it may be the start of one. */
static bool skip_noise(struct link *l)
{
	struct link_carrier *c = &l->carrier;
	struct reader r = unread(c);
	const uint8_t *magic = memmem(r.at, r.left, LINK_MAGIC, strlen(LINK_MAGIC));
	size_t noise = magic ? (size_t)(magic - r.at) : r.left - MIN(r.left, strlen(LINK_MAGIC));

	byte_queue_take(&c->received, noise);
	c->skipped += noise;
	if (c->skipped > NOISE_MAX)
		link_break(l, EPROTO, "the other side is not bellglass");
	return magic && !l->over;
}

static void take_greeting(struct link *l)
{
	struct link_carrier *c = &l->carrier;
	struct reader r = unread(c);

	reader_take(&r, strlen(LINK_MAGIC));
	if (reader_u8(&r) != LINK_VERSION && !r.bad)
		link_break(l, EPROTONOSUPPORT, "the other side is another version of bellglass");
	uint64_t id = reader_number(&r, 8), expects = reader_number(&r, 8);
	uint32_t silence_ms = reader_u32(&r);

	c->position = reader_number(&r, 8);
	if (r.bad)
		return;
	if ((l->peer && id != l->peer) || (expects && expects != l->id))
		link_break(l, ESTALE, "the other side has started afresh");
	if (!id || id == l->id || c->position > l->received)
		link_nonsense(l);
	if (l->over)
		return;
	byte_queue_take(&c->received, byte_queue_size(&c->received) - r.left);
	l->peer = id;
	c->beat_ms = (int)MAX(silence_ms / 4, BEAT_MIN_MS);
	c->joined = true;
	if (l->owner->joined)
		l->owner->joined(l->arg);
}

/*
 * The peer may be ahead of this carrier, by what it got on the last one. Those frames are still
 * sent, because it counts positions, so they stay in the log until a later acknowledgement.
 */
static void take_acknowledgement(struct link *l, struct reader body)
{
	uint64_t position = reader_number(&body, 8), reached = l->acknowledged;

	if (body.bad || body.left || position > l->sent_most) {
		link_nonsense(l);
		return;
	}
	position = MIN(position, l->carrier.written);
	while (reached < position && frame_after(l, reached) <= position)
		reached = frame_after(l, reached);
	byte_queue_take(&l->log, reached - l->acknowledged);
	l->acknowledged = reached;
}

static void take_logged(struct link *l, enum link_kind kind, uint32_t id, struct reader body)
{
	struct link_carrier *c = &l->carrier;
	bool seen = c->position < l->received;

	c->position += LINK_HEAD + body.left;
	if (!c->tell_at)
		c->tell_at = c->heard_at + TELL_MS;
	if (kind == LINK_BYE)
		c->tell_at = c->heard_at;
	if (seen ? c->position > l->received : l->peer_ended)
		link_nonsense(l);
	if (seen || l->over)
		return;
	l->received = c->position;
	if (kind == LINK_BYE) {
		l->peer_ended = true;
		link_stream_finish_all(l);
	} else {
		link_stream_frame(l, kind, id ^ 1, body);
	}
}

/* Handles the next frame. False if it is not all there. */
static bool take_frame(struct link *l)
{
	struct link_carrier *c = &l->carrier;
	struct reader r = unread(c);
	enum link_kind kind = reader_u8(&r);
	uint32_t id = reader_u32(&r);
	struct reader body = reader_field(&r, 2, UINT16_MAX);

	if (r.bad)
		return false;
	if (kind < LINK_ACK || kind > LINK_BYE)
		link_nonsense(l);
	else if (kind == LINK_ACK)
		take_acknowledgement(l, body);
	else
		take_logged(l, kind, id, body);
	byte_queue_take(&c->received, LINK_HEAD + body.left);
	return true;
}

void link_carrier_read(struct link *l)
{
	struct link_carrier *c = &l->carrier;
	struct buf *b = &c->received.bytes;

	if (c->in.fd < 0)
		return;
	ssize_t n = read(c->in.fd, buf_reserve(b, READ_SIZE), READ_SIZE);

	if (n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR))
		lose(l, EPIPE, "the connection has closed");
	if (n <= 0)
		return;
	buf_resize(b, b->len + (size_t)n);
	if (!c->joined && skip_noise(l))
		take_greeting(l);
	if (c->joined)
		c->heard_at = clock_ms();
	while (c->joined && !l->over && take_frame(l))
		continue;
}

static bool owes_acknowledgement(const struct link *l, int64_t now)
{
	const struct link_carrier *c = &l->carrier;

	if (!c->joined)
		return false;
	if (now >= c->spoke_at + c->beat_ms)
		return true;
	return c->tell_at && (now >= c->tell_at || c->written < log_end(l) ||
			      l->received - c->told >= TELL_BYTES);
}

static void acknowledge(struct link *l)
{
	struct link_carrier *c = &l->carrier;

	buf_number(&c->preface, LINK_ACK, 1);
	buf_number(&c->preface, 0, 4);
	buf_number(&c->preface, 8, 2);
	buf_number(&c->preface, l->received, 8);
	c->told = l->received;
	c->tell_at = 0;
}

/* A frame that was begun is finished alone, so that an acknowledgement can come next. */
static bool write_some(struct link *l, int64_t now)
{
	struct link_carrier *c = &l->carrier;
	bool between = c->written == c->frame_end;

	if (between && !c->preface.len && owes_acknowledgement(l, now))
		acknowledge(l);
	struct iovec parts[] = {
		{ c->preface.data, c->preface.len },
		{ (void *)log_at(l, c->written),
		  (between ? log_end(l) : c->frame_end) - c->written },
	};
	ssize_t n = parts[0].iov_len || parts[1].iov_len ? writev(c->out.fd, parts, 2) : 0;

	/* The peer's last words may still be unread, so it is reading that reports the loss. */
	if (n < 0 && errno != EAGAIN && errno != EINTR)
		link_unwatch(l, &c->out);
	if (n <= 0)
		return false;
	c->spoke_at = now;
	c->written += (size_t)n - MIN((size_t)n, c->preface.len);
	buf_consume(&c->preface, (size_t)n);
	while (c->frame_end < c->written)
		c->frame_end = frame_after(l, c->frame_end);
	l->sent_most = MAX(l->sent_most, c->written);
	return true;
}

void link_carrier_write(struct link *l)
{
	struct link_carrier *c = &l->carrier;
	int64_t now = clock_ms();

	while (!l->over && c->out.fd >= 0 && write_some(l, now))
		continue;
	if (c->out.fd >= 0)
		link_watch(l, &c->out, c->preface.len || c->written < log_end(l) ? EPOLLOUT : 0,
			   LINK_KEY_CARRIER);
}

int64_t link_carrier_tick(struct link *l)
{
	struct link_carrier *c = &l->carrier;
	int patience = c->joined ? l->owner->silence_ms : l->owner->greeting_ms;
	int64_t next = patience ? c->heard_at + patience : INT64_MAX;

	if (c->in.fd < 0)
		return INT64_MAX;
	/* If it was this process that stood still, the peer's words are waiting. */
	if (clock_ms() >= next && fd_wait(c->in.fd, POLLIN, 0) <= 0) {
		lose(l, ETIMEDOUT,
		     c->joined ? "the connection has gone silent" : "nothing answered");
		return INT64_MAX;
	}
	if (!c->joined || c->out.fd < 0 || c->out.events)
		return next;
	next = MIN(next, c->spoke_at + c->beat_ms);
	return c->tell_at ? MIN(next, c->tell_at) : next;
}
