/* Files in git's config syntax: git's own, and bellglass's config files and keymaps. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

enum { GITCONFIG_SIZE_MAX = 256 << 10, GITCONFIG_VERSION = 1 };

struct gitconfig_entry {
	const char *key;    /* "section.Subsection.name": section and name are in lower case. */
	const char *value;  /* NULL for a name without "=", which git reads as true. */
	bool continued;     /* It spans lines, which not every reader of the format agrees on. */
	const char *origin; /* "FILE:LINE", in one of bellglass's files. */
	unsigned line;
};

typedef void gitconfig_visit(void *arg, const struct gitconfig_entry *entry);

/*
 * Reads byte for byte as git does, and calls `each` up to the first fault. False if there is one,
 * or a NUL, at which git cuts keys.
 */
bool gitconfig_parse_exact(const char *bytes, size_t size, gitconfig_visit *each, void *arg);

/* The same, but stray spaces are forgiven. Returns the line of the first fault, or 0. */
unsigned gitconfig_parse_typed(const char *bytes, size_t size, gitconfig_visit *each, void *arg,
			       struct err *fault);

/* Called for each entry in order. A failure ends the reading, and its error gains the origin. */
typedef int gitconfig_fn(void *arg, const struct gitconfig_entry *entry, struct err *e);

/*
 * Reads one of bellglass's files, which `name` stands for in origins and errors. It may have a BOM
 * and any line ends. Includes are refused. "bellglass.version" is checked, not passed on.
 */
int gitconfig_parse(const char *name, const char *bytes, size_t size, gitconfig_fn *each, void *arg,
		    struct err *e);

/* A missing file fails with e->code ENOENT; no other failure has that code. */
int gitconfig_read(const char *path, gitconfig_fn *each, void *arg, struct err *e);
