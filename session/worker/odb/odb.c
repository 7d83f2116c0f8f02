#include "session/worker/odb/odb.h"

#include <fcntl.h>
#include <git2/object.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/worker/odb/odb_parse.h"
#include "session/worker/store/pack.h"

enum {
	FANOUT_AT = 8,
	NAMES_AT = FANOUT_AT + 4 * PACK_FANOUT,
	LOOSE_HEAD = 32,
	CHUNK = 4096,
	CHAIN_MAX = 4095, /* As git's own. */
	BASE_MAX = 64 << 20,
	WORK_MAX = 1 << 30,
};

/* One object being read. */
struct reading {
	uint64_t max;
	int64_t work; /* The bytes that may still be read or made for it. */
	git_object_t type;
	bool large;
};

static int open_regular(int dir, const char *path)
{
	AUTO_FD int fd = file_open_beneath(dir, path, O_RDONLY, 0);
	struct stat st;

	return fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) ? fd_take(&fd) : -1;
}

static void drop_packs(struct odb *o)
{
	while (o->pack_count) {
		fd_drop(&o->packs[--o->pack_count].index);
		free(o->packs[o->pack_count].path);
	}
}

static void find_packs(struct odb *o, int dir)
{
	AUTO_FD int folder = file_open_beneath(dir, "pack", O_RDONLY | O_DIRECTORY, 0);
	AUTO_STRV struct strv names = { 0 };

	if (folder >= 0)
		dir_list(folder, &names);
	for (size_t i = 0; i < names.count && o->pack_count < ODB_PACKS_MAX; i++) {
		const char *name = names.items[i];
		int index = text_ends(name, ".idx") ? open_regular(folder, name) : -1;

		if (index >= 0)
			o->packs[o->pack_count++] = (struct odb_pack){
				dir, index, xasprintf("pack/%.*s.pack", (int)strlen(name) - 4, name)
			};
	}
}

void odb_add(struct odb *o, int dir)
{
	if (dir >= 0 && o->dir_count < ODB_DIRS_MAX)
		o->dirs[o->dir_count++] = dir;
	else
		fd_drop(&dir);
}

void odb_close(struct odb *o)
{
	drop_packs(o);
	while (o->dir_count)
		fd_drop(&o->dirs[--o->dir_count]);
}

/* 0 past the end, which leads to a wrong hash. */
static uint64_t number_at(int fd, uint64_t at, size_t width)
{
	uint8_t bytes[8] = { 0 };

	if (pread(fd, bytes, width, (off_t)at) < 0)
		return 0;
	return reader_number(&(struct reader){ .at = bytes, .left = width }, width);
}

/* An object's offset by the pack's index, or 0. */
static uint64_t locate(int index, const git_oid *oid)
{
	uint64_t bucket = FANOUT_AT + 4 * (uint64_t)oid->id[0];
	uint64_t low = oid->id[0] ? number_at(index, bucket - 4, 4) : 0;
	uint64_t high = number_at(index, bucket, 4);
	uint8_t name[OID_BYTES];

	while (low < high) {
		uint64_t i = (low + high) / 2;

		if (pread(index, name, sizeof name, (off_t)(NAMES_AT + i * OID_BYTES)) != OID_BYTES)
			return 0;
		int order = oid_compare(oid, name);

		if (order) {
			*(order < 0 ? &high : &low) = order < 0 ? i : i + 1;
			continue;
		}
		uint64_t count = number_at(index, NAMES_AT - 4, 4);
		uint64_t offsets = NAMES_AT + count * (OID_BYTES + 4);
		uint64_t near = number_at(index, offsets + 4 * i, 4);

		return near & PACK_FAR
			       ? number_at(index, offsets + 4 * count + 8 * (near ^ PACK_FAR), 8)
			       : near;
	}
	return 0;
}

/* Fills an empty buffer with up to `size` bytes. */
static void inflate_at(int fd, uint64_t at, uint64_t size, struct reading *r, struct buf *out)
{
	AUTO_FREE uint8_t *in = xreallocarray(NULL, CHUNK, 1);
	z_stream z = { .next_out = (uint8_t *)buf_reserve(out, size), .avail_out = (uInt)size };
	int state = inflateInit(&z);

	r->work -= (int64_t)size;
	while (state == Z_OK && z.avail_out && r->work > 0) {
		ssize_t got = pread(fd, in, CHUNK, (off_t)(at + z.total_in));

		r->work -= CHUNK;
		z.next_in = in;
		z.avail_in = (uInt)MAX(got, 0);
		state = inflate(&z, Z_NO_FLUSH);
	}
	buf_resize(out, z.total_out);
	inflateEnd(&z);
}

