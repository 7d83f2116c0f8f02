/*
 * Errors. A function that can fail returns 0 or -1 (or a pointer or NULL, a descriptor or -1) and
 * fills the caller's struct err with the action, the object, the cause and, if there is one, the
 * fix. The text may quote hostile bytes: escape it before display.
 */
#pragma once

#define PRINTF(fmt, first) __attribute__((format(printf, fmt, first)))

struct err {
	int code; /* An errno value, or 0. */
	char text[768];
};

/* Appends strerror(code) if code is nonzero. Returns -1. */
PRINTF(3, 4) int err_set(struct err *e, int code, const char *fmt, ...);

/* Prepends "context: " and keeps the code. Returns -1. */
PRINTF(2, 3) int err_wrap(struct err *e, const char *fmt, ...);

/* Appends "; advice" and keeps the code. Returns -1. */
PRINTF(2, 3) int err_hint(struct err *e, const char *fmt, ...);

/* Appends, as the fix, how to install a package. It has the name that Debian gives it. */
int err_install(struct err *e, const char *package);
