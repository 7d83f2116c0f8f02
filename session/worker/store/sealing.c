#include "session/worker/store/sealing.h"

#include <pthread.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "secrets/local_key.h"
#include "session/policy/mask_config.h"
#include "session/worker/store/lineage.h"
#include "session/worker/store/marker.h"
#include "session/worker/store/masked.h"

struct sealing {
	struct secret *key;
	struct mask_config masks;
	git_oid fingerprint;
	pthread_mutex_t lock; /* Over what follows. */
	struct lineage lineage;
	struct masked_files masked;
};

json_t *sealing_config(struct err *e)
{
	AUTO_SECRET struct secret *key = local_key_load(e);

	return key ? json_pack("{so}", "key", local_key_export(key)) : NULL;
}

static git_oid fingerprint_of(const json_t *config)
{
	const json_t *masks = json_object_get(config, "masks");
	AUTO_JSON json_t *deciding =
		json_pack("[O O* O*]", json_object_get(config, "key"),
			  json_object_get(masks, "choices"), json_object_get(masks, "files"));
	AUTO_BUF struct buf text = { 0 };

	js_line(&text, deciding);
	return object_hash(GIT_OBJECT_BLOB, text.data, text.len);
}

int sealing_open(struct store *s, const json_t *config, struct err *e)
{
	AUTO_SECRET struct secret *key = local_key_import(json_object_get(config, "key"), e);

	if (!key || marker_upgrade(s, e) < 0)
		return -1;
	s->sealing = xcalloc(1, sizeof *s->sealing);
	s->sealing->key = mem_take(&key);
	mask_config_read(&s->sealing->masks, json_object_get(config, "masks"));
	masked_files_init(&s->sealing->masked, json_object_get(config, "masks"));
	s->sealing->fingerprint = fingerprint_of(config);
	pthread_mutex_init(&s->sealing->lock, NULL);
	lineage_load(&s->sealing->lineage, s);
	return 0;
}

git_oid sealing_fingerprint(const struct store *s)
{
	return s->sealing ? s->sealing->fingerprint : (git_oid){ 0 };
}

void sealing_save(struct store *s)
{
	if (s->sealing)
		lineage_save(&s->sealing->lineage, s);
}

void sealing_close(struct store *s)
{
	if (!s->sealing)
		return;
	secret_free(s->sealing->key);
	mask_config_free(&s->sealing->masks);
	masked_files_free(&s->sealing->masked);
	lineage_free(&s->sealing->lineage);
	pthread_mutex_destroy(&s->sealing->lock);
	free(mem_take(&s->sealing));
}

static bool can_seal(const struct store *s, uint64_t size)
{
	return s && s->sealing && size && size <= SEALING_SIZE_MAX;
}

bool sealing_suspects(const struct store *s, const char *path, uint64_t size)
{
	return can_seal(s, size) && mask_config_may_hold(&s->sealing->masks, path, (off_t)size);
}

bool sealing_holds_secrets(const struct store *s, const char *path, const void *bytes, size_t size)
{
	return sealing_suspects(s, path, size) &&
	       mask_config_holds_secrets(&s->sealing->masks, path, bytes, size);
}

static git_oid seal(const struct store *s, const void *bytes, size_t size, struct buf *sealed)
{
	buf_resize(sealed, 0);
	buf_add(sealed, s->marker.mark, sizeof s->marker.mark);
	local_key_seal(s->sealing->key, bytes, size, sealed);
	return object_hash(GIT_OBJECT_BLOB, sealed->data, sealed->len);
}

static void remember(struct sealing *g, const git_oid *oid, size_t size, int fd)
{
	pthread_mutex_lock(&g->lock);
	lineage_add_blob(&g->lineage, oid, size);
	lineage_add_file(&g->lineage, fd);
	pthread_mutex_unlock(&g->lock);
}

void sealing_seal(const struct store *s, const void *bytes, size_t size, git_oid *oid,
		  struct buf *sealed)
{
	*oid = seal(s, bytes, size, sealed);
	remember(s->sealing, oid, size, -1);
}

int sealing_unseal(const struct store *s, const struct buf *sealed, struct buf *out, struct err *e)
{
	if (!s->sealing)
		return err_set(e, 0, "it is sealed, and the store was opened without the key");
	return local_key_open(s->sealing->key, sealed->data + sizeof s->marker.mark,
			      sealed->len - sizeof s->marker.mark, out, e);
}

static bool was_sealed(struct sealing *g, const git_oid *oid)
{
	pthread_mutex_lock(&g->lock);
	bool known = lineage_has_blob(&g->lineage, oid);

	pthread_mutex_unlock(&g->lock);
	return known;
}

enum kinship { UNRELATED, SAME_SIZE, SAME_FILE };

