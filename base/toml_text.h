/*
 * Other programs' TOML files, as text. This finds where statements and strings stand, so that they
 * can be copied, left out or masked. No other value is read, and so none can be changed.
 */
#pragma once

#include "base/js.h"

/* A table's header, or a key with its value. */
struct toml_statement {
	const struct strv *path; /* The whole key, from the top of the file. */
	size_t depth;            /* How much of it comes from the table that it stands in. */
	bool inner;              /* It stands in an inline table. */
	const char *value;       /* Without comments. For a header, "[" or "[[". */
	bool header;
	const char *start, *end; /* Unless it is inner, its lines: up to the last newline. */
};

/* Either may be NULL. A statement comes after all that stands within it. */
struct toml_visitor {
	/* Returns what takes the string's place in values, to be freed, or NULL to keep it. */
	char *(*string)(void *arg, const struct strv *path, bool in_array, const char *text);
	void (*statement)(void *arg, const struct toml_statement *statement);
};

int toml_visit(const char *text, const struct toml_visitor *visitor, void *arg, struct err *e);

/* Appends the dotted key of a path, without its first `from` parts. */
void toml_put_key(struct buf *out, const struct strv *path, size_t from);

/* Appends a value on one line. Tables are inline, and leave out their nulls. */
void toml_put(struct buf *out, json_t *value);
