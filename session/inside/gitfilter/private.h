/*
 * The filter that the sandbox's git runs on every file that it hashes. It gives git the committed
 * value for each placeholder, so that a masked file looks unchanged. It runs as the agent and knows
 * nothing that the agent does not: it prevents accidents, and is no boundary.
 */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/strv.h"

struct filter {
	/* NULL, or the driver of an encrypting filter, which this one stands in front of. */
	const char *driver;
	char *top; /* The working tree. */
	struct strv masked;
	bool asked;          /* For that list. */
	struct strv tainted; /* Pairs: a path, and the blob with placeholders that it has got. */
};

/* Both change `content`. False if git must fail, once the reason has been printed. */
bool filter_clean(struct filter *f, const char *path, struct buf *content);
bool filter_smudge(struct filter *f, const char *path, const char *blob, struct buf *content);

/* Gives a version of a file its placeholders, for a diff. */
bool filter_hide(const char *path, struct buf *content);

/* Appends all that is left to read. */
void filter_read_all(int fd, struct buf *out);

/* For when git has written its index, and waits only for the filter to end. */
void filter_finish(const struct filter *f);

/* Runs a program from the PATH, with `input`, which may be NULL. True if it succeeded. */
bool filter_run(const char *const argv[], const struct buf *input, struct buf *out, bool quiet);
#define GIT(...) ((const char *const[]){ "git", __VA_ARGS__, NULL })

/* Adds the pieces of output that each end in a NUL. */
void filter_split(const struct buf *bytes, struct strv *out);

/* What the git that runs this filter would do with the file. */
enum filter_use { USE_SHOW, USE_COMPARE, USE_STASH, USE_STORE };
enum filter_use filter_use_of(const char *path);
