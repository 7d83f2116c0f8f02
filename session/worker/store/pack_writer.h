/*
 * Writes one pack as a stream, without deltas, from any number of threads. Nothing of it is in the
 * store until pack_writer_finish, and then all of it is. After a failure, the writer can only be
 * freed.
 */
#pragma once

#include "session/worker/store/pack.h"

struct pack_writer;
struct deflater; /* One thread's compressor. */

/* The files are made in scratch, then moved to packs. Both descriptors are borrowed. */
struct pack_writer *pack_writer_new(int scratch, int packs);
void pack_writer_free(struct pack_writer *w); /* Accepts NULL. */

struct deflater *deflater_new(void);
void deflater_free(struct deflater *d); /* Accepts NULL. */

bool pack_writer_has(struct pack_writer *w, const git_oid *oid);

int pack_writer_add(struct pack_writer *w, struct deflater *d, git_object_t type,
		    const git_oid *oid, const void *bytes, size_t size, struct err *e);

/* Adds a file as a blob, and says what it hashed to. EAGAIN, if it shrank, is no failure of w's. */
int pack_writer_add_file(struct pack_writer *w, struct deflater *d, int fd, uint64_t size,
			 git_oid *oid, struct err *e);

/* Copies an object that takes `length` bytes of another pack, as it is. */
int pack_writer_copy(struct pack_writer *w, const struct pack *from,
		     const struct pack_entry *object, uint64_t length, struct err *e);

/* `name` gets the new pack's name, to be freed, or NULL if nothing was added. */
int pack_writer_finish(struct pack_writer *w, bool durable, char **name, struct err *e);
