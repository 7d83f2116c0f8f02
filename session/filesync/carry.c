/* Changes to one side, but for a file's content. On the host each passes the rules. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/fd_path.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/filesync/private.h"

static int describe(const struct visit *v, struct file_ref *out)
{
	const int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;

	*out = (struct file_ref){ .path = v ? v->path : NULL, .fd = -1 };
	if (!v || fstatat(v->dir[HOST], paths_last(v->path), &out->st, flags) == 0)
		return 0;
	return errno == ENOENT ? 0 : -1;
}

int carry_begin(struct visit *v, enum side to, struct file_change change, const struct visit *from)
{
	struct replica *r = v->r;

	v->to = to;
	v->act = change.kind;
	r->change = change;
	if (to == COPY)
		return 0;
	if (!sentinel_stands(r)) {
		errno = SUPERSEDED;
		return -1;
	}
	if (describe(v, &r->change.at) < 0 || describe(from, &r->change.from) < 0)
		return -1;
	int verdict = guard_begin(r->with.guard, &r->change);
	/* A guard that lacks the means to judge has not refused, so the change is tried again. */
	bool undecided = verdict == EMFILE || verdict == ENFILE || verdict == ENOMEM;

	v->verdict = undecided ? 0 : verdict;
	errno = undecided ? verdict : EPERM;
	return verdict == GUARD_GO ? 0 : -1;
}

static void tell_changed(const struct visit *v)
{
	const struct replica_options *with = &v->r->with;
	AUTO_FREE char *parent = v->p->parent && (v->act == CHANGE_REMOVE || !v->now[COPY].mode)
					 ? pair_path(v->p->parent)
					 : NULL;

	with->changed(with->arg, v->path);
	if (parent)
		with->changed(with->arg, parent);
}

int carry_end(struct visit *v, enum side to, int result)
{
	int error = result < 0 ? errno : 0;

	if (to == HOST)
		guard_end(v->r->with.guard, &v->r->change, error);
	if (to == HOST && !error)
		v->p->on_host = true;
	if (to == COPY && !error && !v->r->filling)
		tell_changed(v);
	errno = error == EEXIST || error == ENOENT ? RACED : error;
	return result;
}

/* What root makes goes to the owner of what it replaces, or else of the directory. */
void carry_owner(const struct visit *v, enum side to, int dir, const char *name)
{
	const char *model = v->now[to].mode ? v->p->name : "";
	const int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
	struct stat st;

	if (to == HOST && geteuid() == 0 && fstatat(v->dir[to], model, &st, flags) == 0 &&
	    (st.st_uid || st.st_gid) && fchownat(dir, name, st.st_uid, st.st_gid, flags) < 0)
		errno = 0; /* It stays root's, as on a filesystem without owners. */
}

void carry_set_times(int dir, const char *name, int64_t written)
{
	const int64_t second = 1000000000, rest = (written % second + second) % second;
	const struct timespec times[2] = { { .tv_nsec = UTIME_NOW },
					   { written / second - (written < 0 && rest), rest } };

	if (name)
		utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW);
	else
		futimens(dir, times);
}

char *carry_temporary(void)
{
	return xasprintf(SYNC_TEMPORARY "%d", getpid());
}

int carry_into_place(struct visit *v, enum side to, const char *temporary)
{
	int dir = v->dir[to];

	if (visit_unchanged(v, to) == 0 && renameat(dir, temporary, dir, v->p->name) == 0)
		return 0;
	int cause = errno;

	unlinkat(dir, temporary, 0);
	errno = cause;
	return -1;
}

static int look_and_agree(struct visit *v, enum side to)
{
	if (visit_look(v, to) < 0)
		return -1;
	if ((v->now[to].mode ^ v->now[other(to)].mode) & S_IFMT) {
		errno = RACED;
		return -1;
	}
	pair_agree(v->r, v->p, v->now);
	return 0;
}

int carry_directory(struct visit *v, enum side to)
{
	struct file_change change = { .kind = CHANGE_MKDIR, .mode = v->now[other(to)].mode & 0777 };

	if (carry_begin(v, to, change, NULL) < 0)
		return -1;
	int result = mkdirat(v->dir[to], v->p->name, change.mode);

	if (result == 0)
		carry_owner(v, to, v->dir[to], v->p->name);
	return carry_end(v, to, result) < 0 ? -1 : look_and_agree(v, to);
}

/* The other side has removed or never had the directory, in which there is now something new. */
int carry_parent(struct visit *v, enum side to)
{
	AUTO_VISIT struct visit above = { 0 };
	struct replica *r = v->r;

	v->to = to;
	if (v->dir[to] >= 0)
		return 0;
	if (visit_open(&above, r, v->p->parent) < 0)
		return -1;
	replica_mark(r, above.p, &r->soon);
	if (!S_ISDIR(above.now[to].mode)) {
		errno = SUPERSEDED;
		if (above.now[to].mode || above.occupied[to] || !S_ISDIR(above.now[other(to)].mode))
			return -1;
		if (carry_parent(&above, to) < 0 || carry_directory(&above, to) < 0) {
			outcome_failed(&above, errno);
			errno = SUPERSEDED;
			return -1;
		}
	}
	if (visit_look(v, to) < 0)
		return -1;
	errno = RACED;
	return v->dir[to] < 0 || v->now[to].mode || v->occupied[to] ? -1 : 0;
}

