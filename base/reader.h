/*
 * A cursor over untrusted bytes, so that parsers do no pointer arithmetic. Failure sticks: test
 * `bad` before using any result. Numbers are big-endian.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct reader {
	const uint8_t *at;
	size_t left;
	bool bad;
};

/* The next n bytes, or NULL. */
const uint8_t *reader_take(struct reader *r, size_t n);

/* A number of `width` bytes, at most 8. 0 on failure. */
uint64_t reader_number(struct reader *r, size_t width);
uint8_t reader_u8(struct reader *r);
uint16_t reader_u16(struct reader *r);
uint32_t reader_u32(struct reader *r);

/* A length of `width` bytes, then a body of at most max bytes. */
struct reader reader_field(struct reader *r, size_t width, size_t max);
