/* The streams of a link, and their flow control. They know nothing of carriers. */
#include "base/ipc/link_private.h"

#include <string.h>

#include "base/fd.h"
#include "base/mem.h"

enum { CREDIT_STEP = LINK_WINDOW / 8, FULL_WINDOWS_MAX = 256 };

struct link_stream {
	struct flow flow;
	bool stalled; /* It reads nothing until the log has drained. */
	size_t owed;  /* Delivered, and not yet credited. */
};

static struct link_stream *stream_of(struct flow *f)
{
	return (struct link_stream *)f;
}

static void tell(const struct flow *f, enum flow_news news, const void *body, size_t size)
{
	static const enum link_kind kinds[] = { [FLOW_DATA] = LINK_DATA,
						[FLOW_CREDIT] = LINK_CREDIT,
						[FLOW_END] = LINK_EOF,
						[FLOW_STOP] = LINK_STOP };

	link_log(f->owner, kinds[news], f->id, body, size);
}

static void destroy(struct link *l, struct flow *s)
{
	link_unwatch(l, &s->local);
	l->count[s->id & 1]--;
	flow_free(s);
}

static size_t owe(struct flow *s, size_t delivered)
{
	size_t *owed = &stream_of(s)->owed;

	if ((*owed += delivered) >= CREDIT_STEP) {
		flow_credit(s, *owed);
		*owed = 0;
	}
	return delivered;
}

static size_t room(struct flow *s)
{
	return stream_of(s)->stalled ? 0 : flow_room(s, LINK_WINDOW, LINK_CHUNK);
}

static void collect(struct flow *s)
{
	char chunk[LINK_CHUNK];

	flow_read(s, chunk, room(s));
}

/* Ends every change to a stream, and may free it. */
static void settle(struct link *l, struct flow *s)
{
	if (flow_is_over(s))
		destroy(l, s);
	else
		link_watch(l, &s->local, flow_events(s, room(s)), s->id);
}

static void create(struct link *l, uint32_t id, int fd)
{
	struct link_stream *s = xcalloc(1, sizeof *s);

	s->flow = (struct flow){ .id = id, .local.fd = fd, .tell = tell, .owner = l };
	l->count[id & 1]++;
	flow_start(&l->streams, &s->flow);
	settle(l, &s->flow);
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
	const struct flow *s;
	size_t held = 0;

	if (link_streams(l) <= FULL_WINDOWS_MAX)
		return false;
	LIST_FOREACH (s, &l->streams, entry)
		held += byte_queue_size(&s->pending);
	return held > (size_t)FULL_WINDOWS_MAX * LINK_WINDOW;
}

static void take_data(struct link *l, struct flow *s, struct reader data)
{
	size_t before = byte_queue_size(&s->pending);

	if (s->ending || before + stream_of(s)->owed + data.left > LINK_WINDOW) {
		link_nonsense(l);
		return;
	}
	if (!before)
		reader_take(&data, owe(s, flow_write(s, data.at, data.left)));
	if (!s->writing || !data.left)
		return;
	buf_add(&s->pending.bytes, data.at, data.left);
	if (holds_too_much(l))
		link_break(l, EPROTO, "the other side sent too much that nothing reads");
}

static void take_credit(struct link *l, struct flow *s, struct reader body)
{
	uint32_t credit = reader_u32(&body);

	if (body.bad || body.left || credit > s->sent - s->delivered)
		link_nonsense(l);
	else
		s->delivered += credit;
}

void link_stream_frame(struct link *l, enum link_kind kind, uint32_t id, struct reader body)
{
	struct flow *s = flow_find(&l->streams, id);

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
		flow_take_stop(s);
	settle(l, s);
}

void link_stream_ready(struct link *l, uint32_t id, bool may_read)
{
	struct flow *s = flow_find(&l->streams, id);

	if (!s)
		return;
	owe(s, flow_flush(s));
	if (room(s) && may_read)
		collect(s);
	else if (room(s))
		stream_of(s)->stalled = l->stalled = true;
	settle(l, s);
}

void link_stream_resume_all(struct link *l)
{
	l->stalled = false;
	for (struct flow *s = LIST_FIRST(&l->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		stream_of(s)->stalled = false;
		settle(l, s);
	}
}

void link_stream_finish_all(struct link *l)
{
	for (struct flow *s = LIST_FIRST(&l->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		flow_take_stop(s);
		s->ending = true;
		settle(l, s);
	}
}

void link_stream_close_all(struct link *l)
{
	for (struct flow *s = LIST_FIRST(&l->streams), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		destroy(l, s);
	}
}
