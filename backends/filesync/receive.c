/*
 * Applies the other side's items. A file appears whole or not at all, and nothing unsent is lost.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "backends/filesync/private.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/sparse.h"

enum {
	CONFLICTS_MAX = 1000,
	STEM_MAX = 200,
	RETRY_BACKLOG_MAX = 8 << 20,
	COMPARED_AT_ONCE = 16 << 20
};

struct change {
	struct sync *s;
	const struct file_item *item;
	struct record *r;
	struct location location;
	struct sync_stat now;
	bool crossed; /* This side has a change that the other had not seen. */
};

static bool permitted(const struct sync *s, const struct location *location,
		      const struct file_item *item)
{
	return location->path &&
	       (!s->with.host || vm_mounts_open_to_guest(s->with.mounts, item->path));
}

static char *temporary_name(void)
{
	return xasprintf(SYNC_TEMPORARY "%d", getpid());
}

int sync_unlock(const struct sync *s, int dir, const char *name)
{
	struct stat st;

	if (errno != EACCES || s->with.host)
		return -1;
	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISLNK(st.st_mode) &&
	    fchmodat(dir, name, (st.st_mode & 07777) | S_IRWXU, 0) == 0)
		return (int)(st.st_mode & 07777);
	errno = EACCES;
	return -1;
}

void sync_relock(int dir, const char *name, int mode)
{
	int cause = errno;

	if (mode < 0 || fchmodat(dir, name, (mode_t)mode, 0) == 0)
		errno = cause;
}

static void remove_incoming(const struct sync *s, int dir)
{
	int mode = unlinkat(dir, s->in.name, 0) < 0 ? sync_unlock(s, dir, ".") : -1;

	if (mode >= 0)
		unlinkat(dir, s->in.name, 0);
	sync_relock(dir, ".", mode);
}

void apply_abandon(struct sync *s)
{
	if (s->in.name) {
		AUTO_LOCATION struct location location = location_of(s, s->in.item->path);

		if (location_open(&location, false) == 0)
			remove_incoming(s, location.dir);
	}
	fd_drop(&s->in.fd);
	free(mem_take(&s->in.name));
	message_free(mem_take(&s->in.item));
	s->in.error = 0;
}

