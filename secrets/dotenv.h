/*
 * .env files, as the dotenv libraries and shells read them: NAME=VALUE, with `export`, comments,
 * three kinds of quotes and values over several lines. Values stay in guarded memory.
 */
#pragma once

#include "base/buf.h"
#include "secrets/secret.h"

enum { DOTENV_SIZE_MAX = 256 << 10, DOTENV_NAME_MAX = 128 };

enum dotenv_kind { DOTENV_BLANK, DOTENV_COMMENT, DOTENV_VARIABLE, DOTENV_UNREADABLE };

/* Offsets are into the file's text. The value lies inside its quotes. */
struct dotenv_line {
	enum dotenv_kind kind;
	unsigned number;
	size_t start, end; /* With the line ending. */
	size_t value_start, value_end;
	char quote;
	char name[DOTENV_NAME_MAX + 1]; /* Also set for a comment that is a disabled variable. */
	const char *fault;              /* Why it is unreadable. */
};

/* A file's text as UTF-8, without a BOM. */
struct secret *dotenv_read(int fd, const char *what, struct err *e);

/* Moves `line`, which starts zeroed, on to the next. False at the end. */
bool dotenv_next(const struct secret *file, struct dotenv_line *line);

/* A line's value, with its escapes undone. */
struct secret *dotenv_value(const struct secret *file, const struct dotenv_line *line);

/* The part of a value that looks secret: all of it, or the password in a URL. False if none. */
bool dotenv_secret_part(const char *name, const char *value, size_t size, size_t *from, size_t *to);

/* Whether a name has a word such as KEY or PASSWORD, and does not end in one such as URL or TTL. */
bool dotenv_name_is_secret(const char *name);

/* Whether a value is no secret under any name: empty, a switch, or a ${REFERENCE}. */
bool dotenv_is_plain(const char *value, size_t size);

/* A long run of letters and digits that keeps changing between them, as words and dates do not. */
bool dotenv_looks_random(const char *value, size_t size);

/* The same across "-" and "_", as a UUID needs. For a value whose name or place is a secret's. */
bool dotenv_looks_random_joined(const char *value, size_t size);
