/*
 * What the files of a link share.
 *
 * On each carrier, a side first sends its greeting: LINK_MAGIC, the version (1 byte), its own id
 * (8), the peer's id or 0 (8), its silence_ms (4), and the position of the first frame to follow
 * (8). A frame is its kind (1), a stream's id (4), its body's size (2) and that body.
 *
 * All frames but acknowledgements make up a log, in which a frame's sequence number is its position
 * in bytes. A new carrier starts from the last position that was acknowledged, without waiting for
 * the peer, which skips the frames that it already has.
 */
#pragma once

#include "base/ipc/flow.h"
#include "base/ipc/link.h"
#include "base/reader.h"

#define LINK_MAGIC "\377bellglass link\n"

enum link_kind {
	LINK_ACK = 1, /* The position up to which the log has come (8). Also the keep-alive. */
	LINK_OPEN,    /* The label. */
	LINK_DATA,
	LINK_CREDIT, /* How many more bytes have been delivered (4). */
	LINK_EOF,    /* The sender has no more data. */
	LINK_STOP,   /* The sender can deliver no more. */
	LINK_BYE,
};

enum { LINK_VERSION = 1, LINK_HEAD = 7, LINK_CHUNK = 60 << 10 };

/* Keys in the epoll set. A stream's is its id: twice its number, and one more if it is ours. */
enum { LINK_KEY_CARRIER = 0, LINK_KEY_TIMER = 1 };

struct link_carrier {
	struct watched in, out;
	struct byte_queue received;
	struct buf preface; /* The greeting or an acknowledgement, which goes before more log. */
	size_t skipped;     /* Of what came before the peer's greeting. */
	bool joined;
	uint64_t written, frame_end; /* Positions in our log: sent, and where that frame ends. */
	uint64_t position;           /* Of the next frame in the peer's. */
	uint64_t told;               /* Our last acknowledgement. */
	int64_t heard_at, spoke_at, tell_at;
	int beat_ms;
};

struct link {
	const struct link_owner *owner;
	void *arg;
	int epoll;
	struct watched timer;
	int64_t timer_at;
	uint64_t id, peer;

	struct byte_queue log; /* It begins at `acknowledged`. */
	uint64_t acknowledged, sent_most, received;
	struct link_carrier carrier;

	struct flows streams;
	uint32_t last[2], count[2]; /* Of the peer's streams, and of ours. */
	bool stalled;               /* Some stream waits for the log to drain. */

	bool ending, peer_ended, over, closed;
	struct err loss, why; /* For `lost` if its code is set, and for `closed` if over. */
};

void link_watch(struct link *l, struct watched *w, uint32_t events, uint32_t key);
void link_unwatch(struct link *l, struct watched *w); /* And closes it. */

/* The first reason is kept. */
void link_break(struct link *l, int code, const char *why);
void link_nonsense(struct link *l);

/* Adds a frame to the log. */
void link_log(struct link *l, enum link_kind kind, uint32_t id, const void *body, size_t size);

void link_carrier_start(struct link *l, int in, int out);
void link_carrier_drop(struct link *l);
void link_carrier_read(struct link *l);
void link_carrier_write(struct link *l);
bool link_carrier_is_full(const struct link *l);
/* Notices silence, and returns when it next has something to do, or INT64_MAX. */
int64_t link_carrier_tick(struct link *l);

void link_stream_open(struct link *l, const char *label, int fd);
void link_stream_frame(struct link *l, enum link_kind kind, uint32_t id, struct reader body);
void link_stream_ready(struct link *l, uint32_t id, bool may_read);
void link_stream_resume_all(struct link *l);
void link_stream_finish_all(struct link *l); /* They close once they have delivered. */
void link_stream_close_all(struct link *l);
