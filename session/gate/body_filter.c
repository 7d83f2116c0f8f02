#include "session/gate/body_filter.h"

#include <sys/param.h>
#include <zlib.h>

#include "base/mem.h"
#include "base/reader.h"
#include "session/sockets/bufsock.h"

enum {
	STEP = 32 << 10,
	WINDOW_BITS = 15,
	WITH_GZIP = 16,
	WITH_EITHER = 32,
	GRPC_HEADER = 5,
	WS_HEADER_MAX = 10,
	WS_FINAL = 0x80,
	WS_CONTROL = 0x08,
	WS_MASKED = 0x80,
	WS_SHORT = 126,
	WS_LONG = 127,
};

struct body_filter {
	enum body_filter_kind kind;
	struct evbuffer *held, *clean; /* Before and after the swap. */
	struct meter *meter;

	z_stream inflater, deflater;
	bool inflating, deflating, at_end, flushed;

	uint64_t left; /* Of the present frame. */
	bool in_frame, final;
	bool fragmented; /* The present message is sent on in fragments of the gate's own. */
	uint8_t opening; /* The first byte of its next fragment. */
};

struct body_filter *body_filter_new(enum body_filter_kind kind)
{
	struct body_filter *f = xcalloc(1, sizeof *f);

	f->kind = kind;
	f->held = bufsock_buffer();
	f->clean = bufsock_buffer();
	return f;
}

void body_filter_free(struct body_filter *f)
{
	if (!f)
		return;
	if (f->inflating)
		inflateEnd(&f->inflater);
	if (f->deflating)
		deflateEnd(&f->deflater);
	evbuffer_free(f->held);
	evbuffer_free(f->clean);
	free(f);
}

void body_filter_meter(struct body_filter *f, struct meter *meter)
{
	f->meter = meter;
}

/* Shows the meter the first bytes of a buffer, where they lie. */
static void measure(struct body_filter *f, struct evbuffer *in, uint64_t most)
{
	struct evbuffer_iovec piece;
	struct evbuffer_ptr at;

	if (!f->meter || evbuffer_ptr_set(in, &at, 0, EVBUFFER_PTR_SET) < 0)
		return;
	most = MIN(most, evbuffer_get_length(in));
	while (most && evbuffer_peek(in, -1, &at, &piece, 1) > 0) {
		size_t size = MIN(piece.iov_len, most);

		meter_read(f->meter, piece.iov_base, size);
		most -= size;
		evbuffer_ptr_set(in, &at, size, EVBUFFER_PTR_ADD);
	}
}

/* Some servers send "deflate" without zlib's wrapper, whose first byte names method 8. */
static void start_zlib(struct body_filter *f, uint8_t first)
{
	bool bare = first != 0x1f && (first & 0x0f) != Z_DEFLATED;
	int wrapping = f->kind == BODY_FILTER_GZIP ? WINDOW_BITS + WITH_GZIP : WINDOW_BITS;

	if (inflateInit2(&f->inflater, bare ? -WINDOW_BITS : WINDOW_BITS + WITH_EITHER) != Z_OK)
		abort();
	f->inflating = true;
	f->deflating = f->kind != BODY_FILTER_UNPACK;
	if (f->deflating && deflateInit2(&f->deflater, Z_BEST_SPEED, Z_DEFLATED, wrapping, 8,
					 Z_DEFAULT_STRATEGY) != Z_OK)
		abort();
}

