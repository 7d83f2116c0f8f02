/* The synthetic address of each name that the sandbox has looked up. */
#pragma once

#include <stdint.h>

#include "session/policy/address.h"

enum { SYNTHETIC_MAX = 32768 };

/* Plain data, so that it can lie in memory that outlasts a gate. The oldest name gives way. */
struct name_table {
	uint64_t issued;
	char slots[SYNTHETIC_MAX][HOST_SIZE];
};

struct synthetic {
	struct name_table *table;
	void *index; /* A tsearch tree of the slots that are in use. */
};

void synthetic_open(struct synthetic *n, struct name_table *table);
void synthetic_close(struct synthetic *n);

union address synthetic_address(struct synthetic *n, const char *name, int family);

/* The name that an address stands for. False if it was never given out. */
bool synthetic_find(const struct synthetic *n, const union address *a, char out[HOST_SIZE]);
