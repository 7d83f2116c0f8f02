#include "session/gate/synthetic.h"

#include <string.h>

#include "base/js.h"
#include "base/text.h"

/* In 198.18.0.0/15, which is set aside for benchmarks, and clear of its first addresses. */
static const uint32_t first_address = 0xc6120101;
static const uint8_t prefix6[12] = { 0xfd, 0x62, 0x65, 0x6c, 0x6c, 0, 0, 1 };

static bool read_slot(const struct synthetic *n, size_t slot, char out[HOST_SIZE])
{
	const char *name = n->table->slots[slot];

	return address_host(name, strnlen(name, HOST_SIZE), out);
}

void synthetic_open(struct synthetic *n, struct name_table *table)
{
	char name[HOST_SIZE];

	*n = (struct synthetic){ table, json_object() };
	for (size_t slot = 0; slot < SYNTHETIC_MAX && slot < table->issued; slot++)
		if (read_slot(n, slot, name))
			js_set_int(n->index, name, (int64_t)slot);
}

void synthetic_close(struct synthetic *n)
{
	js_drop(&n->index);
}

static uint32_t slot_of(struct synthetic *n, const char *name)
{
	int64_t known = js_int(n->index, name, -1);
	uint32_t slot = n->table->issued % SYNTHETIC_MAX;
	char old[HOST_SIZE];

	if (known >= 0)
		return (uint32_t)known;
	if (read_slot(n, slot, old))
		json_object_del(n->index, old);
	text_copy(n->table->slots[slot], HOST_SIZE, name);
	n->table->issued++;
	js_set_int(n->index, name, slot);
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
	return slot < SYNTHETIC_MAX && slot < n->table->issued && read_slot(n, slot, out);
}