static int make_symlink(struct visit *v, enum side to, const char *text)
{
	AUTO_FREE char *temporary = v->now[to].mode ? carry_temporary() : NULL;
	const char *name = temporary ? temporary : v->p->name;

	if (temporary)
		unlinkat(v->dir[to], temporary, 0);
	if (symlinkat(text, v->dir[to], name) < 0)
		return -1;
	carry_owner(v, to, v->dir[to], name);
	carry_set_times(v->dir[to], name, v->now[other(to)].written);
	return temporary ? carry_into_place(v, to, temporary) : 0;
}

int carry_symlink(struct visit *v, enum side to)
{
	char text[PATH_MAX] = "";
	struct file_change change = { .kind = CHANGE_SYMLINK, .bytes = text };

	v->to = to;
	change.size = readlinkat(v->dir[other(to)], v->p->name, text, sizeof text - 1);
	if (change.size < 0) {
		errno = errno == ENOENT || errno == EINVAL ? RACED : errno;
		return -1;
	}
	if (carry_begin(v, to, change, NULL) < 0 || carry_end(v, to, make_symlink(v, to, text)) < 0)
		return -1;
	return look_and_agree(v, to);
}

static bool mode_changed(const struct visit *v, enum side side)
{
	return !v->p->agreed[side].mode || (v->now[side].mode ^ v->p->agreed[side].mode) & 0777;
}

/* No set-id bit is ever set. A directory keeps its own, which only chooses a group. */
int carry_mode(struct visit *v)
{
	if (!((v->now[HOST].mode ^ v->now[COPY].mode) & 0777) ||
	    (!mode_changed(v, HOST) && !mode_changed(v, COPY)))
		return 0;
	enum side to = mode_changed(v, HOST) ? COPY : HOST;
	mode_t old = v->now[to].mode, kept = S_ISDIR(old) ? old & (S_ISGID | S_ISVTX) : 0;
	struct file_change change = { .kind = CHANGE_MODE,
				      .mode = kept | (v->now[other(to)].mode & 0777) };
	AUTO_FD int fd = visit_open_file(v, to, "", O_PATH);
	struct stamp now;

	if (fd < 0 || stamp_at(fd, "", &now) < 0)
		return -1;
	errno = RACED;
	if (!stamp_same_file(&now, &v->now[to]) || carry_begin(v, to, change, NULL) < 0)
		return -1;
	if (carry_end(v, to, chmod(fd_path(fd).text, change.mode)) < 0 ||
	    stamp_at(fd, "", &now) < 0)
		return -1;
	/* On an overlay that has made it another file. Only an edit must not be taken in. */
	now.size = v->now[to].size;
	now.written = v->now[to].written;
	now.log = v->now[to].log;
	v->now[to] = now;
	return 0;
}

/* A time is not worth a request, or putting back: it just stays as it is. */
int carry_times(struct visit *v, enum side to)
{
	int64_t written = v->now[other(to)].written;

	if (v->now[to].written == written || v->p->database)
		return 0;
	if (carry_begin(v, to, (struct file_change){ .kind = CHANGE_METADATA }, NULL) < 0) {
		v->verdict = 0;
		return 0;
	}
	int result = visit_unchanged(v, to);

	if (result == 0)
		carry_set_times(v->dir[to], v->p->name, written);
	return carry_end(v, to, result) < 0 ? -1 : visit_look(v, to);
}

static int remove_present(struct visit *v, enum side to)
{
	struct stamp now;

	/* A rule may have moved it away, to save it. */
	if (stamp_at(v->dir[to], v->p->name, &now) < 0)
		return errno == ENOENT ? 0 : -1;
	if (visit_unchanged(v, to) < 0)
		return -1;
	return unlinkat(v->dir[to], v->p->name, S_ISDIR(now.mode) ? AT_REMOVEDIR : 0);
}

int carry_removal(struct visit *v, enum side to)
{
	struct file_change change = { .kind = CHANGE_REMOVE };
	AUTO_STRV struct strv names = { 0 };

	v->to = to;
	if (S_ISDIR(v->now[to].mode) && visit_list(v, to, &names) == 0 && names.count) {
		errno = ENOTEMPTY;
		return -1;
	}
	if (v->p->database && !v->r->draining && database_in_use(v, to)) {
		errno = IN_USE;
		return -1;
	}
	if (to == HOST)
		outcome_keep_config(v);
	if (carry_begin(v, to, change, NULL) < 0 || carry_end(v, to, remove_present(v, to)) < 0)
		return -1;
	if (v->p->database)
		database_remove_logs(v, to);
	v->p->on_host &= to == COPY;
	pair_forget(v->r, v->p);
	return 0;
}
