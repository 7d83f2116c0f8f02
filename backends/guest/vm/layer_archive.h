/*
 * The writable layer over an image, as one file that the host keeps for the project's next session
 * and never reads. It starts with LAYER_ARCHIVE_MAGIC. Then comes each entry, parents first: its
 * struct, its path, and for a file or a link its extents, of which the last is empty. An entry with
 * no path ends the archive. Numbers are little-endian.
 *
 * Version 2 adds two flags. A file's later names have one extent, with the path of its first. After
 * the contents may come attributes, each as two extents, up to an empty one in place of a name.
 */
#pragma once

#include <stdint.h>

#include "base/err.h"

#define LAYER_ARCHIVE_MAGIC "bellglass layer 2\n"
#define LAYER_ARCHIVE_MAGIC_1 "bellglass layer 1\n"

/* Unpacks the archive into the empty `upper`. With no archive, it does nothing. */
int layer_archive_unpack(const char *archive, const char *upper, struct err *e);

/* A number that changes when anything in `upper` does. */
uint64_t layer_archive_stamp(const char *upper);

/* Replaces the archive, whole or not at all. */
int layer_archive_pack(const char *upper, const char *archive, struct err *e);
