#define ZLIB_CONST
#include "session/worker/store/pack_writer.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "base/buf.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/store/progress.h"

#define NEW_PACK "new.pack"
#define NEW_INDEX "new.idx"

struct pack_writer {
	int scratch, packs;
	pthread_mutex_t lock; /* Over all that follows. */
	int fd;               /* -1 until there is something to write. */
	uint64_t written;
	struct buf pending;
	struct oidset objects;
};

struct deflater {
	z_stream z;
	int level;
	struct buf out;
};

struct pack_writer *pack_writer_new(int scratch, int packs)
{
	struct pack_writer *w = xcalloc(1, sizeof *w);

	*w = (struct pack_writer){ .scratch = scratch, .packs = packs, .fd = -1 };
	pthread_mutex_init(&w->lock, NULL);
	buf_add(&w->pending, "PACK\0\0\0\2\0\0\0\0", PACK_HEAD);
	return w;
}

void pack_writer_free(struct pack_writer *w)
{
	if (!w)
		return;
	if (w->fd >= 0) {
		unlinkat(w->scratch, NEW_PACK, 0);
		unlinkat(w->scratch, NEW_INDEX, 0);
	}
	fd_drop(&w->fd);
	buf_free(&w->pending);
	oidset_free(&w->objects);
	pthread_mutex_destroy(&w->lock);
	free(w);
}

struct deflater *deflater_new(void)
{
	struct deflater *d = xcalloc(1, sizeof *d);

	/* A small hash table, because it is cleared for each object and most are small. */
	d->level = Z_BEST_SPEED;
	if (deflateInit2(&d->z, d->level, Z_DEFLATED, MAX_WBITS, 6, Z_DEFAULT_STRATEGY) != Z_OK)
		abort();
	return d;
}

void deflater_free(struct deflater *d)
{
	if (!d)
		return;
	deflateEnd(&d->z);
	buf_free(&d->out);
	free(d);
}

/* Whether a sample's bytes are spread too evenly to compress, as in archives and git's objects. */
static bool looks_random(const uint8_t *bytes, size_t size)
{
	size_t count = MIN(size, 1024), pairs = 0;
	const uint8_t *sample = bytes + (size - count) / 2;
	uint16_t seen[256] = { 0 };

	for (size_t i = 0; i < count; i++)
		pairs += seen[sample[i]]++;
	return pairs * 300 < count * count;
}

/* Starts an object in d->out. The level follows the sample. */
static void deflate_begin(struct deflater *d, git_object_t type, uint64_t size, const void *sample,
			  size_t sample_size)
{
	int level = size < 128 || looks_random(sample, sample_size) ? 0 : Z_BEST_SPEED;
	unsigned byte = (unsigned)type << 4 | (size & 15);

	buf_resize(&d->out, 0);
	for (size >>= 4; size; size >>= 7) {
		buf_putc(&d->out, (char)(byte | 0x80));
		byte = size & 0x7f;
	}
	buf_putc(&d->out, (char)byte);
	deflateReset(&d->z);
	if (level != d->level && deflateParams(&d->z, level, Z_DEFAULT_STRATEGY) == Z_OK)
		d->level = level;
}

static void deflate_more(struct deflater *d, const void *bytes, size_t size, int flush)
{
	size_t room = size + 1024;

	d->z.next_in = bytes;
	d->z.avail_in = (uInt)size;
	do {
		d->z.next_out = (Bytef *)buf_reserve(&d->out, room);
		d->z.avail_out = (uInt)room;
		deflate(&d->z, flush);
		buf_resize(&d->out, d->out.len + room - d->z.avail_out);
	} while (!d->z.avail_out);
}

