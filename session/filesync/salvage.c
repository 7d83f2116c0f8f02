/*
 * Delivers the work in a copy that has been through a crash of the machine. Either side and the
 * journal may have lost their last writes, so only what is newer than the journal and looks whole
 * crosses. A missing file may be one that never reached the disk, so no removal does.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/fd.h"
#include "session/filesync/private.h"
#include "session/guard/record/log.h"

enum { SECTOR = 512 };

/* Data that was not written shows as no size, as a hole, or as zeros at the end. */
static bool looks_whole(const struct visit *v)
{
	static const char zeros[SECTOR];
	AUTO_FD int fd = visit_open_file(v, COPY, "", O_RDONLY);
	off_t size = v->now[COPY].size;
	size_t last = (size_t)MIN(size, SECTOR);
	char tail[SECTOR];

	return size && fd >= 0 && lseek(fd, 0, SEEK_HOLE) == size &&
	       pread(fd, tail, last, size - (off_t)last) == (ssize_t)last &&
	       memcmp(tail, zeros, last) != 0;
}

/* It is not what was agreed, and yet nobody has changed it since. */
static bool went_back(const struct visit *v, enum side side)
{
	const struct stamp *now = &v->now[side], *agreed = &v->p->agreed[side];

	return S_ISREG(now->mode) && S_ISREG(agreed->mode) && now->changed <= agreed->changed &&
	       !stamp_same_content(now, agreed);
}

/* The copy is about to go, so there would be nothing left to approve. */
static bool is_held(const struct visit *v)
{
	struct file_ref file = { .path = v->path, .fd = -1 };

	return status_read(v->r->top[HOST], v->path, &file.st) < 0 ||
	       guard_writing(v->r->with.guard, &file) == WRITING_HELD;
}

static bool allows_file(struct visit *v)
{
	struct replica *r = v->r;
	bool in_git = log_in_git(v->path), again = went_back(v, HOST);

	if (went_back(v, COPY) || (!again && !visit_edited(v, COPY)))
		return false;
	if (again) {
		v->p->agreed[HOST] = v->now[HOST];
		v->p->written[COPY] = true;
	}
	if (S_ISREG(v->now[COPY].mode) && !looks_whole(v)) {
		/* Git leaves empty files of its own about, but never among its objects. */
		r->git_damaged |= in_git && strstr(v->path, "/objects/");
		return false;
	}
	return (!in_git || r->salvaging == SALVAGE_GIT) && !is_held(v);
}

bool salvage_allows(struct visit *v)
{
	mode_t copy = v->now[COPY].mode, host = v->now[HOST].mode;

	if (!copy || (host && (host & S_IFMT) != (copy & S_IFMT)))
		return false;
	return S_ISDIR(copy) ? host || !v->p->agreed[HOST].mode : allows_file(v);
}

/* A branch must not arrive without its objects, so git's files wait until all have been seen. */
void salvage_run(struct replica *r)
{
	for (r->salvaging = SALVAGE_FILES; r->salvaging <= SALVAGE_GIT && !r->git_damaged;
	     r->salvaging++) {
		r->overflowed = true;
		replica_flush(r, true);
	}
	r->salvaging = SALVAGE_NONE;
}
