/* The copy leaves the floor of its disk free, as the agent must. */
#include <fcntl.h>
#include <sys/param.h>
#include <sys/statfs.h>

#include "backends/plan/launch.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/units.h"
#include "session/filesync/private.h"

enum {
	BLOCK = 512,
	CREDIT_MAX = 16 << 20,      /* What is copied between two looks at the disk. */
	UNMEASURED_MAX = 256 << 20, /* A smaller tree is not worth a walk of its own. */
	SMALL = 1 << 20,
	DEPTH_MAX = 64,
};

static int64_t room_left(const struct replica *r)
{
	struct statfs fs;

	if (fstatfs(r->with.own, &fs) < 0 || !fs.f_blocks)
		return INT64_MAX / 2;
	int64_t floor = launch_disk_floor(r->with.disk_floor, (int64_t)fs.f_blocks * fs.f_bsize);

	return MAX((int64_t)fs.f_bavail * fs.f_bsize - floor, 0);
}

static bool is_left_out(const struct replica *r, const char *path)
{
	return guard_hides(r->with.guard, path) || (r->with.apart && strv_has(r->with.apart, path));
}

/* It errs on the low side. NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX. */
static int64_t measure(const struct replica *r, int above, const char *name, const char *prefix,
		       int depth)
{
	AUTO_FD int dir = openat(above, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	AUTO_STRV struct strv names = { 0 };
	int64_t bytes = 0;
	struct stat st;

	if (dir < 0 || depth > DEPTH_MAX || dir_list(dir, &names) < 0)
		return 0;
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *path =
			xasprintf("%s%s%s", prefix, depth ? "/" : "", names.items[i]);

		r->with.busy(r->with.arg, r->visits);
		if (is_left_out(r, path) ||
		    fstatat(dir, names.items[i], &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		if (S_ISDIR(st.st_mode))
			bytes += measure(r, dir, names.items[i], path, depth + 1);
		else if (S_ISREG(st.st_mode))
			bytes += st.st_blocks * BLOCK / (int64_t)MAX(st.st_nlink, 1);
	}
	return bytes;
}

/* So a tree that cannot fit is refused early, and not after minutes of copying. */
static bool all_may_fit(struct replica *r, int64_t next, int64_t left)
{
	struct room *room = &r->room;

	room->offered = room->taken + left;
	if (!room->needed && r->cannot_reflink &&
	    room->taken + next > MIN(UNMEASURED_MAX, room->offered / 2))
		room->needed = measure(r, r->top[HOST], ".", "", 0);
	return room->needed <= room->offered;
}

int room_take(struct replica *r, int fd)
{
	struct room *room = &r->room;
	struct stat st;

	if (fstat(fd, &st) < 0)
		return -1;
	int64_t bytes = st.st_blocks * BLOCK;

	/* An edit or a rollback must get through, since it may be what makes room. */
	if (!r->filling && bytes < SMALL)
		return 0;
	if (bytes > room->credit) {
		int64_t left = room_left(r);

		if ((r->filling && !all_may_fit(r, bytes, left)) || bytes > left) {
			errno = ENOSPC;
			return -1;
		}
		room->credit = MIN(left, CREDIT_MAX);
	}
	room->credit = MAX(room->credit - bytes, 0);
	room->taken += bytes;
	return 0;
}

int room_explain(const struct replica *r, struct err *e)
{
	const struct room *room = &r->room;

	if (room->needed > room->offered)
		err_set(e, 0, "its copy needs %s, and only %s can be spared",
			units_show_size(room->needed).text, units_show_size(room->offered).text);
	else
		err_set(e, r->halted, "make a copy");
	return err_hint(e, "make room, or set XDG_STATE_HOME to a larger disk");
}
