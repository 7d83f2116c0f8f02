/* The list of changed files, as the changes pane and the exit summary show it. */
#pragma once

#include "base/js.h"
#include "session/worker/past/authors.h"
#include "session/worker/review/fold.h"

struct changes_request {
	const struct entry *before, *after;
	/* Counting lines stops after this long, and the list says "partial". */
	int patience_ms;
	/* What earlier requests counted: an object, which is replaced with what this one used. */
	json_t **counted;
	struct authors *authors; /* With no files yet; NULL if they are not known. */
	struct folding *folding;
};

/* A list of changes, without its base: see docs/reference/protocol.md. */
json_t *changes_list(const struct tree_view *v, const struct changes_request *request,
		     struct err *e);

/* Only counts the files, and adds the first `most` of their paths to an array. Or -1. */
int64_t changes_count(const struct tree_view *v, const struct entry *before,
		      const struct entry *after, json_t *paths, size_t most, struct err *e);
