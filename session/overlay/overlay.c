#include "session/overlay/overlay.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

enum { DEPTH_MAX = 512, RECHECK_MS = 5 };

struct lifting {
	void (*busy)(void *arg);
	void *arg;
	int depth;
};

char *overlay_path(int mount)
{
	return xasprintf("/proc/self/fd/%d/.", mount);
}

int overlay_hold(int top)
{
	AUTO_FD int fd = dir_open_beneath(top, "");

	return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_SH)) < 0 ? -1 : fd_take(&fd);
}

static void keep_busy(const struct lifting *l)
{
	if (l->busy)
		l->busy(l->arg);
}

static int mirror(struct lifting *l, int from, const char *name, int to, const char *as);

/* A link copies its file up, and leaves it the same file for those who have it open. */
static int mirror_entries(struct lifting *l, int from, int to)
{
	AUTO_STRV struct strv names = { 0 };
	struct stat st;

	if (dir_list(from, &names) < 0)
		return -1;
	for (char **name = names.items; name && *name; name++) {
		keep_busy(l);
		if (fstatat(from, *name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
		    (S_ISDIR(st.st_mode) ? mirror(l, from, *name, to, *name)
					 : linkat(from, *name, to, *name, 0)) < 0)
			return -1;
	}
	return 0;
}

static int mirror(struct lifting *l, int from, const char *name, int to, const char *as)
{
	AUTO_FD int in = dir_open_beneath(from, name);
	AUTO_FD int out = in < 0 || mkdirat(to, as, 0700) < 0 ? -1 : dir_open_beneath(to, as);
	struct stat st;

	if (out < 0 || fstat(in, &st) < 0)
		return -1;
	if (++l->depth > DEPTH_MAX) {
		errno = ELOOP;
		return -1;
	}
	if (mirror_entries(l, in, out) < 0 ||
	    (geteuid() == 0 && fchown(out, st.st_uid, st.st_gid) < 0) ||
	    fchmod(out, st.st_mode & 07777) < 0)
		return -1;
	l->depth--;
	return futimens(out, (struct timespec[]){ st.st_atim, st.st_mtim });
}

static int exclude_scans(const struct lifting *l, int top)
{
	AUTO_FD int fd = dir_open_beneath(top, "");

	while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK)
			return -1;
		keep_busy(l);
		poll(NULL, 0, RECHECK_MS);
	}
	return fd_take(&fd);
}

/* All that takes room comes first. From then on, each file is under the one name or the other. */
int overlay_lift(int top, int dir, const char *name, void (*busy)(void *arg), void *arg)
{
	struct lifting l = { busy, arg, 0 };
	struct stat st;
	struct err e;
	uint64_t random;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(st.st_mode) ||
	    !overlay_is_lower(st.st_ino))
		return 0;
	AUTO_FD int lock = exclude_scans(&l, top);

	if (lock < 0 || getrandom(&random, sizeof random, 0) < 0)
		return -1;
	AUTO_FREE char *twin = xasprintf("%.200s.moving-%016" PRIx64, name, random);

	if (mirror(&l, dir, name, dir, twin) < 0) {
		int why = errno;

		file_remove_tree(dir, twin, &e);
		errno = why;
		return -1;
	}
	if (file_remove_tree(dir, name, &e) < 0) {
		errno = e.code;
		return -1;
	}
	return renameat(dir, twin, dir, name) < 0 ? -1 : 1;
}
