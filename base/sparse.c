#include "base/sparse.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

off_t sparse_next(int fd, off_t at, off_t size)
{
	off_t data = lseek(fd, at, SEEK_DATA);

	return data >= 0 ? MIN(data, size) : errno == ENXIO ? size : at;
}

static int copy_range(int in, int out, off_t at, off_t end)
{
	if (lseek(out, at, SEEK_SET) < 0)
		return -1;
	while (at < end) {
		ssize_t done = copy_file_range(in, &at, out, NULL, (size_t)(end - at), 0);

		if (done < 0) /* Between two filesystems. */
			done = sendfile(out, in, &at, (size_t)(end - at));
		if (done == 0)
			errno = ENODATA;
		if (done <= 0)
			return -1;
	}
	return 0;
}

int sparse_copy(int in, int out, off_t size)
{
	for (off_t at = 0, end; (at = sparse_next(in, at, size)) < size; at = end) {
		end = lseek(in, at, SEEK_HOLE);
		if (end < 0 && errno == EINVAL) /* gVisor's memory files know of no holes. */
			end = size;
		if (end < 0 || copy_range(in, out, at, MIN(end, size)) < 0)
			return -1;
	}
	return 0;
}

bool sparse_same_range(int one, int other, off_t at, off_t size)
{
	char a[32 << 10], b[sizeof a];

	for (;;) {
		off_t ours = sparse_next(one, at, size), theirs = sparse_next(other, at, size);

		at = MIN(ours, theirs);
		if (at >= size)
			return true;
		ssize_t n = pread(one, a, sizeof a, at);

		if (n <= 0 || pread(other, b, (size_t)n, at) != n || memcmp(a, b, (size_t)n) != 0)
			return false;
		at += n;
	}
}

bool sparse_same(int one, int other, off_t size)
{
	return sparse_same_range(one, other, 0, size);
}
