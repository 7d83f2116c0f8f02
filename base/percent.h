/* Percent-encoding, as RFC 3986 has it. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

/* The byte that the "%41" at text stands for, or -1. */
int percent_byte(const char *text, size_t size);

/* Escapes every byte that is neither unreserved nor in `keep`. */
void percent_encode(struct buf *out, const char *bytes, size_t size, const char *keep);

/* A % that starts no escape stands for itself. */
void percent_decode(struct buf *out, const char *text, size_t size);
