/* A growing run of bytes. Zero is empty. Once written to, data always ends in an uncounted NUL. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/err.h"

struct buf {
	char *data;
	size_t len, room;
};

void buf_add(struct buf *b, const void *bytes, size_t size);
void buf_puts(struct buf *b, const char *text);
void buf_putc(struct buf *b, char c);
void buf_number(struct buf *b, uint64_t number, size_t width); /* Big-endian. */
PRINTF(2, 3) void buf_printf(struct buf *b, const char *fmt, ...);

/* Returns room for size more bytes. Count those that were written with buf_resize. */
char *buf_reserve(struct buf *b, size_t size);
void buf_resize(struct buf *b, size_t len);

/* Removes the first size bytes. */
void buf_consume(struct buf *b, size_t size);

/* The contents as a string, never NULL. buf_take hands it over and empties b. */
const char *buf_text(const struct buf *b);
char *buf_take(struct buf *b);

void buf_free(struct buf *b);
#define AUTO_BUF __attribute__((cleanup(buf_free)))
