/* Putting the real values back into a file that was written with placeholders. No I/O. */
#pragma once

#include "session/policy/mask.h"

struct mask_known {
	const char *placeholder, *value; /* Both have `size` bytes. */
	size_t size;
	bool here; /* The file had it. List these in the file's order. */
};

/* One place where a placeholder stood. */
struct mask_swap {
	size_t at;
	const struct mask_known *known;
	bool made;
};

struct mask_merge {
	unsigned formats;
	const struct mask_policy *policy;
	const struct mask_known *known;
	size_t known_count;

	/* Whether a value of `bytes` may stand where it would. NULL allows any. */
	bool (*allows)(void *arg, const char *bytes, const struct mask_found *found, size_t value);
	void *arg;

	/* The results: in the file's order, and what the merged bytes hold. */
	struct mask_swap *swaps;
	size_t swap_count, swap_room;
	struct mask_found found;
};

/* Swaps each placeholder whose value, and no more or less than that, is then found again. */
void mask_merge(struct mask_merge *m, char *bytes, size_t size);

/*
 * A swap that was not made, of a value that the file had and now has nowhere. Or NULL. A
 * placeholder that stood in the real file `before` does not count.
 */
const struct mask_swap *mask_merge_loss(const struct mask_merge *m, const char *bytes,
					const char *before, size_t before_size);

/* The first value with a span that is k's real value, or NULL. */
const struct mask_value *mask_merge_value(const struct mask_found *found, const char *bytes,
					  const struct mask_known *k);

void mask_merge_free(struct mask_merge *m);
#define AUTO_MERGE __attribute__((cleanup(mask_merge_free)))
