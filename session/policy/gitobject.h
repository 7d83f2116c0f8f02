/* Reading git's loose objects, which may be the agent's. Nothing here does I/O. */
#pragma once

#include "base/buf.h"
#include "base/reader.h"

enum { GITOBJECT_HEX_MAX = 64 };

struct gitobject_id {
	char hex[GITOBJECT_HEX_MAX + 1]; /* Empty for none. */
};

/* Inflates an object of that type. False if it is of another, damaged, or over `max` bytes. */
bool gitobject_open(const struct buf *stored, const char *type, size_t max, struct buf *body);

/* The id with which a text starts, or that follows `name` at the start of a line of its head. */
struct gitobject_id gitobject_id_at(const char *text);
struct gitobject_id gitobject_field(const char *text, const char *name);

struct gitobject_entry {
	const char *name; /* In the tree's bytes. */
	bool is_tree;
	struct gitobject_id id;
};

/* The next entry of a tree whose ids have that many digits. False at the end, or at damage. */
bool gitobject_next(struct reader *tree, size_t digits, struct gitobject_entry *out);
