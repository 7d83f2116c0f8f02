/* Bytes that are added at the back, to `bytes`, and taken from the front. Zero is empty. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct byte_queue {
	struct buf bytes;
	size_t head;
};

static inline size_t byte_queue_size(const struct byte_queue *q)
{
	return q->bytes.len - q->head;
}

static inline const uint8_t *byte_queue_front(const struct byte_queue *q)
{
	return (const uint8_t *)buf_text(&q->bytes) + q->head;
}

static inline void byte_queue_take(struct byte_queue *q, size_t size)
{
	enum { KEPT_ROOM = 256 << 10 };

	q->head += size;
	if (q->head <= q->bytes.len / 2)
		return;
	if (q->head == q->bytes.len && q->bytes.room > KEPT_ROOM)
		buf_free(&q->bytes);
	else
		buf_consume(&q->bytes, q->head);
	q->head = 0;
}

static inline void byte_queue_free(struct byte_queue *q)
{
	buf_free(&q->bytes);
	q->head = 0;
}
