/* What a writer remembers about each path. Paths are known by a keyed hash, to keep it small. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct slot {
	uint64_t key;
	uint64_t entry; /* The offset of the entry that further changes may join, or 0. */
	uint64_t moved; /* The offset of the last rename from or to this path, or 0. */
	uint64_t hash;  /* Of the status that the last change left. */
	uint64_t edits; /* As in struct log_after. */
	uint8_t image;
	bool existed;      /* There was a file to merge with. */
	bool busy, is_new; /* A change has begun; it is the first of its entry. */
};

struct pathmap {
	struct slot *slots;
	size_t count, room;
	unsigned char secret[16];
};

uint64_t pathmap_hash(struct pathmap *t, const void *bytes, size_t size);

/* Both take the first `length` bytes of path. A slot moves at the next pathmap_add. */
struct slot *pathmap_find(struct pathmap *t, const char *path, size_t length);
struct slot *pathmap_add(struct pathmap *t, const char *path, size_t length);

void pathmap_clear(struct pathmap *t); /* Also frees it. */
