#include "session/gate/synthetic.h"

#include <search.h>
#include <string.h>

#include "backends/net/listener.h"
#include "base/mem.h"
#include "base/text.h"

/*
 * Some clients refuse a private address, so these count as public, though no server has them:
 * 28.18.0.0/16 is in a block that is kept off the internet, and 2d00::/8 has not been given out.
 */
static const uint32_t first_address = SANDBOX_NAMED4 + 0x0101;
static const uint8_t prefix6[12] = { 0x2d, 0x62, 0x65, 0x6c, 0x6c, 0, 0, 1 };

/* The last gate may have left anything in a slot. */
static int compare(const void *a, const void *b)
{
	return strncmp(a, b, HOST_SIZE);
}

static void keep(UNUSED void *slot)
{
}

void synthetic_open(struct synthetic *n, struct name_table *table)
{
	*n = (struct synthetic){ table, NULL };
	for (size_t slot = 0; slot < SYNTHETIC_MAX && slot < table->issued; slot++)
		tsearch(table->slots[slot], &n->index, compare);
}

void synthetic_close(struct synthetic *n)
{
	tdestroy(mem_take(&n->index), keep);
}

static uint32_t slot_of(struct synthetic *n, const char *name)
{
	char(**known)[HOST_SIZE] = tfind(name, &n->index, compare);
	uint32_t slot = n->table->issued % SYNTHETIC_MAX;

	if (known)
		return (uint32_t)(*known - n->table->slots);
	tdelete(n->table->slots[slot], &n->index, compare);
	text_copy(n->table->slots[slot], HOST_SIZE, name);
	n->table->issued++;
	tsearch(n->table->slots[slot], &n->index, compare);
	return slot;
}

union address synthetic_address(struct synthetic *n, const char *name, int family)
{
	uint32_t number = htonl(first_address + slot_of(n, name));
	union address a = { .v6 = { .sin6_family = (sa_family_t)family } };

	if (family == AF_INET) {
		a.v4.sin_addr.s_addr = number;
	} else {
		memcpy(a.v6.sin6_addr.s6_addr, prefix6, sizeof prefix6);
		memcpy(a.v6.sin6_addr.s6_addr + sizeof prefix6, &number, sizeof number);
	}
	return a;
}

bool synthetic_find(const struct synthetic *n, const union address *a, char out[HOST_SIZE])
{
	uint32_t number = a->v4.sin_addr.s_addr;

	if (a->any.sa_family == AF_INET6) {
		if (memcmp(a->v6.sin6_addr.s6_addr, prefix6, sizeof prefix6) != 0)
			return false;
		memcpy(&number, a->v6.sin6_addr.s6_addr + sizeof prefix6, sizeof number);
	}
	uint32_t slot = ntohl(number) - first_address;
	return slot < SYNTHETIC_MAX && slot < n->table->issued &&
	       address_host(n->table->slots[slot], strnlen(n->table->slots[slot], HOST_SIZE), out);
}
