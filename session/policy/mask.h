/* Which of the user's files hold secrets. Nothing here does I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* A file under an ordinary name is searched for keys only up to this size. */
enum { MASK_SNIFF_MAX = 64 << 10 };

/*
 * For whoever stores a copy of a file, with no config. `path` is relative to the tree, or NULL.
 * mask_may_hold is false if mask_holds_secrets would be, whatever the bytes. mask_holds_secrets
 * takes the whole file, is true for a file of a secret kind that cannot be understood, and costs
 * about one memchr for an ordinary one.
 */
bool mask_may_hold(const char *path, off_t size);
bool mask_holds_secrets(const char *path, const void *bytes, size_t size);
