/* A message with every kind of member. */
#pragma once

#include "base/ipc/message.h"

struct pair {
	const char *key;
	int value;
};
LAYOUT(pair, FIELD(key), FIELD(value))

struct sample {
	bool flag;
	uint16_t port;
	int64_t number;
	const char *name;
	struct bytes data;
	struct strv words;
	struct descriptor file;
	uint8_t hash[4];
	char label[4];
	struct pair first;
	const struct pair *pairs;
	size_t pair_count;
};
LAYOUT(sample, FIELD(flag), FIELD(port), FIELD(number), FIELD_MAX(name, 8), FIELD(data),
       FIELD(words), FIELD(file), FIELD(hash), FIELD(label), FIELD_STRUCT(first, pair),
       FIELD_LIST(pairs, pair, 3))
