/*
 * Files in git's config syntax, parsed by libgit2, with the line of each entry. They may be saved
 * with a BOM, CRLF or as UTF-16. Includes are refused. "bellglass.version" is checked, not passed
 * on.
 */
#pragma once

#include "base/buf.h"

enum { GITCONFIG_SIZE_MAX = 256 << 10, GITCONFIG_VERSION = 1 };

struct gitconfig_entry {
	const char *key;    /* "section.Subsection.name": section and name are in lower case. */
	const char *value;  /* NULL for a name without "=", which git reads as true. */
	const char *origin; /* "FILE:LINE". */
	unsigned line;
};

/* Called for each entry in order. A failure ends the reading, and its error gains the origin. */
typedef int gitconfig_fn(void *arg, const struct gitconfig_entry *entry, struct err *e);

/* `name` stands for the bytes in origins and errors. */
int gitconfig_parse(const char *name, const char *bytes, size_t size, gitconfig_fn *each, void *arg,
		    struct err *e);

/* A missing file fails with e->code ENOENT; no other failure has that code. */
int gitconfig_read(const char *path, gitconfig_fn *each, void *arg, struct err *e);