static int flush_pending(struct pack_writer *w, struct err *e)
{
	if (w->fd < 0)
		w->fd = openat(w->scratch, NEW_PACK, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (w->fd < 0 || fd_write_all(w->fd, w->pending.data, w->pending.len) < 0)
		return err_set(e, errno, "write to the checkpoint store");
	progress_note();
	w->written += w->pending.len;
	buf_resize(&w->pending, 0);
	return 0;
}

static struct pack_entry next_entry(const struct pack_writer *w)
{
	return (struct pack_entry){ .offset = w->written + w->pending.len };
}

static int append(struct pack_writer *w, struct pack_entry *object, const void *bytes, size_t size,
		  struct err *e)
{
	object->crc = (uint32_t)crc32_z(object->crc, bytes, size);
	buf_add(&w->pending, bytes, size);
	return w->pending.len < OBJECT_CHUNK ? 0 : flush_pending(w, e);
}

/* Takes back everything from offset on. */
static int cut_back(struct pack_writer *w, uint64_t offset, struct err *e)
{
	if (flush_pending(w, e) < 0)
		return -1;
	if (ftruncate(w->fd, (off_t)offset) < 0 || lseek(w->fd, 0, SEEK_END) < 0)
		return err_set(e, errno, "shorten a pack in the checkpoint store");
	w->written = offset;
	return 0;
}

bool pack_writer_has(struct pack_writer *w, const git_oid *oid)
{
	pthread_mutex_lock(&w->lock);
	bool found = oidset_has(&w->objects, oid);

	pthread_mutex_unlock(&w->lock);
	return found;
}

int pack_writer_add(struct pack_writer *w, struct deflater *d, git_object_t type,
		    const git_oid *oid, const void *bytes, size_t size, struct err *e)
{
	int result = 0;

	deflate_begin(d, type, size, bytes, size);
	deflate_more(d, bytes, size, Z_FINISH);
	pthread_mutex_lock(&w->lock);
	if (!oidset_has(&w->objects, oid)) {
		struct pack_entry object = next_entry(w);

		object.oid = *oid;
		result = append(w, &object, d->out.data, d->out.len, e);
		oidset_add(&w->objects, &object);
	}
	pthread_mutex_unlock(&w->lock);
	return result;
}

struct stream {
	struct pack_writer *writer;
	struct deflater *deflater;
	struct pack_entry object;
	uint64_t size, done;
};

static int stream_more(void *arg, const void *bytes, size_t size, struct err *e)
{
	struct stream *s = arg;
	struct deflater *d = s->deflater;

	if (s->done)
		buf_resize(&d->out, 0);
	else
		deflate_begin(d, GIT_OBJECT_BLOB, s->size, bytes, size);
	s->done += size;
	deflate_more(d, bytes, size, s->done == s->size ? Z_FINISH : Z_NO_FLUSH);
	return append(s->writer, &s->object, d->out.data, d->out.len, e);
}

int pack_writer_add_file(struct pack_writer *w, struct deflater *d, int fd, uint64_t size,
			 git_oid *oid, struct err *e)
{
	pthread_mutex_lock(&w->lock);
	struct stream s = { .writer = w, .deflater = d, .object = next_entry(w), .size = size };
	int result = object_hash_file(fd, size, stream_more, &s, &s.object.oid, e);
	bool unwanted = result < 0 ? e->code == EAGAIN : !oidset_add(&w->objects, &s.object);

	if (unwanted && cut_back(w, s.object.offset, e) < 0)
		result = -1;
	pthread_mutex_unlock(&w->lock);
	*oid = s.object.oid;
	return result;
}

int pack_writer_copy(struct pack_writer *w, const struct pack *from,
		     const struct pack_entry *object, uint64_t length, struct err *e)
{
	if (oidset_has(&w->objects, &object->oid))
		return 0;
	AUTO_FREE char *chunk = xreallocarray(NULL, MIN(length, OBJECT_CHUNK), 1);
	struct pack_entry copy = next_entry(w);

	copy.oid = object->oid;
	for (uint64_t done = 0; done < length;) {
		ssize_t got = pread(from->fd, chunk, MIN(length - done, OBJECT_CHUNK),
				    (off_t)(object->offset + done));

		if (got <= 0)
			return err_set(e, got ? errno : EIO, "read %s.pack", from->name);
		if (append(w, &copy, chunk, (size_t)got, e) < 0)
			return -1;
		done += (uint64_t)got;
	}
	if (copy.crc != object->crc)
		return err_set(e, 0, "%s in the checkpoint store is damaged", from->name);
	oidset_add(&w->objects, &copy);
	return 0;
}

/* The count stands at the front and is hashed first, so the pack must be read once more. */
static int seal_pack(struct pack_writer *w, git_oid *sum, struct err *e)
{
	AUTO_FREE char *chunk = xreallocarray(NULL, OBJECT_CHUNK, 1);
	uint32_t count = htobe32((uint32_t)w->objects.count);
	SHA_CTX hash;
	ssize_t got;

	if (flush_pending(w, e) < 0)
		return -1;
	if (pwrite(w->fd, &count, sizeof count, PACK_HEAD - sizeof count) != sizeof count)
		return err_set(e, errno, "write to the checkpoint store");
	SHA1_Init(&hash);
	for (off_t at = 0; (got = pread(w->fd, chunk, OBJECT_CHUNK, at)) > 0; at += got) {
		SHA1_Update(&hash, chunk, (size_t)got);
		progress_note();
	}
	if (got < 0)
		return err_set(e, errno, "read the checkpoint store");
	SHA1_Final(sum->id, &hash);
	buf_add(&w->pending, sum->id, OID_BYTES);
	return flush_pending(w, e);
}

static void build_index(struct oidset *set, const git_oid *pack_sum, struct buf *out)
{
	AUTO_BUF struct buf far = { 0 };
	git_oid sum;
	SHA_CTX hash;

	qsort(set->items, set->count, sizeof *set->items, oid_compare);
	buf_add(out, PACK_INDEX_MAGIC, sizeof PACK_INDEX_MAGIC - 1);
	for (size_t first = 0, i = 0; first < PACK_FANOUT; first++) {
		while (i < set->count && set->items[i].oid.id[0] <= first)
			i++;
		buf_number(out, i, 4);
	}
	for (size_t i = 0; i < set->count; i++)
		buf_add(out, set->items[i].oid.id, OID_BYTES);
	for (size_t i = 0; i < set->count; i++)
		buf_number(out, set->items[i].crc, 4);
	for (size_t i = 0; i < set->count; i++) {
		uint64_t offset = set->items[i].offset;

		buf_number(out, offset < PACK_FAR ? offset : PACK_FAR | far.len / 8, 4);
		if (offset >= PACK_FAR)
			buf_number(&far, offset, 8);
	}
	buf_add(out, buf_text(&far), far.len);
	buf_add(out, pack_sum->id, OID_BYTES);
	SHA1_Init(&hash);
	SHA1_Update(&hash, out->data, out->len);
	SHA1_Final(sum.id, &hash);
	buf_add(out, sum.id, OID_BYTES);
}

static int publish(const struct pack_writer *w, const char *from, const char *name)
{
	AUTO_FREE char *to = xasprintf("%s%s", name, strchr(from, '.'));

	return renameat(w->scratch, from, w->packs, to);
}

int pack_writer_finish(struct pack_writer *w, bool durable, char **name, struct err *e)
{
	AUTO_BUF struct buf index = { 0 };
	git_oid sum;

	*name = NULL;
	if (!w->objects.count)
		return 0;
	if (seal_pack(w, &sum, e) < 0)
		return -1;
	build_index(&w->objects, &sum, &index);
	AUTO_FREE char *base = xasprintf("pack-%s", oid_show(&sum).text);
	AUTO_FD int fd =
		openat(w->scratch, NEW_INDEX, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	/* The index goes last: a pack without one is not there, and is swept away. */
	if (fd < 0 || fd_write_all(fd, index.data, index.len) < 0 ||
	    (durable && (fsync(w->fd) < 0 || fsync(fd) < 0)) || publish(w, NEW_PACK, base) < 0 ||
	    publish(w, NEW_INDEX, base) < 0 || (durable && fsync(w->packs) < 0))
		return err_set(e, errno, "write to the checkpoint store");
	fd_drop(&w->fd);
	*name = mem_take(&base);
	return 0;
}
