/* Git objects' names, and what the store's binary formats share. */
#pragma once

/* The plain SHA-1 calls need no providers, whose loading would take longer than a checkpoint. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <git2/oid.h>
#include <openssl/sha.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

enum { OID_BYTES = 20, OID_DIGITS = 40, OBJECT_CHUNK = 128 << 10 };

struct oid_text {
	char text[OID_DIGITS + 1];
};
struct oid_text oid_show(const git_oid *oid);

int oid_compare(const void *a, const void *b); /* For qsort, of whatever starts with one. */

/* Reads the 40 digits that text starts with. Accepts NULL. */
bool oid_parse(const char *text, git_oid *out);

/* Starts libgit2, which takes longer than a small checkpoint, the first time that it is needed. */
void object_need_libgit2(void);

void object_hash_begin(SHA_CTX *hash, git_object_t type, uint64_t size);
git_oid object_hash(git_object_t type, const void *bytes, size_t size);

/* Takes an object's bytes, piece by piece. */
typedef int object_sink(void *arg, const void *bytes, size_t size, struct err *e);

/* Hashes the first size bytes of fd as a blob. sink may be NULL. EAGAIN if the file is shorter. */
int object_hash_file(int fd, uint64_t size, object_sink *sink, void *arg, git_oid *out,
		     struct err *e);
