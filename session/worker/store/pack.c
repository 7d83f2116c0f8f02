#include "session/worker/store/pack.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/reader.h"
#include "session/worker/store/progress.h"

enum {
	FANOUT_AT = 8,
	NAMES_AT = FANOUT_AT + 4 * PACK_FANOUT,
	BYTES_EACH = OID_BYTES + 4 + 4, /* Its name, checksum and offset. */
	INDEX_TAIL = 2 * OID_BYTES,
};

static int damaged(const struct pack *p, struct err *e)
{
	err_set(e, 0, "%s in the checkpoint store is damaged", p->name);
	e->code = EBADMSG;
	return -1;
}

/* 0 past the end, so that a damaged index leads to a wrong hash and not to a wild read. */
static uint64_t index_number(const struct pack *p, size_t at, size_t width)
{
	struct reader r = { .at = p->index, .left = p->index_size };

	reader_take(&r, at);
	return reader_number(&r, width);
}

static int open_part(int dir, const char *name, const char *suffix, uint64_t *size, struct err *e)
{
	AUTO_FREE char *file = xasprintf("%s%s", name, suffix);
	AUTO_FD int fd = openat(dir, file, O_RDONLY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_set(e, errno, "open %s", file);
	*size = (uint64_t)st.st_size;
	return fd_take(&fd);
}

static int load(struct pack *p, int dir, struct err *e)
{
	uint64_t size = 0;
	AUTO_FD int index = open_part(dir, p->name, ".idx", &size, e);
	uint8_t tail[OID_BYTES];

	if (index < 0)
		return -1;
	p->fd = open_part(dir, p->name, ".pack", &p->size, e);
	if (p->fd < 0)
		return -1;
	if (size < NAMES_AT + INDEX_TAIL || p->size < PACK_HEAD + OID_BYTES)
		return damaged(p, e);
	void *map = mmap(NULL, size, PROT_READ, MAP_PRIVATE, index, 0);

	if (map == MAP_FAILED)
		return err_set(e, errno, "map %s.idx", p->name);
	p->index = map;
	p->index_size = size;
	p->count = (uint32_t)index_number(p, NAMES_AT - 4, 4);
	if (pread(p->fd, tail, sizeof tail, (off_t)(p->size - sizeof tail)) < 0)
		return err_set(e, errno, "read %s.pack", p->name);
	if (memcmp(p->index, PACK_INDEX_MAGIC, FANOUT_AT) != 0 ||
	    size < NAMES_AT + (uint64_t)p->count * BYTES_EACH + INDEX_TAIL ||
	    memcmp(tail, p->index + size - INDEX_TAIL, sizeof tail) != 0)
		return damaged(p, e);
	return 0;
}

int pack_open(struct pack *p, int dir, const char *name, struct err *e)
{
	*p = (struct pack){ .name = xstrdup(name), .fd = -1 };
	if (load(p, dir, e) == 0)
		return 0;
	pack_close(p);
	return -1;
}

void pack_close(struct pack *p)
{
	if (p->index)
		munmap((void *)p->index, p->index_size);
	fd_drop(&p->fd);
	free(p->name);
	*p = (struct pack){ .fd = -1 };
}

struct pack_entry pack_at(const struct pack *p, uint32_t index)
{
	size_t count = p->count, i = index, sums = NAMES_AT + count * OID_BYTES;
	struct pack_entry out = {
		.crc = (uint32_t)index_number(p, sums + 4 * i, 4),
		.offset = index_number(p, sums + 4 * (count + i), 4),
	};

	memcpy(out.oid.id, p->index + NAMES_AT + i * OID_BYTES, OID_BYTES);
	if (out.offset & PACK_FAR)
		out.offset = index_number(p, sums + 8 * (count + (out.offset ^ PACK_FAR)), 8);
	return out;
}

bool pack_find(const struct pack *p, const git_oid *oid, struct pack_entry *out)
{
	size_t bucket = FANOUT_AT + 4 * (size_t)oid->id[0];
	uint64_t low = oid->id[0] ? index_number(p, bucket - 4, 4) : 0;
	uint64_t high = MIN(index_number(p, bucket, 4), p->count);
	const uint8_t *names = p->index + NAMES_AT;
	const uint8_t *found = low < high ? bsearch(oid, names + low * OID_BYTES, high - low,
						    OID_BYTES, oid_compare)
					  : NULL;

	if (found && out)
		*out = pack_at(p, (uint32_t)((found - names) / OID_BYTES));
	return found;
}

int pack_describe(const struct pack *p, uint64_t offset, struct pack_object *out, struct err *e)
{
	uint8_t head[9];
	ssize_t got = pread(p->fd, head, sizeof head, (off_t)offset);

	if (got < 0)
		return err_set(e, errno, "read %s.pack", p->name);
	struct reader r = { .at = head, .left = (size_t)got };
	uint8_t byte = reader_u8(&r);

	out->type = (git_object_t)(byte >> 4 & 7);
	out->size = byte & 15;
	for (unsigned shift = 4; byte & 0x80; shift += 7) {
		byte = reader_u8(&r);
		out->size |= (uint64_t)(byte & 0x7f) << shift;
	}
	out->body = offset + (size_t)got - r.left;
	return r.bad ? damaged(p, e) : 0;
}

static void end_inflating(z_stream *z)
{
	inflateEnd(z);
}

int pack_stream(const struct pack *p, const struct pack_object *object, const git_oid *oid,
		object_sink *sink, void *arg, struct err *e)
{
	size_t room = MIN(object->size + 64, OBJECT_CHUNK);
	AUTO_FREE uint8_t *in = xreallocarray(NULL, room, 2);
	uint8_t *out = in + room;
	__attribute__((cleanup(end_inflating))) z_stream z = { 0 };
	uint64_t at = object->body;
	int state = inflateInit(&z);
	SHA_CTX hash;
	git_oid found;

	object_hash_begin(&hash, object->type, object->size);
	while (state == Z_OK && z.total_out <= object->size) {
		if (!z.avail_in) {
			ssize_t got = pread(p->fd, in, room, (off_t)at);

			if (got < 0)
				return err_set(e, errno, "read %s.pack", p->name);
			at += (uint64_t)got;
			z.next_in = in;
			z.avail_in = (uInt)got;
		}
		z.next_out = out;
		z.avail_out = (uInt)room;
		progress_note();
		state = inflate(&z, Z_NO_FLUSH);
		SHA1_Update(&hash, out, room - z.avail_out);
		if (sink(arg, out, room - z.avail_out, e) < 0)
			return -1;
	}
	SHA1_Final(found.id, &hash);
	return state == Z_STREAM_END && git_oid_equal(&found, oid) ? 0 : damaged(p, e);
}
