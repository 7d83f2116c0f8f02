/*
 * The user's own git, run on the host in a guarded repository. All of it blocks. A request is
 * {workspace, session, writable}: two directories, and those that no program may come from.
 */
#pragma once

#include "base/js.h"

/* In the session's directory, until a commit is made. */
#define HOSTGIT_MESSAGE "commit-message"
#define HOSTGIT_OUTPUT "commit-output"

struct hostgit {
	char *program, *top, *git_dir, *common_dir;
	char *prefix; /* The workspace's path below the top, with a slash; or "". */
	int session;
	struct strv env;
	json_t *filters; /* The command of each, by name. */
};

int hostgit_open(struct hostgit *g, const json_t *request, struct err *e);
void hostgit_close(struct hostgit *g);
#define AUTO_HOSTGIT __attribute__((cleanup(hostgit_close)))
#define HOSTGIT_INIT                                                                               \
	{                                                                                          \
		.session = -1                                                                      \
	}

struct hostgit_call {
	const char *const *args;
	int input;          /* If above 0. */
	bool as_user;       /* With hooks and filters, and with errors in the output. */
	const char *filter; /* The one filter that may run otherwise, or NULL. */
};
#define HOSTGIT(...) .args = ((const char *const[]){ __VA_ARGS__, NULL })

/* Returns git's status, or -1. Unless that is 0, e has what git said. `out` may be NULL. */
int hostgit_run(const struct hostgit *g, struct hostgit_call call, struct buf *out, struct err *e);

/* Its output without the last newline, to be freed; NULL if it failed. */
char *hostgit_text(const struct hostgit *g, struct hostgit_call call, struct err *e);

/*
 * The steps of the operations. Each returns an object. A request may also have `path` and
 * `old_path`, relative to the workspace.
 */
typedef json_t *hostgit_step(const struct hostgit *g, const json_t *request, struct err *e);

/* {entry, old_entry, filter, commands}. An entry is {mode, id}, and is absent if there is none. */
hostgit_step hostgit_entries;

/* Gives `path` standard input and `mode`, or removes it for 0. `found` is from hostgit_entries. */
hostgit_step hostgit_update;

/* Gives the paths what HEAD has. */
hostgit_step hostgit_reset;

/* {tree, head, branch, author, signed, hooks, commands, message, output}: what a commit would be.
 */
hostgit_step hostgit_status;

/* Commits the index with the saved message: {commit, output}; or {error, output}, which is saved.
 */
hostgit_step hostgit_commit;
