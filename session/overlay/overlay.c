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
	bool moving;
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

static int restore_status(int dir, const struct stat *st)
{
	if ((geteuid() == 0 && fchown(dir, st->st_uid, st->st_gid) < 0) ||
	    fchmod(dir, st->st_mode & 07777) < 0)
		return -1;
	return futimens(dir, (struct timespec[]){ st->st_atim, st->st_mtim });
}

/* A rename, unlike a link, leaves a file the same one for those who have it open. */
static int carry_file(const struct lifting *l, int from, int to, const char *name,
		      const struct stat *st)
{
	if (l->moving)
		return renameat(from, name, to, name);
	return utimensat(from, name, (struct timespec[]){ st->st_atim, st->st_mtim },
			 AT_SYMLINK_NOFOLLOW);
}

/* Makes the directories, and either copies the files up where they are, or moves them. */
static int carry(struct lifting *l, int from, const char *name, int to, const char *as, int depth)
{
	AUTO_FD int in = dir_open_beneath(from, name);
	bool made = in >= 0 && (mkdirat(to, as, 0700) == 0 || (l->moving && errno == EEXIST));
	AUTO_FD int out = made ? dir_open_beneath(to, as) : -1;
	AUTO_STRV struct strv names = { 0 };
	struct stat own, st;

	if (depth > DEPTH_MAX)
		errno = ELOOP;
	if (out < 0 || depth > DEPTH_MAX || fstat(in, &own) < 0 || dir_list(in, &names) < 0 ||
	    (l->moving &&
	     (fchmod(in, own.st_mode | S_IRWXU) < 0 || fchmod(out, own.st_mode | S_IRWXU) < 0)))
		return -1;
	for (char **at = names.items; at && *at; at++) {
		keep_busy(l);
		if (fstatat(in, *at, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
		    (S_ISDIR(st.st_mode) ? carry(l, in, *at, out, *at, depth + 1)
					 : carry_file(l, in, out, *at, &st)) < 0)
			return -1;
	}
	return restore_status(out, &own);
}

static char *twin_of(const char *name)
{
	uint64_t random = 0;
	UNUSED ssize_t got = getrandom(&random, sizeof random, 0);

	return xasprintf("%.200s.moving-%016" PRIx64, name, random);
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

/* Nearly all that takes room comes first. From then on, each file is under one name or the other.
 */
int overlay_lift(int top, int dir, const char *name, void (*busy)(void *arg), void *arg)
{
	struct lifting l = { busy, arg, false };
	struct stat st;
	struct err e;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(st.st_mode) ||
	    !overlay_is_lower(st.st_ino))
		return 0;
	AUTO_FD int lock = exclude_scans(&l, top);
	AUTO_FREE char *twin = twin_of(name);

	l.moving = lock >= 0 && carry(&l, dir, name, dir, twin, 0) == 0;
	if (l.moving && carry(&l, dir, name, dir, twin, 0) == 0 &&
	    file_remove_tree(dir, name, &e) == 0 && renameat(dir, twin, dir, name) == 0)
		return 1;
	int why = errno;

	if (!l.moving || carry(&l, dir, twin, dir, name, 0) == 0)
		file_remove_tree(dir, twin, &e);
	errno = why;
	return -1;
}

int overlay_renumber(int top, const char *path, void (*busy)(void *arg), void *arg)
{
	const char *name;
	AUTO_FD int dir = dir_open_parent(top, path, &name);
	struct stat st, parent;

	if (dir < 0 || fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || S_ISDIR(st.st_mode) ||
	    !overlay_is_lower(st.st_ino))
		return 0;
	AUTO_FD int lock = exclude_scans(&(struct lifting){ busy, arg, false }, top);
	AUTO_FREE char *twin = twin_of(name);

	if (lock < 0 || fstat(dir, &parent) < 0 || fchmod(dir, parent.st_mode | S_IRWXU) < 0)
		return -1;
	bool linked = linkat(dir, name, dir, twin, 0) == 0;
	bool gone = linked && unlinkat(dir, name, 0) == 0;
	bool done = gone && renameat(dir, twin, dir, name) == 0;
	int why = errno;

	if (linked && !gone)
		unlinkat(dir, twin, 0);
	restore_status(dir, &parent);
	errno = why;
	return done ? 1 : -1;
}
