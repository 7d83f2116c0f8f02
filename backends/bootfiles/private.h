/* bellglass-unpack: turns a distribution's kernel package into boot files. */
#pragma once

#include "base/buf.h"
#include "base/strv.h"

enum { UNPACKED_MAX = 1 << 30 };

/* Appends bytes to out, decompressed if libarchive knows how. */
int unpack_bytes(const void *bytes, size_t size, struct buf *out, struct err *e);

/* The ELF file within a bzImage, or the file itself if it is one. */
int image_elf(const struct buf *kernel, struct buf *out, struct err *e);

/* As `uname -r` would give it, to be freed; NULL if it does not say. */
char *image_release(const struct buf *kernel);

/* Writes a cpio archive of the init and the named modules, with those that they depend on. */
int initrd_write(const char *path, const char *kernel, const char *release, const char *init,
		 char *const modules[], struct err *e);
