/* The synthetic address of each name that the sandbox has looked up. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "session/policy/address.h"

enum { NAMES_MAX = 32768 };

/* Plain data, so that it can lie in memory that outlasts a gate. The oldest name gives way. */
struct name_table {
	uint64_t issued;
	char slots[NAMES_MAX][HOST_SIZE];
};

struct names {
	struct name_table *table;
	json_t *index;
};

void names_open(struct names *n, struct name_table *table);
void names_close(struct names *n);

union address names_address(struct names *n, const char *name, int family);

/* The name that an address stands for. False if it was never given out. */
bool names_find(const struct names *n, const union address *a, char out[HOST_SIZE]);
