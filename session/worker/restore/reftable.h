/* Git's reftable format, in memory: a stack of tables is read as one, and written as one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

enum reftable_section { REFTABLE_REFS, REFTABLE_LOGS, REFTABLE_SECTIONS };
enum { REFTABLE_DELETED, REFTABLE_ID, REFTABLE_PEELED, REFTABLE_SYMBOLIC }; /* A ref's types. */

struct reftable_record {
	char *key; /* Starts with the ref's name and a NUL. */
	size_t key_size;
	const uint8_t *value; /* As it is stored. It is part of key's block. */
	size_t value_size;
	uint64_t update; /* The number of the transaction that wrote it. */
	size_t order;
	uint8_t type;
};

struct reftable_records {
	struct reftable_record *items;
	size_t count, room;
};

/* Zero is empty. */
struct reftable {
	struct reftable_records sections[REFTABLE_SECTIONS];
	uint64_t first_update; /* For writing a table that goes on top of others. */
	uint64_t last_update;
	size_t id_size;
	size_t memory;
};

struct reftable_log {
	const uint8_t *from, *to;
	const char *name, *email, *message;
	uint64_t time;
};

void reftable_free(struct reftable *t);
#define AUTO_REFTABLE __attribute__((cleanup(reftable_free)))

/* Adds a table, whose bytes are hostile, on top. False if it is damaged or far too large. */
bool reftable_read(struct reftable *t, const void *bytes, size_t size);

/* Adds a copy of a record on top. */
void reftable_add(struct reftable *t, enum reftable_section section,
		  const struct reftable_record *record);

/* These add a record of the transaction last_update. `value` is as reftable_show's, or "". */
void reftable_set(struct reftable *t, const char *ref, const char *value);
void reftable_log(struct reftable *t, const char *ref, const struct reftable_log *entry);

/* Sorts the records, and keeps those that delete, as a table on top of others must. */
void reftable_sort(struct reftable *t);

/* Sorts the records, and drops those that were replaced or deleted. The rest need this first. */
void reftable_settle(struct reftable *t);

const struct reftable_record *reftable_find(const struct reftable *t, const char *ref);

/* A ref's object id in hexadecimal, or "ref: " and its target. To be freed. */
char *reftable_show(const struct reftable *t, const struct reftable_record *ref);

bool reftable_same(const struct reftable *a, const struct reftable *b);

/* Fills an empty buffer. False if it does not fit the format. */
bool reftable_write(const struct reftable *t, struct buf *out);
