/*
 * Git's config syntax, read byte for byte as git reads it. base/gitconfig.h will not do for that:
 * it forgives what people type, and libgit2 splits some lines differently.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct hold_entry {
	const char *key;   /* "section.Subsection.name": section and name are in lower case. */
	const char *value; /* NULL for a name without "=". */
	bool continued;    /* It spans lines, which not every reader of the format agrees on. */
};

typedef void hold_entry_fn(void *arg, const struct hold_entry *entry);

/* Calls `each` up to the first fault. False if there is one, or a NUL, at which git cuts keys. */
bool hold_syntax_parse(const char *bytes, size_t size, hold_entry_fn *each, void *arg);
