/* A walk over every name in a tree, widest first, a directory at a time. It follows no link. */
#pragma once

#include "base/strv.h"

/* Returns whether to go into it, if it is a directory. */
typedef bool walk_fn(void *arg, const char *path, unsigned char type);

struct walk {
	int root;
	walk_fn *visit;
	void *arg;
	struct strv level, below; /* The directories that are left, at this depth and the next. */
	bool done;
};

void walk_begin(struct walk *w, int root, walk_fn *visit, void *arg);
bool walk_step(struct walk *w); /* False when nothing is left. */
void walk_free(struct walk *w);
