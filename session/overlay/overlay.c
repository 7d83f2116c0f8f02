#include "session/overlay/overlay.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

enum { DEPTH_MAX = 512, RECHECK_MS = 5, STEP_COPYING = 'c', STEP_MOVING = 'm' };

struct lifting {
	void (*busy)(void *arg);
	void *arg;
	bool moving;
};

char *overlay_path(int mount)
{
	return xasprintf("/proc/self/fd/%d/.", mount);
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

/* The note is a step's letter, the twin's name, a slash, and the path that the twin stands for. */
static int note(int top, char step, const char *twin, const char *path)
{
	AUTO_FREE char *text = twin ? xasprintf("%c%s/%s", step, twin, path) : NULL;
	struct stat st;

	if (fstat(top, &st) < 0)
		return -1;
	bool shut = !(st.st_mode & S_IWUSR) && fchmod(top, st.st_mode | S_IWUSR) == 0;
	int result = text ? fsetxattr(top, OVERLAY_NOTE, text, strlen(text), 0)
			  : fremovexattr(top, OVERLAY_NOTE);

	if (shut)
		fchmod(top, st.st_mode);
	return result;
}

/* The twin goes only once it has nothing that `name` lacks. */
static void put_back(struct lifting *l, int dir, const char *twin, const char *name)
{
	struct stat st;

	if (fstatat(dir, twin, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return;
	if (!l->moving || (S_ISDIR(st.st_mode) ? carry(l, dir, twin, dir, name, 0)
					       : renameat(dir, twin, dir, name)) == 0)
		file_remove_tree(dir, twin, &(struct err){ 0 });
}

/* `top` is locked, so whoever left a note has died. It is used once: later it could be outdated. */
static void mend(struct lifting l, int top)
{
	AUTO_FREE char *text = xcalloc(XATTR_SIZE_MAX + 1, 1);
	char *path = text + 1;
	const char *name;

	if (fgetxattr(top, OVERLAY_NOTE, text, XATTR_SIZE_MAX) <= 0)
		return;
	const char *twin = strsep(&path, "/");
	AUTO_FD int dir = path ? dir_open_parent(top, path, &name) : -1;

	l.moving = text[0] == STEP_MOVING;
	if (dir >= 0)
		put_back(&l, dir, twin, name);
	note(top, 0, NULL, NULL);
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
	if (fd >= 0)
		mend(*l, fd);
	return fd_take(&fd);
}

static bool has_note(int top)
{
	return fgetxattr(top, OVERLAY_NOTE, NULL, 0) > 0;
}

void overlay_mend(int top, void (*busy)(void *arg), void *arg)
{
	AUTO_FD int fd = dir_open_beneath(top, "");
	UNUSED AUTO_FD int lock =
		has_note(fd) ? exclude_scans(&(struct lifting){ busy, arg, false }, top) : -1;
}

int overlay_hold(int top)
{
	AUTO_FD int fd = dir_open_beneath(top, "");

	if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_SH)) < 0)
		return -1;
	if (has_note(fd) && TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) == 0)
		mend((struct lifting){ 0 }, fd);
	return fd_take(&fd);
}

/* Nearly all that takes room comes first. From then on, each file is under one name or the other.
 */
int overlay_lift(int top, const char *path, void (*busy)(void *arg), void *arg)
{
	struct lifting l = { busy, arg, false };
	const char *name;
	AUTO_FD int dir = dir_open_parent(top, path, &name);
	struct stat st;

	if (dir < 0 || fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(st.st_mode) ||
	    !overlay_is_lower(st.st_ino))
		return 0;
	AUTO_FD int lock = exclude_scans(&l, top);
	AUTO_FREE char *twin = twin_of(name);

	l.moving = lock >= 0 && note(lock, STEP_COPYING, twin, path) == 0 &&
		   carry(&l, dir, name, dir, twin, 0) == 0 &&
		   note(lock, STEP_MOVING, twin, path) == 0;
	bool done = l.moving && carry(&l, dir, name, dir, twin, 0) == 0 &&
		    file_remove_tree(dir, name, &(struct err){ 0 }) == 0 &&
		    renameat(dir, twin, dir, name) == 0;
	int why = errno;

	put_back(&l, dir, twin, name);
	note(lock, 0, NULL, NULL);
	errno = why;
	return done ? 1 : -1;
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
	bool linked =
		note(lock, STEP_MOVING, twin, path) == 0 && linkat(dir, name, dir, twin, 0) == 0;
	bool gone = linked && unlinkat(dir, name, 0) == 0;
	bool done = gone && renameat(dir, twin, dir, name) == 0;
	int why = errno;

	if (linked && !gone)
		unlinkat(dir, twin, 0);
	note(lock, 0, NULL, NULL);
	restore_status(dir, &parent);
	errno = why;
	return done ? 1 : -1;
}
