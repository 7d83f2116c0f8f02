#include "session/guard/record/reads.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/guard/record/log.h"

enum { READ_STEP = 64 << 10 };

void reads_list(int dir, off_t *offset, reads_fn *visit, void *arg)
{
	AUTO_FD int fd = openat(dir, READS_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	AUTO_FREE char *bytes = xcalloc(READ_STEP, 1);
	ssize_t magic = (ssize_t)strlen(READS_MAGIC), got;

	if (pread(fd, bytes, (size_t)magic, 0) != magic || strcmp(bytes, READS_MAGIC) != 0)
		return;
	if (!*offset)
		*offset = magic;
	while ((got = pread(fd, bytes, READ_STEP, *offset)) > 0) {
		const char *at = bytes;

		for (const char *end; (end = memchr(at, '\0', (size_t)(bytes + got - at)));
		     at = end + 1)
			if (strchr(at, ' '))
				visit(arg, strchr(at, ' ') + 1, strtoll(at, NULL, 10));
		if (at == bytes)
			return;
		*offset += at - bytes;
	}
}

static void remember(void *arg, const char *path, UNUSED int64_t time)
{
	pathmap_add(arg, path, strlen(path));
}

static void open_file(struct reads *r)
{
	off_t end = 0;

	r->opened = true;
	reads_list(r->dir, &end, remember, &r->seen);
	r->fd = openat(r->dir, READS_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (ftruncate(r->fd, end) < 0 ||
	    (!end && fd_write_all(r->fd, READS_MAGIC, strlen(READS_MAGIC)) < 0))
		fd_drop(&r->fd);
}

bool reads_add(struct reads *r, const char *path)
{
	size_t length = strlen(path);

	if (length >= PATH_MAX || log_in_git(path))
		return false;
	if (!r->opened)
		open_file(r);
	if (r->fd < 0 || r->seen.count >= READS_MAX || pathmap_find(&r->seen, path, length))
		return false;
	AUTO_FREE char *line = xasprintf("%" PRId64 " %s", clock_wall_ms(), path);

	pathmap_add(&r->seen, path, length);
	if (fd_write_all(r->fd, line, strlen(line) + 1) < 0)
		fd_drop(&r->fd); /* The line may be cut short, and nothing can follow that. */
	return true;
}

void reads_free(struct reads *r)
{
	if (r->opened)
		fd_drop(&r->fd);
	pathmap_clear(&r->seen);
}
