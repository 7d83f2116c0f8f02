/*
 * What git's filter inside asks the supervisor, on one connection for each question. A request and
 * its answer are each one field, which holds more fields. A field is four bytes of length,
 * big-endian, and then its bytes.
 *
 *   request                          answer
 *   nothing                          the path of each masked file
 *   path, content, any blobs         the name of a value that no blob has, or nothing; content
 */
#pragma once

#include <endian.h>

#include "base/buf.h"
#include "base/reader.h"

#define FILTER_SOCKET "/run/bellglass/git-filter.sock"
#define FILTER_PROGRAM "/run/bellglass/git-filter"

enum { FILTER_PATH_MAX = 8192, FILTER_MESSAGE_MAX = 8 << 20 };

static inline void filter_add(struct buf *out, const void *bytes, size_t size)
{
	uint32_t length = htobe32((uint32_t)size);

	buf_add(out, &length, sizeof length);
	if (size)
		buf_add(out, bytes, size);
}

static inline struct reader filter_field(struct reader *r, size_t max)
{
	return reader_field(r, 4, max);
}
