/* Base64 in the standard alphabet, with padding. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

void base64_encode(struct buf *out, const void *bytes, size_t size);

/* Appends the bytes. Padding may be missing. Returns false, and adds nothing, for anything else. */
bool base64_decode(struct buf *out, const char *text);
