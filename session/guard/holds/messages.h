/* What the supervisor and the holds say to each other. Paths of the host's are free of links. */
#pragma once

#include "base/ipc/message.h"

enum { HOLD_DIFF_MAX = 64 << 10, HOLD_DIGEST_LENGTH = 64 };

/* From the guard, which cannot open a file outside its tree. A hold_host_file answers it. */
struct hold_read {
	const char *path;
	int64_t stamp; /* From hold_host_stamp. */
};
LAYOUT(hold_read, FIELD(path), FIELD(stamp))

struct hold_host_file {
	char *path;
	int64_t stamp;
	/* Of a config file the settings that lead to other files, and of a one-line file the line.
	 */
	char *text;
};
LAYOUT(hold_host_file, FIELD(path), FIELD(stamp), FIELD(text))

/* For a tree that is read-only, all is empty. */
struct holds_setup {
	const char *home, *user, *workspace;
	const char *beside;    /* The directory that holds the project. */
	const char *git_dir;   /* The session's own; "" if it has none. */
	const char *readable;  /* A directory outside the tree that the jail may read, or "". */
	struct strv configs;   /* The system's and the user's, as git spells them. */
	struct strv guarded;   /* The writable trees, this one among them. */
	struct strv writable;  /* All that the agent can change at its own path. */
	struct strv unguarded; /* What else it can change, such as private homes. */
	int64_t started;       /* Milliseconds since the epoch. */
	bool relayed;          /* Changes come from a guest's disk, where a move is a copy. */
	struct strv known;     /* The findings that earlier guards knew... */
	struct strv allowed, denied; /* ...and the requests that they had answered. */
	struct hold_host_file
		*files; /* What it is sure to ask for, so that no first write waits. */
	size_t file_count;
};
LAYOUT(holds_setup, FIELD(home), FIELD(user), FIELD(workspace), FIELD(beside), FIELD(git_dir),
       FIELD(readable), FIELD(configs), FIELD(guarded), FIELD(writable), FIELD(unguarded),
       FIELD(started), FIELD(relayed), FIELD(known), FIELD(allowed), FIELD(denied),
       FIELD_LIST(files, hold_host_file, 256))

/* From the guard: a change waits for the user. */
struct hold_request {
	char id[HOLD_DIGEST_LENGTH + 1]; /* A hash of all the rest. */
	char *path, *why, *diff;
	struct strv findings; /* The digests that an approval covers. */
};
LAYOUT(hold_request, FIELD(id), FIELD(path), FIELD(why), FIELD_MAX(diff, HOLD_DIFF_MAX),
       FIELD(findings))

enum hold_state { HOLD_UNASKED, HOLD_OPEN, HOLD_ALLOWED, HOLD_DENIED, HOLD_UNANSWERED };

struct hold_answer {
	const char *id;
	enum hold_state state;
	struct strv findings; /* The request's, if it is allowed. */
};
LAYOUT(hold_answer, FIELD(id), FIELD(state), FIELD(findings))

/* From the guard: findings in the tree, which are the user's own. */
struct hold_known {
	struct strv findings;
};
LAYOUT(hold_known, FIELD(findings))

/* From the guard: a refusal that no approval lifts. */
struct hold_refusal {
	const char *path, *why;
};
LAYOUT(hold_refusal, FIELD(path), FIELD(why))
