/* Which commits one has that some others lack, as `git log ONE --not OTHERS` lists them. */
#pragma once

#include "base/dict.h"
#include "session/worker/odb/odb_trees.h"

struct ancestor {
	git_oid oid;
	struct odb_commit commit;
	const char *known; /* The name of one of the others that has it, or NULL. */
	size_t rank;       /* How soon that was found. */
	bool expanded;
};

/* Zero but for `odb` is empty. */
struct ancestry {
	struct odb *odb;
	struct dict all; /* By id. */
	struct ancestor **queue, **own;
	size_t queued, queue_room, ranks;

	/* What ancestry_walk finds. */
	size_t own_count, own_room;  /* `own` is newest first. */
	const struct ancestor *fork; /* The newest commit that both sides have, or NULL. */
	bool cut;                    /* The history was too long to be followed to there. */
};
void ancestry_free(struct ancestry *a);
#define AUTO_ANCESTRY __attribute__((cleanup(ancestry_free)))

/* Adds one of the others. Borrows name. A commit that cannot be read is passed over. */
void ancestry_exclude(struct ancestry *a, const git_oid *oid, const char *name);

void ancestry_walk(struct ancestry *a, const git_oid *one);
