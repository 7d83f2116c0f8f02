/* The vault's passphrase. It is a secret, and travels between processes in a pipe. */
#pragma once

#include "secrets/secret.h"

enum { PASSPHRASE_MAX = 1024 };

#define PASSPHRASE_PROMPT "Vault passphrase: "
#define PASSPHRASE_AGAIN "Wrong passphrase. Try again: "

/* An empty one, with room to be typed into. */
struct secret *passphrase_new(void);
/* Only for one from passphrase_new. Returns false, and adds nothing, past PASSPHRASE_MAX bytes. */
bool passphrase_add(struct secret *p, const char *bytes, size_t size);
void passphrase_erase(struct secret *p); /* The last character. */

/* The first line that fd yields, without a BOM or the line's end. It can be typed into too. */
struct secret *passphrase_read(int fd, struct err *e);
struct secret *passphrase_load(const char *path, struct err *e);
/* The file that BELLGLASS_PASSPHRASE_FILE names, or NULL. */
const char *passphrase_file(void);
/* Reads that file if there is one, and else asks on the terminal. */
struct secret *passphrase_obtain(const char *prompt, struct err *e);
