/* What is on each side of a pair, and whether that is news. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/fd_path.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/filesync/private.h"

static int64_t nanoseconds(struct statx_timestamp at)
{
	return (int64_t)((uint64_t)at.tv_sec * 1000000000 + at.tv_nsec);
}

int stamp_at(int dir, const char *name, struct stamp *out)
{
	struct statx st;

	*out = (struct stamp){ 0 };
	if (statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH,
		  STATX_BASIC_STATS | STATX_BTIME, &st) < 0)
		return -1;
	*out = (struct stamp){ .mode = st.stx_mode,
			       .links = st.stx_nlink,
			       .inode = st.stx_ino,
			       .device = makedev(st.stx_dev_major, st.stx_dev_minor),
			       .born = st.stx_mask & STATX_BTIME ? nanoseconds(st.stx_btime) : 0,
			       .size = (int64_t)st.stx_size,
			       .written = nanoseconds(st.stx_mtime),
			       .changed = nanoseconds(st.stx_ctime) };
	return 0;
}

/* Inode numbers are used again at once, so without a birth time it takes the same mtime. */
bool stamp_same_file(const struct stamp *a, const struct stamp *b)
{
	return a->mode && (a->mode & S_IFMT) == (b->mode & S_IFMT) && a->inode == b->inode &&
	       a->device == b->device && a->born == b->born &&
	       (a->born || a->written == b->written);
}

bool stamp_same_content(const struct stamp *a, const struct stamp *b)
{
	if ((a->mode & S_IFMT) != (b->mode & S_IFMT))
		return false;
	/* A directory's entries are judged by themselves. */
	return !a->mode || S_ISDIR(a->mode) ||
	       (stamp_same_file(a, b) && a->size == b->size && a->written == b->written &&
		a->log == b->log);
}

static bool means_absent(int error)
{
	return error == ENOENT || error == ENOTDIR || error == ELOOP;
}

static int open_parent(const struct visit *v, enum side side)
{
	size_t size = strlen(v->path) - strlen(v->p->name);
	AUTO_FREE char *parent = size ? xstrndup(v->path, size - 1) : NULL;

	return parent ? file_open_beneath(v->r->top[side], parent, O_PATH | O_DIRECTORY, 0)
		      : fcntl(v->r->top[side], F_DUPFD_CLOEXEC, 3);
}

/* Where letter case is ignored, a name that the agent has made up can lead to any other. */
static bool spelt_so(const struct visit *v)
{
	AUTO_STRV struct strv names = { 0 };

	return dir_list_path(fd_path(v->dir[HOST]).text, &names) == 0 &&
	       strv_has(&names, v->p->name);
}

static bool carried(const struct visit *v, enum side side)
{
	struct pair *p = v->p;
	mode_t mode = v->now[side].mode;

	if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
		return false;
	if (side == COPY || !p->parent)
		return true;
	if (guard_hides(v->r->with.guard, v->path))
		return false;
	p->on_host = p->on_host || p->agreed[HOST].mode || spelt_so(v);
	return p->on_host;
}

int64_t visit_log(const struct visit *v, enum side side)
{
	struct stamp log;

	if (!v->p->database || !visit_has(v, side, "-wal", &log) || !log.size)
		return 0;
	return (int64_t)((uint64_t)log.written + (uint64_t)log.size) | 1;
}

int visit_look(struct visit *v, enum side side)
{
	struct stamp *now = &v->now[side];

	*now = (struct stamp){ 0 };
	v->occupied[side] = false;
	if (v->dir[side] < 0)
		v->dir[side] = open_parent(v, side);
	if (v->dir[side] < 0 || stamp_at(v->dir[side], v->p->name, now) < 0) {
		v->to = other(side);
		return means_absent(errno) ? 0 : -1;
	}
	v->occupied[side] = !carried(v, side);
	if (v->occupied[side])
		*now = (struct stamp){ 0 };
	else if (S_ISREG(now->mode))
		now->log = visit_log(v, side);
	return 0;
}

int visit_open(struct visit *v, struct replica *r, struct pair *p)
{
	*v = (struct visit){ .r = r, .p = p, .path = pair_path(p), .dir = { -1, -1 } };
	if (strlen(v->path) >= PATH_MAX) {
		v->to = p->on_host ? COPY : HOST;
		errno = ENAMETOOLONG;
		return -1;
	}
	return visit_look(v, HOST) < 0 ? -1 : visit_look(v, COPY);
}

void visit_close(struct visit *v)
{
	if (!v->path)
		return;
	int saved = errno;

	free(mem_take(&v->path));
	fd_drop(&v->dir[HOST]);
	fd_drop(&v->dir[COPY]);
	errno = saved;
}

int visit_open_file(const struct visit *v, enum side side, const char *suffix, int flags)
{
	AUTO_FREE char *name = xasprintf("%s%s", *v->p->name ? v->p->name : ".", suffix);
	int fd = openat(v->dir[side], name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0 && means_absent(errno))
		errno = RACED;
	return fd;
}

int visit_list(const struct visit *v, enum side side, struct strv *out)
{
	AUTO_FD int dir = visit_open_file(v, side, "", O_RDONLY | O_DIRECTORY);

	return dir < 0 ? -1 : dir_list(dir, out);
}

bool visit_has(const struct visit *v, enum side side, const char *suffix, struct stamp *out)
{
	AUTO_FREE char *name = xasprintf("%s%s", v->p->name, suffix);

	return stamp_at(v->dir[side], name, out) == 0 && S_ISREG(out->mode);
}

/*
 * A ctime changes with every new link too, so it counts only where events may be missing. Times
 * are coarse, so a write counts whatever they say.
 */
bool visit_edited(const struct visit *v, enum side side)
{
	const struct pair *p = v->p;
	const struct stamp *now = &v->now[side], *agreed = &p->agreed[side];

	if (!stamp_same_content(now, agreed))
		return true;
	if (!S_ISREG(now->mode))
		return false;
	bool doubtful = v->r->doubting || !p->parent->watch[side];

	return p->written[side] || (doubtful && now->changed != agreed->changed);
}

int visit_unchanged(const struct visit *v, enum side side)
{
	struct stamp now;

	if (stamp_at(v->dir[side], v->p->name, &now) < 0 && errno != ENOENT)
		return -1;
	now.log = v->now[side].log;
	if (stamp_same_content(&now, &v->now[side]))
		return 0;
	errno = RACED;
	return -1;
}
