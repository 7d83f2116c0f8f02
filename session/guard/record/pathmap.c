#include "session/guard/record/pathmap.h"

#include <sodium.h>
#include <sys/random.h>

#include "base/mem.h"

enum { FIRST_ROOM = 256 };

static void begin(struct pathmap *t)
{
	if (t->slots)
		return;
	if (getrandom(t->secret, sizeof t->secret, 0) < 0)
		abort();
	t->room = FIRST_ROOM;
	t->slots = xcalloc(t->room, sizeof *t->slots);
}

uint64_t pathmap_hash(struct pathmap *t, const void *bytes, size_t size)
{
	uint64_t hash;

	begin(t);
	crypto_shorthash((unsigned char *)&hash, bytes, size, t->secret);
	return hash ? hash : 1;
}

static struct slot *probe(const struct pathmap *t, uint64_t key)
{
	size_t at = key & (t->room - 1);

	while (t->slots[at].key && t->slots[at].key != key)
		at = (at + 1) & (t->room - 1);
	return &t->slots[at];
}

static void grow(struct pathmap *t)
{
	AUTO_FREE struct slot *old = t->slots;
	size_t room = t->room;

	t->room *= 2;
	t->slots = xcalloc(t->room, sizeof *t->slots);
	for (size_t i = 0; i < room; i++)
		if (old[i].key)
			*probe(t, old[i].key) = old[i];
}

struct slot *pathmap_find(struct pathmap *t, const char *path, size_t length)
{
	uint64_t key = pathmap_hash(t, path, length);
	struct slot *slot = probe(t, key);

	return slot->key ? slot : NULL;
}

struct slot *pathmap_add(struct pathmap *t, const char *path, size_t length)
{
	uint64_t key = pathmap_hash(t, path, length);

	if (t->count >= t->room / 8 * 7)
		grow(t);
	struct slot *slot = probe(t, key);

	t->count += !slot->key;
	slot->key = key;
	return slot;
}

void pathmap_clear(struct pathmap *t)
{
	free(mem_take(&t->slots));
	t->count = t->room = 0;
}
