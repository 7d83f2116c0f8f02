/*
 * Frames between the supervisor and the guest init, which both build from this. A frame from the
 * guest can carry descriptors. A Unix socket passes them as they are. Over any other byte stream
 * each becomes a flow-controlled stream within the link, and the host gets a socket in its place.
 * Nothing here blocks. The process must ignore SIGPIPE.
 */
#pragma once

#include "backends/link/protocol.h"
#include "base/buf.h"
#include "base/reader.h"

enum { FRAME_FDS = 4, FRAME_MAX = 4 << 20 };

/* Lent to the handler, which may fd_take the descriptors. Unused ones are -1. */
struct frame {
	enum frame_type type;
	uint32_t id;
	struct reader body;
	int fds[FRAME_FDS];
};

struct link;
typedef void link_handler(void *arg, struct frame *frame);

/* Takes in and out, which are two descriptors even for one socket. NULL with errno on failure. */
struct link *link_new(int in, int out, bool passes, link_handler *handler, void *arg);
void link_free(struct link *link); /* Accepts NULL. */

/* Readable whenever link_work has something to do. */
int link_fd(const struct link *link);

/* Moves bytes and calls the handler. Fails for good with EPIPE at the end, EPROTO for nonsense. */
int link_work(struct link *link);

void link_send(struct link *link, enum frame_type type, uint32_t id, const struct buf *body);

/* Bytes that the other side has yet to take. */
size_t link_backlog(const struct link *link);

/* Takes the descriptors. If they became streams, returns the first of their consecutive ids. */
uint32_t link_send_fds(struct link *link, enum frame_type type, uint32_t id, const struct buf *body,
		       const int *fds, size_t count);

/* Whether all that a stream's descriptor held at the first such call has reached the other side. */
bool link_drained(struct link *link, uint32_t stream);

/* Has what comes for each stream sifted in place before delivery. sift returns the size left. */
typedef size_t link_sifter(void *arg, uint32_t stream, char *bytes, size_t size);
void link_sift(struct link *link, link_sifter *sift);

/* While hushed, no stream sends or delivers. */
void link_hush(struct link *link, bool hushed);

/* Carries on over new descriptors, which it takes. What was under way is dropped. */
int link_move(struct link *link, int in, int out);

/* After a restore: each side describes its streams, and keeps those that the other has too. */
void link_describe(const struct link *link, struct buf *out);
void link_rejoin(struct link *link, struct reader *theirs);

/* Frame bodies. */
void wire_number(struct buf *out, uint32_t number);
void wire_field(struct buf *out, const void *bytes, size_t size);
void wire_text(struct buf *out, const char *text);
char *wire_take_text(struct reader *r); /* To be freed. Empty if r has gone bad. */

/* A count and that many numbers, and whether such a list has a number. */
struct reader wire_take_list(struct reader *r);
bool wire_list_has(struct reader list, uint32_t number);
