/* A file's secrets with their placeholders, worked out as the guard does, for a process without. */
#pragma once

#include "secrets/secret.h"
#include "session/guard/masks/mask_marks.h"
#include "session/policy/mask_config.h"

struct mask_pair {
	const char *name, *value, *placeholder; /* The last two have no NUL after them. */
	size_t size;
};

struct mask_pairs_reader {
	const struct mask_config *config;
	const struct secret *key; /* The project's. */
	const struct marks *marks;
	void (*each)(void *arg, const char *path, const struct mask_pair *pair);
	void *arg;
};

/* For a file that is known to be masked. Values that the agent wrote first are passed over. */
void mask_pairs_read(const struct mask_pairs_reader *r, const char *path, const struct buf *bytes);
