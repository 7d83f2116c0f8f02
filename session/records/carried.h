/* What a project's sessions have made of the user's set-up. */
#pragma once

#include "base/strv.h"

struct carried {
	struct strv missed;   /* Sentences: what the latest session could not carry in. */
	struct strv followed; /* Paths that the project pointed to before its first session. */
};

/* A project with no record has an empty one. */
int carried_load(const char *project, struct carried *out, struct err *e);
int carried_save(const char *project, const struct carried *c, struct err *e);
void carried_free(struct carried *c);