/* One step into `held`. Returns how many bytes came out, or -1. */
static long unpack(struct body_filter *f, struct evbuffer *in)
{
	size_t size = evbuffer_get_length(in) < STEP ? evbuffer_get_length(in) : STEP;
	uint8_t *bytes = evbuffer_pullup(in, (ssize_t)size), plain[STEP];
	z_stream *z = &f->inflater;

	if (size == 0 && (!f->inflating || f->at_end))
		return 0;
	if (!f->inflating)
		start_zlib(f, bytes[0]);
	if (f->at_end)
		inflateReset(z); /* gzip members may follow each other. */
	z->next_in = bytes;
	z->avail_in = (uInt)size;
	z->next_out = plain;
	z->avail_out = sizeof plain;
	int result = inflate(z, Z_NO_FLUSH);
	if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
		return -1;
	f->at_end = result == Z_STREAM_END;
	evbuffer_drain(in, size - z->avail_in);
	evbuffer_add(f->held, plain, sizeof plain - z->avail_out);
	if (f->meter)
		meter_read(f->meter, plain, sizeof plain - z->avail_out);
	return (long)(sizeof plain - z->avail_out);
}

static void pack(struct body_filter *f, struct evbuffer *out, int flush)
{
	z_stream *z = &f->deflater;
	uint8_t packed[STEP];

	if (!f->deflating) {
		evbuffer_add_buffer(out, f->clean);
		return;
	}
	z->avail_in = (uInt)evbuffer_get_length(f->clean);
	z->next_in = evbuffer_pullup(f->clean, -1);
	if (z->avail_in == 0 && f->flushed && flush != Z_FINISH)
		return;
	do {
		z->next_out = packed;
		z->avail_out = sizeof packed;
		deflate(z, flush);
		evbuffer_add(out, packed, sizeof packed - z->avail_out);
	} while (z->avail_out == 0);
	f->flushed = flush != Z_NO_FLUSH;
	bufsock_discard(f->clean);
}

/* Whatever has come is flushed, so that compressed events still arrive one by one. */
static enum body_filter_result run_zlib(struct body_filter *f, const struct echo_set *set,
					struct evbuffer *in, bool last, struct evbuffer *out,
					size_t room)
{
	for (bool more = true; more;) {
		if (evbuffer_get_length(out) >= room)
			return BODY_FILTER_MORE;
		long got = unpack(f, in);

		if (got < 0)
			return BODY_FILTER_CORRUPT;
		more = got == STEP || evbuffer_get_length(in) > 0;
		bool end = last && !more;
		if (end && f->inflating && !f->at_end)
			return BODY_FILTER_CORRUPT;
		echo_swap(set, f->held, f->clean, end ? ECHO_LAST : 0);
		pack(f, out, end ? Z_FINISH : more ? Z_NO_FLUSH : Z_SYNC_FLUSH);
	}
	return last ? BODY_FILTER_DONE : BODY_FILTER_MORE;
}

static void put_fragment(struct body_filter *f, struct evbuffer *out, bool final)
{
	uint64_t size = evbuffer_get_length(f->clean);
	size_t width = size < WS_SHORT ? 0 : size <= UINT16_MAX ? 2 : 8;
	uint8_t header[WS_HEADER_MAX] = { f->opening | (final ? WS_FINAL : 0) };

	if (size == 0 && !final)
		return;
	header[1] = width == 0 ? (uint8_t)size : width == 2 ? WS_SHORT : WS_LONG;
	for (size_t i = 0; i < width; i++)
		header[2 + i] = (uint8_t)(size >> 8 * (width - 1 - i));
	evbuffer_add(out, header, 2 + width);
	evbuffer_add_buffer(out, f->clean);
	f->opening = 0;
	f->fragmented = !final;
}

/* It may stand between the fragments of a message, so it must not touch what is held of that. */
static void pass_control(const struct echo_set *set, struct evbuffer *in, size_t size,
			 struct evbuffer *out)
{
	struct evbuffer *payload = bufsock_buffer();

	evbuffer_remove_buffer(in, out, 2);
	evbuffer_remove_buffer(in, payload, size);
	echo_swap(set, payload, out, ECHO_LAST | ECHO_SAME_SIZE);
	evbuffer_free(payload);
}

