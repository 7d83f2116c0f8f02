/* The file: MAGIC, then items of a kind, 20 bytes and a number. */
#include "session/worker/store/lineage.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/reader.h"

#define LINEAGE_FILE "sealed-files"
#define MAGIC "bellglass sealed files 1\n"

enum { KIND_BLOB = 'b', KIND_FILE = 'f', ITEM_SIZE = 1 + OID_BYTES + 8, KEPT_MAX = 20000 };

static bool filter_has(const uint8_t *filter, uint64_t number)
{
	return filter[number / 8 % LINEAGE_FILTER] >> number % 8 & 1;
}

static void add(struct lineage *l, int kind, const git_oid *oid, uint64_t number)
{
	uint8_t *filter = kind == KIND_BLOB ? l->sizes : l->inodes;

	filter[number / 8 % LINEAGE_FILTER] |= (uint8_t)(1 << number % 8);
	l->unsaved |= oidset_add(kind == KIND_BLOB ? &l->blobs : &l->files,
				 &(struct pack_entry){ .oid = *oid, .offset = number });
}

void lineage_free(struct lineage *l)
{
	oidset_free(&l->blobs);
	oidset_free(&l->files);
}

void lineage_load(struct lineage *l, const struct store *s)
{
	size_t max = sizeof MAGIC + (size_t)2 * KEPT_MAX * ITEM_SIZE;
	AUTO_BUF struct buf bytes = { 0 };
	bool unsaved = l->unsaved;

	if (file_read(s->dir, LINEAGE_FILE, max, &bytes, &(struct err){ 0 }) < 0)
		return;
	struct reader r = { .at = (const uint8_t *)bytes.data, .left = bytes.len };
	const uint8_t *magic = reader_take(&r, strlen(MAGIC));

	while (magic && memcmp(magic, MAGIC, strlen(MAGIC)) == 0 && r.left >= ITEM_SIZE) {
		int kind = reader_u8(&r);
		git_oid oid;

		memcpy(oid.id, reader_take(&r, OID_BYTES), OID_BYTES);
		add(l, kind, &oid, reader_number(&r, 8));
	}
	l->unsaved = unsaved;
}

static void encode_newest(const struct oidset *set, char kind, struct buf *out)
{
	for (size_t i = set->count > KEPT_MAX ? set->count - KEPT_MAX : 0; i < set->count; i++) {
		buf_putc(out, kind);
		buf_add(out, set->items[i].oid.id, OID_BYTES);
		buf_number(out, set->items[i].offset, 8);
	}
}

void lineage_save(struct lineage *l, struct store *s)
{
	AUTO_BUF struct buf out = { 0 };

	if (!l->unsaved)
		return;
	lineage_load(l, s); /* Other sessions may have added to it. */
	buf_puts(&out, MAGIC);
	encode_newest(&l->blobs, KIND_BLOB, &out);
	encode_newest(&l->files, KIND_FILE, &out);
	l->unsaved =
		store_write_file(s, LINEAGE_FILE, out.data, out.len, false, &(struct err){ 0 }) < 0;
}

/* An inode's number is used again at once, so it says little without its birth. */
static bool identify(int fd, struct pack_entry *out)
{
	struct statx st;

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &st) < 0 ||
	    !(st.stx_mask & STATX_BTIME))
		return false;
	uint64_t facts[] = { st.stx_ino, (uint64_t)st.stx_btime.tv_sec, st.stx_btime.tv_nsec };

	out->oid = object_hash(GIT_OBJECT_BLOB, facts, sizeof facts);
	out->offset = st.stx_ino;
	return true;
}

void lineage_add(struct lineage *l, const git_oid *blob, uint64_t size, int fd)
{
	struct pack_entry file;

	add(l, KIND_BLOB, blob, size);
	if (identify(fd, &file))
		add(l, KIND_FILE, &file.oid, file.offset);
}

bool lineage_may_have_size(const struct lineage *l, uint64_t size)
{
	return filter_has(l->sizes, size);
}

bool lineage_has_blob(const struct lineage *l, const git_oid *oid)
{
	return oidset_has(&l->blobs, oid);
}

bool lineage_has_file(const struct lineage *l, int fd, uint64_t inode)
{
	struct pack_entry file;

	return filter_has(l->inodes, inode) && identify(fd, &file) &&
	       oidset_has(&l->files, &file.oid);
}
