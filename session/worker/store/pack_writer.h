/*
 * Writes one pack as a stream, without deltas, from any number of threads. Nothing of it is in the
 * store until writer_finish, and then all of it is. After a failure, the writer can only be freed.
 */
#pragma once

#include "session/worker/store/pack.h"

struct writer;
struct deflater; /* One thread's compressor. */

/* The files are made in scratch, then moved to packs. Both descriptors are borrowed. */
struct writer *writer_new(int scratch, int packs);
void writer_free(struct writer *w); /* Accepts NULL. */

struct deflater *deflater_new(void);
void deflater_free(struct deflater *d); /* Accepts NULL. */

bool writer_has(struct writer *w, const git_oid *oid);

int writer_add(struct writer *w, struct deflater *d, git_object_t type, const git_oid *oid,
	       const void *bytes, size_t size, struct err *e);

/* Adds a file as a blob, and says what it hashed to. EAGAIN, if it shrank, is no failure of w's. */
int writer_add_file(struct writer *w, struct deflater *d, int fd, uint64_t size, git_oid *oid,
		    struct err *e);

/* Copies an object that takes `length` bytes of another pack, as it is. */
int writer_copy(struct writer *w, const struct pack *from, const struct placed *object,
		uint64_t length, struct err *e);

/* `name` gets the new pack's name, to be freed, or NULL if nothing was added. */
int writer_finish(struct writer *w, bool durable, char **name, struct err *e);