/* A file is also marked for its name alone. Without its bytes, that has to do. */
static bool is_masked(const struct sealing *g, unsigned formats, const void *bytes, size_t size)
{
	struct mask_policy policy = mask_config_policy(&g->masks);
	AUTO_MASK_FOUND struct mask_found found = { 0 };

	if (!formats || !bytes || size > MASK_SIZE_MAX)
		return formats;
	mask_find(formats, bytes, size, &policy, &found);
	return found.count > 0;
}

static enum kinship kinship_of(struct sealing *g, const struct sealing_file *file,
			       const void *bytes, size_t size)
{
	pthread_mutex_lock(&g->lock);
	unsigned formats = masked_files_formats(&g->masked, file->path, file->fd, file->inode);
	enum kinship kinship = lineage_may_have_size(&g->lineage, size) ? SAME_SIZE : UNRELATED;

	if ((file->was && lineage_has_blob(&g->lineage, file->was)) ||
	    lineage_has_file(&g->lineage, file->fd, file->inode))
		kinship = SAME_FILE;
	pthread_mutex_unlock(&g->lock);
	return is_masked(g, formats, bytes, size) ? SAME_FILE : kinship;
}

bool sealing_may_apply(const struct store *s, const struct sealing_file *file, uint64_t size)
{
	return sealing_suspects(s, file->path, size) ||
	       (can_seal(s, size) && kinship_of(s->sealing, file, NULL, size) != UNRELATED);
}

/* Bytes that are known in the plain keep that name, or a file would seem to change by itself. */
static bool inherits(const struct store *s, const struct sealing_file *file, const void *bytes,
		     size_t size, git_oid *oid, struct buf *sealed)
{
	enum kinship kinship = kinship_of(s->sealing, file, bytes, size);
	bool unchanged = file->was && git_oid_equal(file->was, oid);

	if (kinship == UNRELATED || unchanged)
		return false;
	git_oid sealed_oid = seal(s, bytes, size, sealed);

	unchanged = file->was && git_oid_equal(file->was, &sealed_oid);
	if (!unchanged &&
	    (store_has(s, oid) || (kinship == SAME_SIZE && !was_sealed(s->sealing, &sealed_oid))))
		return false;
	*oid = sealed_oid;
	return true;
}

bool sealing_hash(const struct store *s, const struct sealing_file *file, const void *bytes,
		  size_t size, git_oid *oid, struct buf *sealed)
{
	if (sealing_holds_secrets(s, file->path, bytes, size)) {
		*oid = seal(s, bytes, size, sealed);
	} else {
		*oid = object_hash(GIT_OBJECT_BLOB, bytes, size);
		if (!can_seal(s, size) || !inherits(s, file, bytes, size, oid, sealed))
			return false;
	}
	remember(s->sealing, oid, size, file->fd);
	return true;
}

bool sealing_applies(const struct store *s, const struct sealing_file *file, uint64_t size)
{
	AUTO_BUF struct buf bytes = { 0 }, sealed = { 0 };
	git_oid oid;

	if (!sealing_may_apply(s, file, size))
		return false;
	buf_resize(&bytes, size);
	return pread(file->fd, bytes.data, size, 0) != (ssize_t)size ||
	       sealing_hash(s, file, bytes.data, size, &oid, &sealed);
}

bool sealing_matches(const struct store *s, const void *bytes, size_t size, const git_oid *oid)
{
	AUTO_BUF struct buf sealed = { 0 };
	git_oid found = object_hash(GIT_OBJECT_BLOB, bytes, size);

	if (!git_oid_equal(&found, oid) && s->sealing && size <= SEALING_SIZE_MAX)
		found = seal(s, bytes, size, &sealed);
	return git_oid_equal(&found, oid);
}

bool sealing_file_matches(const struct store *s, int fd, uint64_t size, const git_oid *oid)
{
	AUTO_BUF struct buf bytes = { 0 };
	git_oid found;

	if (!s->sealing || size > SEALING_SIZE_MAX || !was_sealed(s->sealing, oid))
		return object_hash_file(fd, size, NULL, NULL, &found, &(struct err){ 0 }) == 0 &&
		       git_oid_equal(&found, oid);
	buf_resize(&bytes, size);
	return pread(fd, bytes.data, size, 0) == (ssize_t)size &&
	       sealing_matches(s, bytes.data, size, oid);
}

int sealing_put(struct store *s, const char *path, const git_oid *was, const void *bytes,
		size_t size, git_oid *oid, struct err *e)
{
	struct sealing_file file = { .path = path, .was = was, .fd = -1 };
	AUTO_BUF struct buf sealed = { 0 };
	git_oid found; /* `oid` may be `was`. */
	bool is_sealed = sealing_hash(s, &file, bytes, size, &found, &sealed);

	*oid = found;
	return store_put(s, s->deflater, GIT_OBJECT_BLOB, oid, is_sealed ? sealed.data : bytes,
			 is_sealed ? sealed.len : size, e);
}
