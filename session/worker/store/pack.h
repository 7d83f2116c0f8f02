/*
 * Reads one pack through its index. libgit2 can read a packed object only whole, through a mapping;
 * this streams it, so that restoring a file of any size takes constant memory.
 */
#pragma once

#include "session/worker/store/oidset.h"

enum { PACK_HEAD = 12, PACK_FANOUT = 256 };
#define PACK_INDEX_MAGIC "\377tOc\0\0\0\2"
#define PACK_FAR 0x80000000U /* Marks an offset that stands in the index's 64-bit table. */

struct pack {
	char *name; /* Without .pack or .idx. */
	int fd;
	uint64_t size;
	const uint8_t *index;
	size_t index_size;
	uint32_t count;
	bool synced;
};

/* Fails with EBADMSG if the pack or its index was cut short, as by a loss of power. */
int pack_open(struct pack *p, int dir, const char *name, struct err *e);
void pack_close(struct pack *p);

bool pack_find(const struct pack *p, const git_oid *oid, struct pack_entry *out);
struct pack_entry pack_at(const struct pack *p, uint32_t index);

struct pack_object {
	git_object_t type; /* A delta's, if another program repacked the store. */
	uint64_t size;
	uint64_t body; /* Where its compressed bytes start. */
};
int pack_describe(const struct pack *p, uint64_t offset, struct pack_object *out, struct err *e);

/* Inflates an object that is no delta. Only at the end is it known to match oid. */
int pack_stream(const struct pack *p, const struct pack_object *object, const git_oid *oid,
		object_sink *sink, void *arg, struct err *e);
