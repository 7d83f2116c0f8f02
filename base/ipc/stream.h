/* The streams that stand for descriptors in a channel that cannot pass them. */
#pragma once

#include "base/ipc/channel.h"

/* The id of the last descriptor that was sent as a stream. A message's ids are consecutive. */
uint32_t stream_last(const struct channel *c);

/* Whether all that a stream's descriptor held at the first such call has reached the other side. */
bool stream_drained(struct channel *c, uint32_t stream);

/* Has what comes for each stream filtered in place. The filter returns the size that is left. */
typedef size_t stream_filter_fn(void *arg, uint32_t stream, char *bytes, size_t size);
void stream_filter(struct channel *c, stream_filter_fn *filter);

/* How many streams are open, and how many bytes the peer has sent, of any kind. */
void stream_count(const struct channel *c, size_t *streams, size_t *bytes);

/* On a new channel, before stream_rejoin: a socket for a stream that the peer has, or -1. */
int stream_adopt(struct channel *c, uint32_t stream);

/* While paused, no stream sends or delivers. */
void stream_pause(struct channel *c, bool paused);

/* After channel_move: each side describes its streams, and keeps those that the other has too. */
void stream_describe(const struct channel *c, struct buf *out);
void stream_rejoin(struct channel *c, struct bytes theirs);
