/*
 * The real value of each placeholder that the agent may hold. One that a change of the agent's
 * takes out of its file is also kept on disk, so that it can come back in a later session.
 *
 * That file is KEPT_HEADER and then records: four bytes of length, big-endian, and a placeholder
 * followed by its value, sealed together.
 */
#pragma once

#include <sys/queue.h>

#include "secrets/secret.h"
#include "session/policy/mask_merge.h"

#define KEPT_HEADER "kept 1\n"

struct known_value {
	TAILQ_ENTRY(known_value) link;
	char *path; /* Where it was last seen, or NULL. */
	bool kept;
	size_t size;
	char bytes[]; /* The placeholder, then the value. */
};

struct known_values {
	TAILQ_HEAD(, known_value) all; /* Least recently seen first. */
	void *tree;
	size_t weight;
	const struct secret *key;
	int fd;
	off_t loaded;
};

/* Borrows key. */
int values_open(struct known_values *values, const char *path, const struct secret *key,
		struct err *e);
void values_close(struct known_values *values);

/* The result, like any in the list, lasts until the next values_add or values_refresh. */
struct known_value *values_add(struct known_values *values, const struct mask_known *known,
			       const char *path);

/* Takes in the values on disk that it has not read yet. */
void values_refresh(struct known_values *values);

/* Returns 0 or an errno value. */
int values_keep(struct known_values *values, struct known_value *value);

/* Drops a torn last record, and the older half of a long file. Nobody may have it open. */
int values_compact(int dir, const char *name, struct err *e);
