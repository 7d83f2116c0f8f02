/* bellglass-image: turns an image, all of which is hostile, into a root directory. */
#pragma once

#include <archive.h>

#include "base/js.h"

struct unpack {
	struct channel *channel;
	int64_t done, total; /* Of the input's bytes, for progress. */
	int64_t reported_at;
	int64_t size, entries; /* Of what has been written. */
	char *identity;        /* These two are as in unpack_result. */
	struct strv env;
};

/* Tells the parent how far it is, now and then. `more` is on top of u->done. */
void unpack_progress(struct unpack *u, int64_t more);

/* Reads fd from its start through any compression, as a tar file or else as plain bytes. */
struct archive *layer_open(int fd, bool tar, struct err *e);

/* Applies a tar file to the directory `root`, whiteouts included. Nothing lands outside it. */
int layer_apply(struct unpack *u, int fd, int root, struct err *e);

/* Opens path as if `root` were the root directory. */
int layer_open_path(int root, const char *path, int flags);

struct digest {
	char text[sizeof "sha512:" + 128];
};

/* The digest of fd's bytes, decompressed if asked, by the algorithm that `like` names. */
int digest_of(int fd, const char *like, bool decompress, struct digest *out, struct err *e);

/* Whether the directory is an OCI layout or an unpacked `docker save`. */
bool manifest_present(int dir);

/* Applies such a directory's layers to root. Sets identity and env. `tag` may be NULL. */
int manifest_apply(struct unpack *u, int dir, const char *tag, int root, struct err *e);
