/* A file's bytes, a chunk at a time. A file's size costs its maker nothing, so holes are skipped.
 */
#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/sparse.h"
#include "session/filesync/private.h"

enum { CLONE_MIN = 32 << 10, SPARSE_MIN = 64 << 10 };

static ssize_t read_chunk(const struct source *in, void *bytes, size_t size, off_t at)
{
	const struct replica_options *with = &in->v->r->with;
	struct file_ref file = { .path = in->path, .fd = in->fd };
	ssize_t n = -1;

	with->busy(with->arg, in->v->r->visits);
	if (in->side == COPY)
		n = pread(in->fd, bytes, size, at);
	else if (fstat(in->fd, &file.st) == 0)
		n = guard_read(with->guard, &file, bytes, size, at);
	if (n == 0)
		errno = RACED;
	return n > 0 ? n : -1;
}

static int write_chunk(int fd, const char *bytes, size_t size, off_t at)
{
	for (ssize_t n; size; size -= (size_t)n, bytes += n, at += n)
		if ((n = pwrite(fd, bytes, size, at)) < 0)
			return -1;
	return 0;
}

/* How much to take from `at`, which is data: up to the next hole. */
static size_t piece_at(int fd, off_t at, off_t size)
{
	off_t hole = size > SPARSE_MIN ? lseek(fd, at, SEEK_HOLE) : size;

	return (size_t)MIN(MIN(hole > at ? hole : size, size) - at, CHUNK_SIZE);
}

static off_t next_data(int fd, off_t at, off_t size)
{
	return size > SPARSE_MIN && at < size ? sparse_next(fd, at, size) : at;
}

bool content_is_plain(const struct source *in)
{
	struct file_ref file = { .path = in->path, .fd = in->fd };

	return in->side == COPY || (fstat(in->fd, &file.st) == 0 &&
				    guard_writing(in->v->r->with.guard, &file) == WRITING_DIRECT);
}

static int reflink(const struct source *in, int out, off_t size)
{
	struct replica *r = in->v->r;

	if (r->cannot_reflink || size < CLONE_MIN || !content_is_plain(in))
		return 0;
	if (ioctl(out, FICLONE, in->fd) < 0) {
		r->cannot_reflink = errno == EOPNOTSUPP || errno == EXDEV || errno == ENOTTY;
		return 0;
	}
	return content_is_plain(in) ? 1 : ftruncate(out, 0);
}

int content_copy(const struct source *in, int out, off_t size)
{
	char *bytes = in->v->r->chunks[0];
	int cloned = reflink(in, out, size);
	off_t at = 0, end = 0;

	if (cloned < 0 || (!cloned && in->side == HOST && room_take(in->v->r, in->fd) < 0))
		return -1;
	while (!cloned && (at = next_data(in->fd, at, size)) < size) {
		ssize_t n = read_chunk(in, bytes, piece_at(in->fd, at, size), at);

		if (n < 0 || write_chunk(out, bytes, (size_t)n, at) < 0)
			return -1;
		end = at += n;
	}
	return end == size ? 0 : ftruncate(out, size);
}

bool content_same(const struct source *in, int other_fd, off_t size)
{
	char *one = in->v->r->chunks[0], *two = in->v->r->chunks[1];

	for (off_t at = 0;;) {
		at = MIN(next_data(in->fd, at, size), next_data(other_fd, at, size));
		if (at >= size)
			return true;
		ssize_t n = read_chunk(in, one, (size_t)MIN(size - at, CHUNK_SIZE), at);

		if (n < 0 || pread(other_fd, two, (size_t)n, at) != n ||
		    memcmp(one, two, (size_t)n) != 0)
			return false;
		at += n;
	}
}

int content_read(const struct source *in, off_t size, struct buf *out)
{
	while (out->len < (size_t)size) {
		size_t left = (size_t)size - out->len;
		ssize_t n = read_chunk(in, buf_reserve(out, left), left, (off_t)out->len);

		if (n < 0)
			return -1;
		buf_resize(out, out->len + (size_t)n);
	}
	return 0;
}

static int clear(struct visit *v, int fd, off_t at, off_t end)
{
	if (sparse_next(fd, at, end) >= end ||
	    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, end - at) == 0)
		return 0;
	memset(v->r->chunks[0], 0, CHUNK_SIZE);
	for (; (at = sparse_next(fd, at, end)) < end; at += CHUNK_SIZE)
		if (write_chunk(fd, v->r->chunks[0], (size_t)MIN(end - at, CHUNK_SIZE), at) < 0)
			return -1;
	return 0;
}

int content_overwrite(struct visit *v, int in, int out, off_t size)
{
	const struct source source = { v, COPY, NULL, in };
	char *wanted = v->r->chunks[0], *present = v->r->chunks[1];

	for (off_t at = 0; at < size;) {
		off_t data = next_data(in, at, size);

		if (data > at && clear(v, out, at, data) < 0)
			return -1;
		if (data >= size)
			break;
		ssize_t n = read_chunk(&source, wanted, piece_at(in, data, size), data);

		if (n < 0)
			return -1;
		if ((pread(out, present, (size_t)n, data) != n ||
		     memcmp(wanted, present, (size_t)n) != 0) &&
		    write_chunk(out, wanted, (size_t)n, data) < 0)
			return -1;
		at = data + n;
	}
	return ftruncate(out, size);
}

int content_scratch(const struct replica *r)
{
	int own = r->with.own, fd = openat(own, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	AUTO_FREE char *name = fd < 0 && errno == EOPNOTSUPP ? carry_temporary() : NULL;

	if (name) {
		fd = openat(own, name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
		unlinkat(own, name, 0);
	}
	return fd;
}
