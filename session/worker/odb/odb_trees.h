/* Commits and trees of a repository, read and parsed. A zero id stands for the empty tree. */
#pragma once

#include "session/worker/odb/odb.h"
#include "session/worker/odb/odb_parse.h"

int odb_commit(struct odb *o, const git_oid *oid, struct odb_commit *out, struct err *e);

/* Anything but a directory, also NULL, has an empty listing. */
int odb_list(struct odb *o, const struct entry *dir, struct listing *out, struct err *e);

/* The entry at a path, without its name. It is no error if that is ENTRY_NONE. */
int odb_find(struct odb *o, const git_oid *tree, const char *path, struct entry *out,
	     struct err *e);