static void open_incoming(struct sync *s, int dir)
{
	s->in.fd = openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (s->in.fd < 0 && errno == EOPNOTSUPP) {
		free(s->in.name);
		s->in.name = temporary_name();
		s->in.fd = openat(dir, s->in.name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	}
}

void apply_begin(struct sync *s)
{
	AUTO_LOCATION struct location location = location_of(s, s->in.item->path);

	if (!permitted(s, &location, s->in.item))
		return;
	if (location_is_top(&location)) {
		/* Its directory may be none of the sandbox's. */
		s->in.fd = memfd_create("incoming", MFD_CLOEXEC);
	} else if (location_open(&location, true) == 0) {
		open_incoming(s, location.dir);
		int mode = s->in.fd < 0 ? sync_unlock(s, location.dir, ".") : -1;

		if (mode >= 0)
			open_incoming(s, location.dir);
		sync_relock(location.dir, ".", mode);
	}
	s->in.error = s->in.fd < 0 ? errno : 0;
}

static int open_present(const struct change *c, int flags)
{
	return openat(c->location.dir, c->location.name,
		      flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
}

static bool has_incoming_bytes(const struct sync *s, int fd, off_t size)
{
	for (off_t at = 0, end; at < size; at = end) {
		at = MIN(sparse_next(fd, at, size), sparse_next(s->in.fd, at, size));
		end = at + MIN(size - at, COMPARED_AT_ONCE);
		if (!sparse_same_range(fd, s->in.fd, at, end))
			return false;
		if (s->with.busy)
			s->with.busy(s->with.arg);
	}
	return true;
}

static bool already_there(const struct change *c)
{
	char text[PATH_MAX] = "";

	if ((c->now.mode & S_IFMT) != (c->item->mode & S_IFMT))
		return false;
	if (S_ISLNK(c->now.mode))
		return readlinkat(c->location.dir, c->location.name, text, sizeof text - 1) > 0 &&
		       strcmp(text, c->item->text) == 0;
	if (S_ISDIR(c->now.mode))
		return true;
	AUTO_FD int present = c->now.size == c->item->size ? open_present(c, O_RDONLY) : -1;

	return present >= 0 && has_incoming_bytes(c->s, present, c->item->size);
}

/* No set-id bit is ever set, and a directory stays open to its owner so that it can be filled. */
static void dress(const struct change *c, int fd)
{
	const struct file_item *item = c->item;
	int64_t rest = (item->written % 1000000000 + 1000000000) % 1000000000;
	struct timespec times[2] = { { .tv_nsec = UTIME_NOW },
				     { item->written / 1000000000 - (item->written < 0 && rest),
				       rest } };

	if (S_ISDIR(item->mode)) {
		fchmod(fd, (item->mode & 0777) | S_IRWXU | (c->now.mode & S_ISGID));
		return;
	}
	fchmod(fd, item->mode & 0777);
	futimens(fd, times);
}

/* Makes the item under a name that must be free. */
static int make(const struct change *c, const char *name)
{
	struct sync *s = c->s;
	int dir = c->location.dir;

	if (S_ISLNK(c->item->mode))
		return symlinkat(c->item->text, dir, name);
	if (S_ISDIR(c->item->mode))
		return mkdirat(dir, name, (c->item->mode & 0777) | S_IRWXU);
	if (s->in.name)
		return renameat2(dir, s->in.name, dir, name, RENAME_NOREPLACE) == 0 ? 0
		       : errno == EINVAL ? linkat(dir, s->in.name, dir, name, 0)
					 : -1;
	AUTO_FREE char *self = xasprintf("/proc/self/fd/%d", s->in.fd);

	return linkat(AT_FDCWD, self, dir, name, AT_SYMLINK_FOLLOW);
}

static int create(const struct change *c, const char *name)
{
	if (S_ISREG(c->item->mode))
		dress(c, c->s->in.fd);
	if (make(c, name) < 0)
		return -1;
	if (c->s->with.host)
		location_adopt(&c->location, c->location.dir, name);
	return 0;
}

static int replace(const struct change *c)
{
	AUTO_FREE char *name = xasprintf(SYNC_TEMPORARY "%d-new", getpid());
	int dir = c->location.dir;

	unlinkat(dir, name, 0);
	if (create(c, name) < 0)
		return -1;
	if (renameat(dir, name, dir, c->location.name) == 0)
		return 0;
	int cause = errno;

	unlinkat(dir, name, 0);
	errno = cause;
	return -1;
}

/* A file that is a mount by itself is a mount point, which a rename would undo. */
static int overwrite(struct change *c)
{
	AUTO_FD int fd =
		location_open(&c->location, false) < 0 ? -1 : open_present(c, O_WRONLY | O_CREAT);
	int in = c->s->in.fd;

	if (fd < 0 && sync_unlock(c->s, c->location.dir, c->location.name) >= 0)
		fd = open_present(c, O_WRONLY);
	if (fd < 0)
		return -1;
	/* Old bytes must not show through a hole, so they go from the first one on. */
	off_t solid = lseek(in, 0, SEEK_HOLE);

	if (ftruncate(fd, MAX(solid, 0)) < 0 || sparse_copy(in, fd, c->item->size) < 0 ||
	    ftruncate(fd, c->item->size) < 0)
		return -1;
	dress(c, fd);
	return 0;
}

/* The guest's version goes to a free name: on the host the item, in the guest what is there. */
static int keep_both(const struct change *c)
{
	for (int i = 1; i <= CONFLICTS_MAX; i++) {
		AUTO_FREE char *name =
			xasprintf(i > 1 ? "%.*s" SYNC_CONFLICT "-%d" : "%.*s" SYNC_CONFLICT,
				  STEM_MAX, c->location.name, i);
		AUTO_FREE char *path = xasprintf("%s/%s", c->r->parent->path, name);
		int dir = c->location.dir;

		if ((c->s->with.host ? create(c, name)
				     : renameat2(dir, c->location.name, dir, name,
						 RENAME_NOREPLACE)) == 0) {
			sync_tell(c->s, SYNC_KEPT_BOTH, path, 0);
			return 0;
		}
		if (errno != EEXIST)
			break;
	}
	return -1;
}

/* Another program may have saved over the file by now, and the other side does not have that. */
static void agree(struct change *c)
{
	location_look(&c->location, &c->r->agreed);
	bool replaced = S_ISREG(c->now.mode) && c->now.inode != c->r->agreed.inode;

	if (replaced)
		c->r->agreed = c->now;
	c->r->era = c->s->era;
	c->r->forced = false;
	if (replaced || S_ISDIR(c->r->agreed.mode))
		sync_mark(c->s, c->r);
}

static int remove_present(struct change *c)
{
	bool directory = S_ISDIR(c->now.mode);

	if (c->now.mode && c->crossed) {
		sync_force(c->s, c->r);
		return 0;
	}
	if (c->now.mode &&
	    unlinkat(c->location.dir, c->location.name, directory ? AT_REMOVEDIR : 0) < 0) {
		if (errno != ENOTEMPTY && errno != EEXIST)
			return -1;
		sync_force(c->s, c->r);
		return 0;
	}
	notice_unwatch(c->s, c->r);
	c->r->agreed = (struct sync_stat){ 0 };
	c->r->era = c->s->era;
	c->r->forced = false;
	return 0;
}

/* Comparing takes time, in which this side may save its own version. */
static bool compare(struct change *c)
{
	struct sync_stat before = c->now;
	bool same = already_there(c);

	if (!S_ISREG(before.mode) || c->location.mount->kind != VM_MOUNT_SHARED ||
	    location_look(&c->location, &c->now) < 0 || sync_stat_same(&before, &c->now))
		return same;
	c->crossed = true;
	return same && c->now.mode && c->s->with.host;
}

/* Leaves in c->now the file that it has put in place. */
static int put(struct change *c)
{
	struct stat st;

	if (location_open(&c->location, true) < 0 ||
	    (c->now.mode ? replace(c) : create(c, c->location.name)) < 0)
		return -1;
	bool known = S_ISREG(c->item->mode) && fstat(c->s->in.fd, &st) == 0;

	c->now = known ? sync_stat_of(&st) : (struct sync_stat){ 0 };
	return 0;
}

static int write_item(struct change *c)
{
	const struct file_item *item = c->item;

	if (compare(c)) {
		/* This side's own change, such as of the mode, is still to be sent. */
		if (c->crossed && c->s->with.host)
			return 1;
		AUTO_FD int present = S_ISLNK(item->mode) ? -1 : open_present(c, O_RDONLY);

		if (present >= 0 && (!S_ISDIR(item->mode) || (item->mode ^ c->now.mode) & 0777))
			dress(c, present);
		return 0;
	}
	if (location_is_top(&c->location) && S_ISREG(item->mode))
		return c->crossed && c->s->with.host ? 1 : overwrite(c);
	if (c->now.mode && (c->crossed || S_ISDIR(c->now.mode) || S_ISDIR(item->mode))) {
		/* A guest moves its own directory aside when it hears of the host's file. */
		if (c->s->with.host)
			return S_ISDIR(item->mode) || keep_both(c) == 0 ? 1 : -1;
		if (keep_both(c) < 0)
			return -1;
		c->now.mode = 0;
	}
	return put(c);
}

static int change(struct change *c)
{
	struct sync *s = c->s;
	bool overtaken = s->with.host && c->r->sent > c->item->number;

	if (s->in.error || location_look(&c->location, &c->now) < 0) {
		errno = s->in.error ? s->in.error : errno;
		return -1;
	}
	c->crossed = c->location.mount->kind == VM_MOUNT_SHARED &&
		     (overtaken || c->r->forced || !sync_stat_same(&c->now, &c->r->agreed));
	if (s->with.host && location_is_top(&c->location) &&
	    (c->now.mode ? (c->now.mode ^ c->item->mode) & S_IFMT : S_ISLNK(c->item->mode))) {
		errno = EBUSY;
		return -1;
	}
	/* The guest is about to get a file that the host has since moved or removed. */
	if (!c->item->mode && !c->now.mode && overtaken && c->r->forced)
		return 0;
	if (!c->item->mode)
		return remove_present(c);
	int result = write_item(c);

	if (result == 0)
		agree(c);
	/* The guest is about to hear of a deletion that its own change has outlived. */
	if (result == 0 && overtaken)
		sync_force(s, c->r);
	if (result > 0)
		sync_mark(s, c->r);
	return result < 0 ? -1 : 0;
}

static int change_unlocked(struct change *c)
{
	int result = change(c);
	int mode = result < 0 ? sync_unlock(c->s, c->location.dir, ".") : -1;

	if (mode >= 0)
		result = change(c);
	sync_relock(c->location.dir, ".", mode);
	return result;
}

static void ask_again(struct sync *s, const char *path)
{
	if (channel_backlog(s->with.channel) < RETRY_BACKLOG_MAX)
		channel_send(s->with.channel, MESSAGE(file_retry, path));
}

static void fail(struct change *c, int error)
{
	struct sync *s = c->s;

	/*
	 * What stands in for its directory is on its way to the other side, which then gives way.
	 */
	if (error == ENOTDIR || error == ELOOP)
		return;
	/* Something took the name just now, so this time there is a conflict to see. */
	if (error == EEXIST && change(c) == 0)
		return;
	sync_tell(s, SYNC_UNSTORED, c->item->path, error);
	if (s->with.host && !c->item->mode)
		sync_force(s, c->r);
	else if (s->with.host)
		ask_again(s, c->item->path);
}

void apply_item(struct sync *s, const struct file_item *item)
{
	struct change c = { .s = s, .item = item, .location = location_of(s, item->path) };

	if (permitted(s, &c.location, item)) {
		/* A write may show in nothing but its event. */
		c.r = sync_index_get(&s->sync_index, item->path);
		if (S_ISREG(c.r->agreed.mode))
			notice_events(s);
		if (change_unlocked(&c) < 0)
			fail(&c, errno);
	} else {
		sync_tell(s, SYNC_PROTECTED, item->path, 0);
	}
	location_free(&c.location);
}
