#include "session/worker/store/sealing.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "secrets/local_key.h"
#include "session/guard/masks/mask_marks.h"
#include "session/worker/store/lineage.h"
#include "session/worker/store/marker.h"

struct sealing {
	const struct sealing_config *config;
	pthread_mutex_t lock; /* Over what follows. */
	struct lineage lineage;
	struct marks marks;
};

int sealing_open(struct store *s, const struct sealing_config *config, struct err *e)
{
	if (marker_upgrade(s, e) < 0)
		return -1;
	s->sealing = xcalloc(1, sizeof *s->sealing);
	s->sealing->config = config;
	s->sealing->marks.fd = -1;
	pthread_mutex_init(&s->sealing->lock, NULL);
	lineage_load(&s->sealing->lineage, s);
	return 0;
}

git_oid sealing_fingerprint(const struct store *s)
{
	const struct sealing_config *config = s->sealing->config;
	AUTO_FREE char *choices = strv_join(&config->masks.choices, "\n");
	AUTO_FREE char *files = strv_join(&config->masks.files, "\n");
	AUTO_FREE char *both = xasprintf("%s\n\n%s", choices, files);
	unsigned char hash[LOCAL_KEY_HASH_SIZE];

	local_key_hash(config->key, "stat cache", both, strlen(both), hash);
	return object_hash(GIT_OBJECT_BLOB, hash, sizeof hash);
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
	marks_close(&s->sealing->marks);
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
	return can_seal(s, size) &&
	       mask_config_may_hold(&s->sealing->config->masks, path, (off_t)size);
}

bool sealing_holds_secrets(const struct store *s, const char *path, const void *bytes, size_t size)
{
	return sealing_suspects(s, path, size) &&
	       mask_config_holds_secrets(&s->sealing->config->masks, path, bytes, size);
}

static git_oid seal(const struct store *s, const void *bytes, size_t size, struct buf *sealed)
{
	buf_resize(sealed, 0);
	buf_add(sealed, s->marker.mark, sizeof s->marker.mark);
	local_key_seal(s->sealing->config->key, bytes, size, sealed);
	return object_hash(GIT_OBJECT_BLOB, sealed->data, sealed->len);
}

int sealing_unseal(const struct store *s, const struct buf *sealed, struct buf *out, struct err *e)
{
	if (!s->sealing)
		return err_set(e, 0, "it is sealed, and the store was opened without the key");
	return local_key_open(s->sealing->config->key, sealed->data + sizeof s->marker.mark,
			      sealed->len - sizeof s->marker.mark, out, e);
}

static bool was_sealed(struct sealing *g, const git_oid *oid)
{
	pthread_mutex_lock(&g->lock);
	bool known = lineage_has_blob(&g->lineage, oid);

	pthread_mutex_unlock(&g->lock);
	return known;
}

bool sealing_is_sealed(const struct store *s, const git_oid *oid)
{
	return s->sealing && was_sealed(s->sealing, oid);
}

const struct sealing_config *sealing_config(const struct store *s)
{
	return s->sealing->config;
}

/* The formats in which the guard reads a file as of now, or 0. */
static unsigned masked_formats(struct sealing *g, const struct sealing_file *file)
{
	struct stat st;

	/* A session that starts replaces the file with a compact one. */
	if (g->marks.fd >= 0 && fstat(g->marks.fd, &st) == 0 && !st.st_nlink)
		marks_close(&g->marks);
	if (g->marks.fd >= 0)
		marks_refresh(&g->marks);
	else if (g->config->marks)
		marks_open(&g->marks, g->config->marks, O_RDONLY, g->config->marks_key,
			   &(struct err){ 0 });
	return g->marks.fd < 0 ? 0 : marks_of_file(&g->marks, file->path, file->fd, file->inode);
}

enum kinship { UNRELATED, SAME_SIZE, SAME_FILE };

/* A file is also marked for its name alone. Without its bytes, that has to do. */
static bool is_masked(const struct sealing *g, unsigned formats, const void *bytes, size_t size)
{
	struct mask_policy policy = mask_config_policy(&g->config->masks);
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
	unsigned formats = masked_formats(g, file);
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

bool sealing_may_be_masked(const struct store *s, const struct sealing_file *file,
			   const void *bytes, size_t size)
{
	return size && (sealing_holds_secrets(s, file->path, bytes, size) ||
			kinship_of(s->sealing, file, bytes, size) == SAME_FILE);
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
	pthread_mutex_lock(&s->sealing->lock);
	lineage_add(&s->sealing->lineage, oid, size, file->fd);
	pthread_mutex_unlock(&s->sealing->lock);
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
	bool is_sealed = sealing_hash(s, &file, bytes, size, &(git_oid){ 0 }, &sealed);

	return store_put(s, GIT_OBJECT_BLOB, is_sealed ? sealed.data : bytes,
			 is_sealed ? sealed.len : size, oid, e);
}
