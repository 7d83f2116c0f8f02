/*
 * Files that hold secrets are stored sealed with the local key. Such a blob is the store's own
 * random mark and then the sealed bytes, so its name tells nothing of the secret, and no file can
 * pass for one. store_read and store_stream open it, and fail with ENOKEY if that key is gone.
 *
 * A file is sealed if it holds secrets, or if it is a renamed, copied or edited one that did.
 */
#pragma once

#include "secrets/secret.h"
#include "session/policy/mask_config.h"
#include "session/worker/store/store.h"

/* A larger file is never sealed. */
enum { SEALING_SIZE_MAX = 32 << 20, SEALING_KEY_MAX = 64 };

struct sealing_config {
	const struct secret *key; /* The local key. */
	struct mask_config masks;
	/*
	 * The file, which need not exist yet, in which the guard marks what it masks before it lets
	 * that be renamed. A scan may meet it only under its new name. Both may be NULL.
	 */
	const char *marks;
	const struct secret *marks_key;
};

/* Must come before any file is read from the store or hashed for it. Borrows config. */
int sealing_open(struct store *s, const struct sealing_config *config, struct err *e);

/* Differs when the same files could get other names: with another key or other settings. */
git_oid sealing_fingerprint(const struct store *s);

struct sealing_file {
	const char *path;   /* Below the workspace. */
	const git_oid *was; /* An earlier version, or NULL. */
	int fd;             /* The file, or -1 if it is only bytes. */
	uint64_t inode;
};

/* All but sealing_put may be called from many threads. */

/* False if a file of this size will not be sealed, whatever its bytes. */
bool sealing_may_apply(const struct store *s, const struct sealing_file *file, uint64_t size);

/* Reads the file, and tells whether it would be sealed. True if it may be, and cannot be read. */
bool sealing_applies(const struct store *s, const struct sealing_file *file, uint64_t size);

/* Whether the guard may mask some of these bytes. It errs towards yes. */
bool sealing_may_be_masked(const struct store *s, const struct sealing_file *file,
			   const void *bytes, size_t size);

/* Whether a blob is known to be a sealed one. */
bool sealing_is_sealed(const struct store *s, const git_oid *oid);

const struct sealing_config *sealing_config(const struct store *s);

/* As sealing_may_apply, by its name alone. */
bool sealing_suspects(const struct store *s, const char *path, uint64_t size);

/* Names a file's blob. Returns true, with the blob in `sealed`, if that is not the bytes. */
bool sealing_hash(const struct store *s, const struct sealing_file *file, const void *bytes,
		  size_t size, git_oid *oid, struct buf *sealed);

/* Whether a blob holds these bytes, sealed or not. */
bool sealing_matches(const struct store *s, const void *bytes, size_t size, const git_oid *oid);
bool sealing_file_matches(const struct store *s, int fd, uint64_t size, const git_oid *oid);

/* Puts a file's bytes into a store that has begun. */
int sealing_put(struct store *s, const char *path, const git_oid *was, const void *bytes,
		size_t size, git_oid *oid, struct err *e);

/* For the store's own files. */
bool sealing_holds_secrets(const struct store *s, const char *path, const void *bytes, size_t size);
int sealing_unseal(const struct store *s, const struct buf *sealed, struct buf *out, struct err *e);
void sealing_save(struct store *s);
void sealing_close(struct store *s);