static bool fits(struct reading *r, uint64_t size, uint64_t max)
{
	r->large |= size > max;
	return size <= max;
}

static bool read_loose(int dir, const git_oid *oid, struct reading *r, struct buf *out)
{
	struct oid_text hex = oid_show(oid);
	AUTO_FREE char *path = xasprintf("%.2s/%s", hex.text, hex.text + 2);
	AUTO_FD int fd = open_regular(dir, path);
	AUTO_BUF struct buf head = { 0 };

	if (fd < 0)
		return false;
	inflate_at(fd, 0, LOOSE_HEAD, r, &head);
	size_t skip = strlen(head.data) + 1;
	char *number = head.data;

	r->type = git_object_string2type(strsep(&number, " "));
	uint64_t size = number ? strtoull(number, NULL, 10) : 0;

	if (!number || !fits(r, size, r->max))
		return false;
	inflate_at(fd, 0, skip + size, r, out);
	buf_consume(out, MIN(skip, out->len));
	return true;
}

/* A delta is read after its base, so a long chain holds no more memory than a short one. */
static bool read_packed(int index, int fd, uint64_t at, unsigned depth, struct reading *r,
			struct buf *out)
{
	uint64_t max = depth ? MAX(r->max, BASE_MAX) : r->max;
	AUTO_BUF struct buf base = { 0 }, delta = { 0 };
	uint8_t bytes[ODB_ENTRY_HEAD] = { 0 };
	struct odb_entry entry;

	if (!at || depth > CHAIN_MAX || pread(fd, bytes, sizeof bytes, (off_t)at) <= 0 ||
	    !odb_parse_entry(bytes, sizeof bytes, &entry))
		return false;
	if (entry.type != GIT_OBJECT_OFS_DELTA && entry.type != GIT_OBJECT_REF_DELTA) {
		r->type = entry.type;
		if (fits(r, entry.size, max))
			inflate_at(fd, at + entry.length, entry.size, r, out);
		return !r->large;
	}
	uint64_t from = entry.back ? at - entry.back : locate(index, &entry.base);

	if (!fits(r, entry.size, MAX(max, BASE_MAX)) ||
	    !read_packed(index, fd, from, depth + 1, r, &base))
		return false;
	inflate_at(fd, at + entry.length, entry.size, r, &delta);
	int status = odb_parse_delta(&base, &delta, max, out);

	r->large |= status == EFBIG;
	r->work -= (int64_t)out->len;
	return status == 0 && r->work > 0;
}

static bool read_any_pack(const struct odb *o, const git_oid *oid, struct reading *r,
			  struct buf *out)
{
	for (const struct odb_pack *p = o->packs; p < o->packs + o->pack_count; p++) {
		uint64_t at = locate(p->index, oid);
		AUTO_FD int fd = at ? open_regular(p->dir, p->path) : -1;

		if (fd >= 0)
			return read_packed(p->index, fd, at, 0, r, out);
	}
	return false;
}

static bool read_anywhere(struct odb *o, const git_oid *oid, struct reading *r, struct buf *out)
{
	if (read_any_pack(o, oid, r, out))
		return true;
	buf_free(out);
	for (size_t i = 0; i < o->dir_count && !r->large; i++)
		if (read_loose(o->dirs[i], oid, r, out))
			return true;
	if (r->large)
		return false;
	drop_packs(o);
	for (size_t i = 0; i < o->dir_count; i++)
		find_packs(o, o->dirs[i]);
	return read_any_pack(o, oid, r, out);
}

int odb_read(struct odb *o, const git_oid *oid, git_object_t type, uint64_t max, struct buf *out,
	     struct err *e)
{
	struct reading r = { .max = MIN(max, WORK_MAX / 2), .work = WORK_MAX };
	AUTO_BUF struct buf bytes = { 0 };

	if (!read_anywhere(o, oid, &r, &bytes))
		return err_set(e, r.large ? EFBIG : ENOENT, "read git's object %.12s",
			       oid_show(oid).text);
	git_oid found = object_hash(type, buf_text(&bytes), bytes.len);

	if (r.type != type || !git_oid_equal(&found, oid))
		return err_set(e, 0, "git's object %.12s is damaged; `git fsck` says more",
			       oid_show(oid).text);
	buf_add(out, buf_text(&bytes), bytes.len);
	return 0;
}
