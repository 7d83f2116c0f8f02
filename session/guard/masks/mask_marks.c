#include "session/guard/masks/mask_marks.h"

#include <endian.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "secrets/local_key.h"

enum { RECORD = 8, BITS = 0xff, MARKS_MAX = 1 << 20, COMPACT_FROM = 1 << 16 };

_Static_assert(sizeof MARKS_HEADER - 1 == RECORD, "records stay aligned");

static uint64_t hash_of(const struct marks *marks, enum mark_kind kind, const void *bytes,
			size_t size)
{
	unsigned char key[crypto_shorthash_KEYBYTES];
	uint64_t hash;

	memcpy(key, marks->key, sizeof key);
	key[0] ^= (unsigned char)kind;
	crypto_shorthash((unsigned char *)&hash, bytes, size, key);
	return be64toh(hash) & ~(uint64_t)BITS;
}

static uint64_t *slot_of(const struct marks *marks, uint64_t record)
{
	size_t at = (record >> 8) & (marks->room - 1);

	while (marks->slots[at] && (marks->slots[at] ^ record) > BITS)
		at = (at + 1) & (marks->room - 1);
	return &marks->slots[at];
}

static void grow(struct marks *marks)
{
	AUTO_FREE uint64_t *old = marks->slots;
	size_t room = marks->room;

	marks->room = room ? 2 * room : 256;
	marks->slots = xcalloc(marks->room, sizeof *marks->slots);
	for (size_t i = 0; i < room; i++)
		if (old[i])
			*slot_of(marks, old[i]) = old[i];
}

static void insert(struct marks *marks, uint64_t record)
{
	if (2 * marks->count >= marks->room)
		grow(marks);

	uint64_t *slot = slot_of(marks, record);

	marks->count += !*slot;
	*slot |= record | MARK_SET;
}

void marks_refresh(struct marks *marks)
{
	uint64_t records[64];

	for (ssize_t got;
	     (got = pread(marks->fd, records, sizeof records, marks->loaded)) >= RECORD;) {
		for (ssize_t i = 0; i < got / RECORD; i++)
			insert(marks, be64toh(records[i]));
		marks->loaded += got / RECORD * RECORD;
	}
}

int marks_open(struct marks *marks, const char *path, int flags, const struct secret *key,
	       struct err *e)
{
	unsigned char hash[LOCAL_KEY_HASH_SIZE];

	*marks = (struct marks){ .fd = open(path, flags | O_APPEND | O_CLOEXEC), .loaded = RECORD };
	if (marks->fd < 0)
		return err_set(e, errno, "open %s", path);
	local_key_hash(key, "marks", "", 0, hash);
	memcpy(marks->key, hash, sizeof marks->key);
	grow(marks);
	marks_refresh(marks);
	return 0;
}

void marks_close(struct marks *marks)
{
	fd_drop(&marks->fd);
	free(mem_take(&marks->slots));
}

unsigned marks_get(const struct marks *marks, enum mark_kind kind, const void *bytes, size_t size)
{
	return *slot_of(marks, hash_of(marks, kind, bytes, size)) & BITS;
}

void marks_add(struct marks *marks, enum mark_kind kind, const void *bytes, size_t size,
	       unsigned bits)
{
	uint64_t record = hash_of(marks, kind, bytes, size) | bits | MARK_SET;
	uint64_t stored = htobe64(record);

	if ((*slot_of(marks, record) & record) == record)
		return;
	errno = ENOSPC;
	if (marks->count < MARKS_MAX &&
	    (kind >= MARK_TRANSIENT || write(marks->fd, &stored, RECORD) == RECORD)) {
		insert(marks, record);
		return;
	}
	/* A change that needs it is refused. What the user's files hold must be masked anyway. */
	if (bits & MARK_LASTING)
		marks->error = errno;
	else if (marks->count < 2 * (size_t)MARKS_MAX)
		insert(marks, record);
}

/* Device numbers change from one boot to the next, so they serve only where no birth time does. */
static bool identity_of(int fd, uint64_t out[3])
{
	struct statx x;

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &x) < 0)
		return false;

	bool born = x.stx_mask & STATX_BTIME;

	out[0] = htobe64(x.stx_ino);
	out[1] = htobe64(born ? (uint64_t)x.stx_btime.tv_sec : x.stx_dev_major);
	out[2] = htobe64(born ? x.stx_btime.tv_nsec : x.stx_dev_minor);
	return true;
}

void marks_add_identity(struct marks *marks, int fd, unsigned bits)
{
	uint64_t id[3];

	if (!identity_of(fd, id))
		return;
	marks_add(marks, MARK_INODE, id, sizeof *id, bits & MARK_LASTING);
	marks_add(marks, MARK_IDENTITY, id, sizeof id, bits);
}

bool marks_have_inode(const struct marks *marks, uint64_t inode)
{
	uint64_t stored = htobe64(inode);

	return marks_get(marks, MARK_INODE, &stored, sizeof stored);
}

unsigned marks_of_file(const struct marks *marks, const char *path, int fd, uint64_t inode)
{
	unsigned bits = path ? marks_get(marks, MARK_PATH, path, strlen(path)) : 0;
	uint64_t id[3];

	if (fd >= 0 && marks_have_inode(marks, inode) && identity_of(fd, id))
		bits |= marks_get(marks, MARK_IDENTITY, id, sizeof id);
	return bits & MARK_FORMATS;
}

int marks_compact(int dir, const char *name, struct err *e)
{
	AUTO_BUF struct buf all = { 0 }, kept = { 0 };
	size_t passing = 0;

	if (file_read(dir, name, (size_t)64 * MARKS_MAX, &all, e) < 0)
		return -1;
	for (size_t at = RECORD; at + RECORD <= all.len; at += RECORD)
		passing += !(all.data[at + RECORD - 1] & MARK_LASTING);
	if (passing < COMPACT_FROM)
		return 0;
	buf_puts(&kept, MARKS_HEADER);
	for (size_t at = RECORD; at + RECORD <= all.len; at += RECORD)
		if ((all.data[at + RECORD - 1] & MARK_LASTING) || passing-- <= COMPACT_FROM / 2)
			buf_add(&kept, all.data + at, RECORD);
	return file_replace(dir, name, kept.data, kept.len, true, e);
}
