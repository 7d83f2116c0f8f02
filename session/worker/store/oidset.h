/* A growing set of objects, each with its place in a pack. Zero is empty. */
#pragma once

#include "session/worker/store/object.h"

struct pack_entry {
	git_oid oid;
	uint32_t crc;
	uint64_t offset;
};

struct oidset {
	struct pack_entry *items; /* In the order that they were added. */
	size_t count, room;
	uint32_t *slots; /* An index into items plus one, or 0. */
	size_t slot_count;
};

bool oidset_has(const struct oidset *set, const git_oid *oid);

/* False if it was there already. */
bool oidset_add(struct oidset *set, const struct pack_entry *item);
void oidset_free(struct oidset *set);
#define AUTO_OIDSET __attribute__((cleanup(oidset_free)))
