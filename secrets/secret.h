/*
 * Secret bytes. They live in guarded, locked memory that no core dump holds and that a forked child
 * sees as zeros, so a child must neither use nor free a secret of its parent's.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/err.h"

enum { SECRET_MAX = 64 << 10 };

struct secret {
	size_t size;           /* May be lowered. */
	unsigned char bytes[]; /* Followed by a NUL. */
};

/* With NULL bytes, that many zeros. Like the rest of allocation, never fails. */
struct secret *secret_new(const void *bytes, size_t size);
void secret_free(struct secret *s); /* Wipes it. Accepts NULL. */

static inline void secret_drop(struct secret **s)
{
	secret_free(*s);
	*s = NULL;
}
#define AUTO_SECRET __attribute__((cleanup(secret_drop)))

static inline const char *secret_text(const struct secret *s)
{
	return (const char *)s->bytes;
}

/* Everything that fd yields; more than max bytes is an error. `what` names it in errors. */
struct secret *secret_read(int fd, const char *what, size_t max, struct err *e);

/* Returns a descriptor that yields the secret once: the way to hand one to a child. */
int secret_pipe(const struct secret *s, struct err *e);

/* Asks for one line on the terminal, without echo. e->code is ENOTTY if there is none. */
struct secret *secret_prompt(const char *prompt, size_t max, struct err *e);

/* Removes the bytes outside [from, to). */
void secret_cut(struct secret *s, size_t from, size_t to);

/* Removes a byte order mark, and white space from both ends. */
void secret_trim(struct secret *s);

bool secret_same(const struct secret *a, const struct secret *b); /* False if either is NULL. */
bool secret_is_line(const struct secret *s); /* Whether it is free of control characters. */

/* Moves a variable's value out of the environment, wiping it there. NULL if unset or empty. */
struct secret *secret_from_environment(const char *name);
