/* The refs of one worktree: loose, packed or in a reftable. All of their bytes are hostile. */
#pragma once

#include "base/js.h"
#include "session/worker/store/oidset.h"

#define REFS_HEADS "refs/heads/"
#define REFS_REMOTES "refs/remotes/"

struct refs {
	int own;    /* The worktree's git directory, */
	int common; /* and the repository's. */
};

struct head {
	char branch[256]; /* Empty if it is detached. */
	char id[65];      /* In hexadecimal. Empty before the first commit. */
};

/* False if there is no HEAD that git would take. */
bool refs_head(const struct refs *r, struct head *out);

/* An object of the branches, local and remote, by full name. Each is an id, or "ref: NAME". */
json_t *refs_branches(const struct refs *r);

/* Adds the commits that HEAD has been at since a time, by its log. */
void refs_visited(const struct refs *r, int64_t since_ms, struct oidset *out);

/* Likewise from a log's text, which is cut up, or a reftable's record. `since` is in seconds. */
void refs_read_log(char *text, int64_t since, struct oidset *out);
void refs_read_log_record(const uint8_t *value, size_t size, int64_t since, struct oidset *out);

/* The full name of a branch's upstream, to be freed; or NULL. */
char *refs_upstream(const struct refs *r, const char *branch);

/* A branch's name as git shows it. */
const char *refs_short(const char *name);
