/*
 * A SQLite database is several files that make sense only together, and locks do not reach from one
 * side to the other. So it crosses as one file, with its log played in, and only while nobody uses
 * the one that it replaces. No lock is taken on the original, so its users are never told to wait.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/filesync/private.h"
#include "session/filesync/sqlite.h"

static const char *const suffixes[] = { "-wal", "-journal", "-shm" };

/* The bytes that SQLite locks. */
static const struct flock whole = { .l_type = F_WRLCK, .l_start = 1 << 30, .l_len = 512 };

bool database_is(int fd, off_t size)
{
	char head[sizeof SQLITE_MAGIC];

	return size && size % SQLITE_PAGE_MIN == 0 &&
	       pread(fd, head, sizeof head, 0) == sizeof head &&
	       memcmp(head, SQLITE_MAGIC, sizeof head) == 0;
}

static bool has_journal(const struct visit *v, enum side side)
{
	AUTO_FD int fd = visit_open_file(v, side, "-journal", O_RDONLY);
	char first = 0;

	/* One that is done with may stay, empty or with its header zeroed. */
	return fd >= 0 && pread(fd, &first, 1, 0) == 1 && first;
}

bool database_has_log(const struct visit *v, enum side side)
{
	return visit_log(v, side) || has_journal(v, side);
}

/* A database is empty until its first commit, and then only its journal tells what it is. */
static bool is_first_journal(const struct visit *v, enum side side)
{
	AUTO_FD int fd = visit_open_file(v, side, "", O_RDONLY);
	unsigned char first = 0;

	return text_ends(v->p->name, "-journal") && fd >= 0 && pread(fd, &first, 1, 0) >= 0 &&
	       (!first || first == SQLITE_JOURNAL_START);
}

struct pair *database_of(const struct visit *v, enum side side)
{
	const char *name = v->p->name;
	size_t i = 0;

	while (i < COUNT(suffixes) && !text_ends(name, suffixes[i]))
		i++;
	if (i == COUNT(suffixes) || v->dir[side] < 0 || strlen(name) == strlen(suffixes[i]) ||
	    S_ISDIR(v->now[HOST].mode) || S_ISDIR(v->now[COPY].mode))
		return NULL;
	AUTO_FREE char *stem = xstrndup(name, strlen(name) - strlen(suffixes[i]));
	struct pair *known = pair_child(v->p->parent, stem);
	struct stamp there;

	if (stamp_at(v->dir[side], stem, &there) < 0 || !S_ISREG(there.mode))
		return NULL;
	if (known && known->database)
		return known;
	AUTO_FD int fd = openat(v->dir[side], stem, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || (there.size ? !database_is(fd, there.size) : !is_first_journal(v, side)))
		return NULL;
	return pair_add(v->r, v->p->parent, stem);
}

/* Copies the file beside it, if there is one, and plays that into `out`. */
static int play(const struct source *in, const char *suffix, int (*apply)(int, int), int out)
{
	AUTO_FREE char *path = xasprintf("%s%s", in->path, suffix);
	AUTO_FD int fd = visit_open_file(in->v, in->side, suffix, O_RDONLY);
	struct stamp log;

	if (fd < 0)
		return errno == RACED ? 0 : -1;
	if (stamp_at(fd, "", &log) < 0 || !S_ISREG(log.mode) || !log.size ||
	    (in->side == HOST && guard_hides(in->v->r->with.guard, path)))
		return 0;
	AUTO_FD int copy = content_scratch(in->v->r);

	if (copy < 0 ||
	    content_copy(&(struct source){ in->v, in->side, path, fd }, copy, log.size) < 0)
		return -1;
	return apply(copy, out);
}

/* What must stay the same while it is copied. */
struct state {
	int64_t size, written, journal_size, journal_written;
	char head[SQLITE_HEAD_SIZE], log_head[SQLITE_LOG_HEAD_SIZE];
};

static bool state_same(const struct state *a, const struct state *b)
{
	return a->size == b->size && a->written == b->written &&
	       a->journal_size == b->journal_size && a->journal_written == b->journal_written &&
	       memcmp(a->head, b->head, sizeof a->head) == 0 &&
	       memcmp(a->log_head, b->log_head, sizeof a->log_head) == 0;
}

