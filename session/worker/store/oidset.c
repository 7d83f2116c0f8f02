#include "session/worker/store/oidset.h"

#include <string.h>

#include "base/mem.h"

static uint32_t *find_slot(const struct oidset *set, const git_oid *oid)
{
	size_t at;

	memcpy(&at, oid->id, sizeof at);
	for (;; at++) {
		uint32_t *slot = &set->slots[at & (set->slot_count - 1)];

		if (!*slot || git_oid_equal(&set->items[*slot - 1].oid, oid))
			return slot;
	}
}

static void grow_slots(struct oidset *set)
{
	free(set->slots);
	set->slot_count = set->slot_count ? 2 * set->slot_count : 64;
	set->slots = xcalloc(set->slot_count, sizeof *set->slots);
	for (uint32_t i = 0; i < set->count; i++)
		*find_slot(set, &set->items[i].oid) = i + 1;
}

bool oidset_has(const struct oidset *set, const git_oid *oid)
{
	return set->count && *find_slot(set, oid);
}

bool oidset_add(struct oidset *set, const struct pack_entry *item)
{
	if (2 * set->count >= set->slot_count)
		grow_slots(set);
	uint32_t *slot = find_slot(set, &item->oid);

	if (*slot)
		return false;
	set->items = xgrow(set->items, &set->room, set->count, sizeof *set->items);
	set->items[set->count++] = *item;
	*slot = (uint32_t)set->count;
	return true;
}

void oidset_free(struct oidset *set)
{
	free(set->items);
	free(set->slots);
	*set = (struct oidset){ 0 };
}
