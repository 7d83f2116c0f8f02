/*
 * A passphrase as it is typed. It lives in locked memory that no child inherits and no core dump
 * holds, and it travels between processes in a pipe, never in a message.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/err.h"

enum { PASSPHRASE_MAX = 1024 };

#define PASSPHRASE_PROMPT "Vault passphrase: "
#define PASSPHRASE_AGAIN "Wrong passphrase. Try again: "

struct passphrase;

struct passphrase *passphrase_new(void);
void passphrase_free(struct passphrase *p); /* Wipes it. Accepts NULL. */

static inline void passphrase_drop(struct passphrase **p)
{
	passphrase_free(*p);
}
#define AUTO_PASSPHRASE __attribute__((cleanup(passphrase_drop)))

/* Line editing. passphrase_add returns false, and adds nothing, past PASSPHRASE_MAX bytes. */
bool passphrase_add(struct passphrase *p, const char *bytes, size_t size);
void passphrase_erase(struct passphrase *p); /* The last character. */
void passphrase_clear(struct passphrase *p);

size_t passphrase_size(const struct passphrase *p); /* In bytes. */
const char *passphrase_bytes(const struct passphrase *p);

/* Returns a descriptor that yields the passphrase once, to send with a call. */
int passphrase_pipe(const struct passphrase *p, struct err *e);

/* The first line that fd yields, without a BOM or the line's end. */
struct passphrase *passphrase_read(int fd, struct err *e);
struct passphrase *passphrase_load(const char *path, struct err *e);

/* Asks on the terminal, without echo. e->code is ENOTTY if there is none. */
struct passphrase *passphrase_ask(const char *prompt, struct err *e);

/* The file that BELLGLASS_PASSPHRASE_FILE names, or NULL. */
const char *passphrase_file(void);

/* Reads that file if there is one, and else asks. */
struct passphrase *passphrase_obtain(const char *prompt, struct err *e);
