/* libsodium's base64, into buffers. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

void base64_encode(struct buf *out, const void *bytes, size_t size);

/* Padding is optional. False if text is not base64. */
bool base64_decode(struct buf *out, const char *text);
