/* Works out what a change would add to all that the host's git runs. */
#pragma once

#include "session/guard/holds/hold_index.h"

struct hold_judgement {
	struct dict sites;    /* As keys, those that it bears on. */
	struct dict findings; /* Those that are not known. */
	bool folding;         /* They are there if the filesystem ignores case. */
	char *blind;          /* As in struct hold_lookup. */
	bool locked;          /* As in struct hold_scan. */
};

/* The index must have been refreshed for the change's paths. */
void hold_judge(struct hold_index *x, const struct file_change *change, struct hold_judgement *out);
void hold_judgement_free(struct hold_judgement *j);
