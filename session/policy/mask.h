/* Which of the user's files hold secrets, and where in them. Nothing here does I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/buf.h"

enum {
	MASK_SNIFF_MAX = 64 << 10, /* See mask_sniff_limit. */
	MASK_SIZE_MAX = 1 << 20,   /* A larger file under a secret name is hidden whole. */
	MASK_VALUES_MAX = 4096,    /* So is one with more secrets. */
	MASK_NAME_MAX = 128,
};

/*
 * For whoever stores a copy of a file, with no config. `path` is relative to the tree, or NULL.
 * mask_may_hold is false if mask_holds_secrets would be, whatever the bytes. mask_holds_secrets
 * takes the whole file, is true for a file of a secret kind that cannot be understood, and costs
 * about one memchr for an ordinary one.
 */
bool mask_may_hold(const char *path, off_t size);
bool mask_holds_secrets(const char *path, const void *bytes, size_t size);

/* Ways to read a file. They are stored, and a set of them finds what any of them finds. */
enum mask_format {
	MASK_ENV = 1,      /* NAME=VALUE lines. Any other line is hidden. */
	MASK_SETTINGS = 2, /* Assignments and tokens in shell, INI, JSON, TOML or HCL. */
	MASK_NETRC = 4,
	MASK_GIT = 8,
	MASK_KEYS = 16, /* Private keys. Each of the others includes it. */
	MASK_TEXTS = MASK_KEYS - 1,
};

/* The formats that a file's path calls for, also as an editor's copy. Usually none. */
unsigned mask_formats_by_name(const char *path);

/* The size up to which a file under an ordinary name is searched. 0 in a dependency. */
size_t mask_sniff_limit(const char *path);

/* Where a path stands, which decides whether an ordinary name's content is looked at. */
bool mask_in_dependency(const char *path); /* Other people's files: nothing is sought. */
bool mask_is_example(const char *path);    /* Only private keys and tokens are. */
bool mask_is_temporary(const char *path);  /* It may be any file, in the middle of a save. */

/* Whether a file below this directory may have a format because of the directory's name. */
bool mask_folder_matters(const char *path);

/* The format that the whole content fits, or 0. */
unsigned mask_format_by_shape(const char *bytes, size_t size);

/* Whether mask_find may find a private key. */
bool mask_may_have_key(const char *bytes, size_t size);

enum mask_kind { MASK_TEXT, MASK_KEY, MASK_UNREADABLE, MASK_BINARY };

/* How likely it is that a value is a secret, were it in a file that has no secret name. */
enum mask_evidence {
	MASK_GUESSED, /* It looks random, or cannot be read. */
	MASK_NAMED,   /* Its name or its place says so. */
	MASK_CERTAIN, /* Both; or it is a key. */
};

/* Bytes that get one placeholder: a value, or one line of it, so that line endings may change. */
struct mask_span {
	size_t from, to;
	size_t value; /* Its index. */
};

struct mask_value {
	size_t from, to;
	enum mask_kind kind;
	enum mask_evidence evidence;
	size_t first_span, span_count;
	bool in_url;
	bool bound; /* The user's own tools send it to `host` unasked, even if that is not given. */
	char name[MASK_NAME_MAX + 1], host[MASK_NAME_MAX + 1]; /* Either may be empty. */
};

/* Both lists are in the file's order, and nothing overlaps. */
struct mask_found {
	struct mask_value *values;
	struct mask_span *spans;
	size_t count, room, span_count, span_room;
};

struct mask_policy {
	/* Above 0 to hide a variable's value, below 0 to show it, 0 to judge by its looks. */
	int (*choose)(const void *arg, const char *name);
	const void *arg;
};

/* Replaces what `out` holds. policy may be NULL. */
void mask_find(unsigned formats, const char *bytes, size_t size, const struct mask_policy *policy,
	       struct mask_found *out);

/* The span that has this offset in it, or that starts there. NULL if there is none. */
const struct mask_span *mask_span_over(const struct mask_found *found, size_t at);
const struct mask_span *mask_span_at(const struct mask_found *found, size_t from);

/* Appends a value of one span as a program would read it: with its escapes undone. */
void mask_unescape(const char *bytes, const struct mask_value *v, struct buf *out);

/*
 * Whether a value is a secret even in a script or in prose, where `token = read_token()` is none,
 * and nor is a checksum. `bytes` is what was searched.
 */
bool mask_is_literal(const struct mask_value *v, const char *bytes);

/* The strongest evidence of any value, or -1 if there is none. */
int mask_best_evidence(const struct mask_found *found);

void mask_found_free(struct mask_found *found);
#define AUTO_MASK_FOUND __attribute__((cleanup(mask_found_free)))

/* What a file that is too large to mask reads as: a comment that says so, over and over. */
void mask_write_filler(char *out, size_t size, off_t offset);
bool mask_has_filler(const char *bytes, size_t size);