/* Each of these returns 1 if it has read a header, 0 if it needs more bytes, or -1. */
static int open_websocket_frame(struct body_filter *f, const struct echo_set *set,
				struct evbuffer *in, struct evbuffer *out)
{
	uint8_t header[WS_HEADER_MAX];
	size_t got = (size_t)evbuffer_copyout(in, header, sizeof header);
	struct reader r = { .at = header, .left = got };
	uint8_t first = reader_u8(&r), second = reader_u8(&r);
	uint64_t size = second == WS_SHORT  ? reader_u16(&r)
			: second == WS_LONG ? reader_number(&r, 8)
					    : second;

	if (second & WS_MASKED || (first & WS_CONTROL && second >= WS_SHORT))
		return -1;
	if (r.bad || (first & WS_CONTROL && evbuffer_get_length(in) < 2 + size))
		return 0;
	if (first & WS_CONTROL) {
		pass_control(set, in, size, out);
		return 1;
	}
	f->left = size;
	f->in_frame = true;
	f->final = first & WS_FINAL;
	if (!f->final && !f->fragmented) {
		f->fragmented = true;
		f->opening = first;
	}
	evbuffer_drain(in, got - r.left);
	if (!f->fragmented)
		evbuffer_add(out, header, got - r.left);
	return 1;
}

static int open_grpc_message(struct body_filter *f, struct evbuffer *in, struct evbuffer *out)
{
	uint8_t header[GRPC_HEADER];
	struct reader r = { .at = header,
			    .left = (size_t)evbuffer_copyout(in, header, sizeof header) };

	reader_u8(&r);
	f->left = reader_u32(&r);
	if (r.bad)
		return 0;
	f->in_frame = f->final = true;
	evbuffer_remove_buffer(in, out, sizeof header);
	return 1;
}

/* The end of a message is never kept back, for the client may be waiting on it. */
static enum body_filter_result run_framed(struct body_filter *f, const struct echo_set *set,
					  struct evbuffer *in, bool last, struct evbuffer *out)
{
	while (f->in_frame || evbuffer_get_length(in) > 0) {
		if (!f->in_frame) {
			int opened = f->kind == BODY_FILTER_GRPC
					     ? open_grpc_message(f, in, out)
					     : open_websocket_frame(f, set, in, out);
			if (opened < 0)
				return BODY_FILTER_CORRUPT;
			if (opened == 0)
				break;
			continue;
		}
		measure(f, in, f->left);
		f->left -= (uint64_t)evbuffer_remove_buffer(in, f->held, f->left);
		f->in_frame = f->left > 0;
		bool end = !f->in_frame && f->final;
		if (end && f->meter)
			meter_conclude(f->meter);
		echo_swap(set, f->held, f->fragmented ? f->clean : out,
			  ECHO_SAME_SIZE | (end ? ECHO_LAST : 0));
		if (f->fragmented)
			put_fragment(f, out, end);
		if (f->in_frame)
			break;
	}
	return last ? BODY_FILTER_DONE : BODY_FILTER_MORE;
}

enum body_filter_result body_filter_run(struct body_filter *f, const struct echo_set *set,
					struct evbuffer *in, bool last, struct evbuffer *out,
					size_t room)
{
	if (evbuffer_get_length(out) >= room)
		return BODY_FILTER_MORE;
	switch (f->kind) {
	case BODY_FILTER_PLAIN:
		measure(f, in, UINT64_MAX);
		evbuffer_add_buffer(f->held, in);
		echo_swap(set, f->held, out, last ? ECHO_LAST : 0);
		break;
	case BODY_FILTER_TUNNEL:
		echo_swap(set, in, out, ECHO_LAST | ECHO_SAME_SIZE);
		break;
	case BODY_FILTER_GRPC:
	case BODY_FILTER_WEBSOCKET:
		return run_framed(f, set, in, last, out);
	default:
		return run_zlib(f, set, in, last, out, room);
	}
	return last ? BODY_FILTER_DONE : BODY_FILTER_MORE;
}
