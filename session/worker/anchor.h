/*
 * Finds some lines of a file again after it has changed. An anchor is a line of text with keyed
 * hashes of those lines and their neighbours, so it gives away nothing of a file with secrets.
 */
#pragma once

#include "base/js.h"
#include "secrets/secret.h"

/* Lines count from 1. With a count of 0, the place is the gap before that line. */
char *anchor_make(const struct secret *key, const struct buf *file, int64_t line, int64_t count);

/* {line, changed}: where the lines are, or else where they would be. */
json_t *anchor_find(const struct secret *key, const struct buf *file, const char *anchor);
