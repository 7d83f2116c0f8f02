#include "base/ipc/stream.h"

#include <poll.h>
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
	struct flow flow;
	uint64_t drain_to;
};

static void tell(const struct flow *f, enum flow_news news, const void *body, size_t size)
{
	static const enum frame_kind kinds[] = { [FLOW_DATA] = FRAME_DATA,
						 [FLOW_CREDIT] = FRAME_CREDIT,
						 [FLOW_END] = FRAME_END,
						 [FLOW_STOP] = FRAME_STOP };

	channel_frame(f->owner, kinds[news], f->id, body, size);
}

static void destroy(struct channel *c, struct flow *s)
{
	channel_watch(c, &s->local, 0, s->id);
	c->stream_count--;
	flow_free(s);
}

static size_t room(const struct flow *s)
{
	return flow_room(s, WINDOW, CHUNK);
}

static void collect(struct flow *s)
{
	char chunk[CHUNK];

	flow_read(s, chunk, room(s));
}

/* Ends every change to a stream, and may free it. */
static void settle(struct channel *c, struct flow *s)
{
	if (c->paused) {
		channel_watch(c, &s->local, 0, s->id);
		return;
	}
	flow_credit(s, flow_flush(s));
	if (flow_is_over(s) && s->sent == s->delivered)
		destroy(c, s);
	else
		channel_watch(c, &s->local, flow_events(s, room(s)), s->id);
}

void stream_offer(struct channel *c, uint32_t id, int fd)
{
	struct stream *s = xcalloc(1, sizeof *s);

	s->flow = (struct flow){ .id = id, .local.fd = fd, .tell = tell, .owner = c };
	c->stream_count++;
	flow_start(&c->streams, &s->flow);
	settle(c, &s->flow);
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
	stream_offer(c, id, pair[0]);
	return pair[1];
}

void stream_ready(struct channel *c, uint32_t id)
{
	struct flow *s = flow_find(&c->streams, id);

	if (!s || c->paused)
		return;
	if (room(s))
		collect(s);
	settle(c, s);
}

static void take_data(struct channel *c, struct flow *s, const struct reader *data)
{
	struct buf *pending = &s->pending.bytes;
	size_t before = pending->len;

	if (byte_queue_size(&s->pending) + data->left > WINDOW) {
		channel_break(c, EPROTO, "it sent nonsense");
		return;
	}
	buf_add(pending, data->at, data->left);
	if (c->filter && data->left) {
		size_t kept = c->filter(c->arg, s->id, pending->data + before, data->left);

		buf_resize(pending, before + kept);
		flow_credit(s, data->left - kept);
	}
}

void stream_filter(struct channel *c, stream_filter_fn *filter)
{
	c->filter = filter;
}

void stream_frame(struct channel *c, struct frame *frame)
{
	struct flow *s = flow_find(&c->streams, frame->id);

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
		flow_take_stop(s);
		s->delivered = s->sent;
	}
	settle(c, s);
}

void stream_close_all(struct channel *c)
{
	for (struct flow *s = LIST_FIRST(&c->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		destroy(c, s);
	}
}

bool stream_drained(struct channel *c, uint32_t stream)
{
	struct flow *s = flow_find(&c->streams, stream);

	if (!s)
		return true;
	uint64_t *drain_to = &((struct stream *)s)->drain_to;

	/* A process left in the background may write for ever, so the wait has a bound. */
	if (!*drain_to)
		*drain_to = s->sent + HELD_MAX;
	if (s->delivered >= *drain_to)
		return true;
	return s->sent == s->delivered && !(s->reading && fd_wait(s->local.fd, POLLIN, 0) > 0);
}

void stream_pause(struct channel *c, bool paused)
{
	c->paused = paused;
	for (struct flow *s = LIST_FIRST(&c->streams), *next; s; s = next) {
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
	const struct flow *s;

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
	for (struct flow *s = LIST_FIRST(&c->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		if (!is_listed(kept, s->id)) {
			destroy(c, s);
			continue;
		}
		s->sent = s->delivered = ((struct stream *)s)->drain_to = 0;
		byte_queue_free(&s->pending);
		if (!s->reading)
			flow_stop_reading(s);
		if (!s->writing)
			flow_stop_writing(s);
	}
}