/*
 * A log is only added to until it starts again with a new header. Until then, whatever is written
 * to the database is in the log too, which is copied later. So such writes do no harm.
 */
static struct state state_of(const struct source *in)
{
	AUTO_FD int log = visit_open_file(in->v, in->side, "-wal", O_RDONLY);
	struct state s = { 0 };
	struct stamp now;

	if (log >= 0 && pread(log, s.log_head, sizeof s.log_head, 0) == sizeof s.log_head)
		return s;
	if (pread(in->fd, s.head, sizeof s.head, 0) < 0 || stamp_at(in->fd, "", &now) < 0)
		return s;
	s.size = now.size;
	s.written = now.written;
	if (visit_has(in->v, in->side, "-journal", &now)) {
		s.journal_size = now.size;
		s.journal_written = now.written;
	}
	return s;
}

/* Through a relay its files arrive one by one, so they fit together only when nothing runs. */
static bool may_be_mixed(const struct visit *v, enum side side)
{
	return side == COPY && v->r->with.relayed && !v->r->still && database_in_use(v, side);
}

int database_copy(const struct source *in, int out, off_t *size)
{
	struct visit *v = in->v;
	struct state before = state_of(in), after;
	struct stamp now;

	errno = IN_USE;
	if (may_be_mixed(v, in->side))
		return -1;
	v->now[in->side].log = visit_log(v, in->side);
	if (stamp_at(in->fd, "", &now) < 0 || content_copy(in, out, now.size) < 0 ||
	    play(in, "-journal", sqlite_roll_back, out) < 0 ||
	    play(in, "-wal", sqlite_play_log, out) < 0 || stamp_at(out, "", &now) < 0)
		return -1;
	*size = now.size;
	after = state_of(in);
	errno = now.size > CHUNK_SIZE && !v->r->filling ? IN_USE : RACED;
	return state_same(&before, &after) ? 0 : -1;
}

static bool open_elsewhere(int fd)
{
	return fcntl(fd, F_SETLEASE, F_WRLCK) < 0 && errno == EAGAIN;
}

/* A guest kernel keeps its locks to itself. There the files beside it are the only sign. */
bool database_in_use(const struct visit *v, enum side side)
{
	AUTO_FD int fd = visit_open_file(v, side, "", O_RDONLY);
	struct flock holder = whole;
	struct stamp shared;

	if (fd < 0 || (side == COPY && v->r->draining))
		return false;
	if (fcntl(fd, F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK)
		return true;
	if (!visit_has(v, side, "-shm", &shared) && !has_journal(v, side))
		return false;
	return (side == COPY && v->r->with.relayed) || open_elsewhere(fd);
}

int database_lock(int fd)
{
	struct flock lock = whole;

	if (fcntl(fd, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES))
		return 0;
	errno = IN_USE;
	return -1;
}

int database_remove_logs(struct visit *v, enum side side)
{
	for (size_t i = 0; i < COUNT(suffixes); i++) {
		AUTO_FREE char *path = xasprintf("%s%s", v->path, suffixes[i]);
		struct file_change change = { .kind = CHANGE_REMOVE };
		struct visit log = *v;
		struct stamp there;

		log.path = path;
		if (!visit_has(v, side, suffixes[i], &there))
			continue;
		if (carry_begin(&log, side, change, NULL) < 0) {
			v->verdict = log.verdict;
			v->act = CHANGE_REPLACE;
			return -1;
		}
		int result = unlinkat(v->dir[side], paths_last(path), 0);

		if (carry_end(&log, side, result < 0 && errno == ENOENT ? 0 : result) < 0)
			return -1;
	}
	v->now[side].log = 0;
	return 0;
}

void database_rename_logs(const struct visit *v, const char *name)
{
	for (size_t i = 0; i < COUNT(suffixes); i++) {
		AUTO_FREE char *from = xasprintf("%s%s", v->p->name, suffixes[i]);
		AUTO_FREE char *to = xasprintf("%s%s", name, suffixes[i]);

		renameat(v->dir[COPY], from, v->dir[COPY], to);
	}
}
