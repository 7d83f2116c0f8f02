/*
 * Carries a file's content. It is first copied to a file with no name, so that what the rules judge
 * is what gets written. That then arrives as the original did: whole, or over the old bytes.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/fd_path.h"
#include "base/mem.h"
#include "session/filesync/private.h"

struct draft {
	int fd;
	off_t size;
	bool linkable; /* It may be worth trying to give it a name. */
	uint64_t digest;
};

static void draft_free(struct draft *d)
{
	fd_drop(&d->fd);
}
#define AUTO_DRAFT __attribute__((cleanup(draft_free)))

static bool goes_in_place(const struct visit *v, enum side to)
{
	return S_ISREG(v->now[to].mode) && !(to == COPY && v->r->with.relayed) &&
	       stamp_same_file(&v->now[other(to)], &v->p->agreed[other(to)]);
}

/*
 * A directory gives a new file its group and its place on the disk. But its watchers would hear of
 * the draft, so that is made there only if it matters.
 */
static int draft_open(struct visit *v, enum side to, struct draft *d)
{
	if (to == HOST ? !goes_in_place(v, to) : v->r->filling)
		d->fd = openat(v->dir[to], ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	d->linkable = d->fd >= 0 || to == COPY;
	if (d->fd < 0)
		d->fd = content_scratch(v->r);
	return d->fd;
}

/* A log that grows all the time would never be copied, so what it had at the start will do. */
static int copy_steadily(const struct source *in, int out, const struct stamp *before)
{
	struct stamp after;

	if (content_copy(in, out, before->size) < 0 || stamp_at(in->fd, "", &after) < 0)
		return -1;
	if ((after.written == before->written && after.size == before->size) ||
	    (after.size > before->size && before->size > CHUNK_SIZE))
		return 0;
	errno = before->size > CHUNK_SIZE ? IN_USE : RACED;
	return -1;
}

/* Leaves in the visit the stamp of what was read. */
static int draft_fill(struct visit *v, enum side to, struct draft *d)
{
	enum side from = other(to);
	AUTO_FD int fd = visit_open_file(v, from, "", O_RDONLY);
	struct source in = { v, from, v->path, fd };
	struct stamp *now = &v->now[from], opened;

	if (fd < 0 || stamp_at(fd, "", &opened) < 0)
		return -1;
	errno = RACED;
	if (!stamp_same_file(&opened, now) || draft_open(v, to, d) < 0)
		return -1;
	*now = opened;
	d->size = now->size;
	if (database_is(fd, now->size)) {
		v->p->database = true;
		return database_copy(&in, d->fd, &d->size);
	}
	if (copy_steadily(&in, d->fd, now) < 0)
		return -1;
	return gitdir_is_index(v) ? gitdir_index_adapt(v, to, d->fd, &d->size, &d->digest) : 0;
}

static bool already_there(struct visit *v, enum side to, const struct draft *d)
{
	if (!S_ISREG(v->now[to].mode) || v->now[to].size != d->size || v->now[to].log)
		return false;
	AUTO_FD int fd = visit_open_file(v, to, "", O_RDONLY);

	return fd >= 0 && content_same(&(struct source){ v, to, v->path, fd }, d->fd, d->size);
}

/* The rules' bytes may be secret, so they touch no disk but the host's. */
static int draft_in_memory(struct draft *d, const struct buf *real)
{
	*d = (struct draft){ .fd = memfd_create("merged", MFD_CLOEXEC), .size = (off_t)real->len };
	return d->fd < 0 ? -1 : fd_write_all(d->fd, buf_text(real), real->len);
}

static int dress(struct visit *v, enum side to, int fd, struct stamp *out)
{
	const struct stamp *from = &v->now[other(to)];

	carry_owner(v, to, fd, "");
	fchmod(fd, (v->now[to].mode ? v->now[to].mode : from->mode) & 0777);
	carry_set_times(fd, NULL, from->written);
	return stamp_at(fd, "", out);
}

static int give_name(struct visit *v, enum side to, const struct draft *d, const char *name,
		     struct stamp *out)
{

	if (d->linkable)
		return dress(v, to, d->fd, out) < 0 ? -1
						    : linkat(AT_FDCWD, fd_path(d->fd).text,
							     v->dir[to], name, AT_SYMLINK_FOLLOW);
	AUTO_FD int fd = openat(v->dir[to], name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return -1;
	if (content_copy(&(struct source){ v, COPY, NULL, d->fd }, fd, d->size) == 0)
		return dress(v, to, fd, out);
	int cause = errno;

	unlinkat(v->dir[to], name, 0);
	errno = cause;
	return -1;
}

static int put_whole(struct visit *v, enum side to, const struct draft *d)
{
	bool at_once = d->linkable && !v->now[to].mode;
	AUTO_FREE char *temporary = at_once ? NULL : carry_temporary();
	struct stamp made, named;

	if (temporary)
		unlinkat(v->dir[to], temporary, 0);
	if (give_name(v, to, d, temporary ? temporary : v->p->name, &made) < 0)
		return d->linkable && errno != EEXIST
			       ? put_whole(v, to, &(struct draft){ .fd = d->fd, .size = d->size })
			       : -1;
	if (temporary && carry_into_place(v, to, temporary) < 0)
		return -1;
	/* Its ctime has moved. Anything else that has is somebody's edit, and must show as one. */
	if (stamp_at(v->dir[to], v->p->name, &named) == 0 && stamp_same_content(&named, &made))
		made = named;
	v->now[to] = made;
	return 0;
}

/* The lease, if nobody has the file open, makes whoever opens it wait until it is whole. */
static int overwrite(struct visit *v, enum side to, const struct draft *d, int fd)
{
	struct pair *p = v->p;
	struct stamp now;

	fcntl(fd, F_SETLEASE, F_WRLCK);
	if ((p->database && database_lock(fd) < 0) || stamp_at(fd, "", &now) < 0)
		return -1;
	/* On an overlay, opening it has made it another file. */
	errno = RACED;
	if (!S_ISREG(now.mode) || now.size != v->now[to].size || now.written != v->now[to].written)
		return -1;
	v->overwritten = true;
	p->torn[to] = true;
	journal_agreed(v->r, p);
	if (content_overwrite(v, d->fd, fd, d->size) < 0)
		return -1;
	carry_set_times(fd, NULL, v->now[other(to)].written);
	return stamp_at(fd, "", &v->now[to]);
}

static int put(struct visit *v, enum side to, const struct draft *d)
{
	if (!goes_in_place(v, to))
		return put_whole(v, to, d);
	if (visit_unchanged(v, to) < 0)
		return -1;
	AUTO_FD int fd = visit_open_file(v, to, "", O_RDWR);

	/* A program that is running, for one, cannot be opened to write. */
	return fd < 0 ? put_whole(v, to, d) : overwrite(v, to, d, fd);
}

bool write_is_plain(struct visit *v)
{
	AUTO_FD int fd = visit_open_file(v, HOST, "", O_RDONLY);

	return fd >= 0 && content_is_plain(&(struct source){ v, HOST, v->path, fd });
}

static int commit(struct visit *v, enum side to, struct draft *d)
{
	struct file_change change = { .kind = CHANGE_REPLACE,
				      .mode = v->now[other(to)].mode & 0777,
				      .content = d->fd,
				      .size = d->size };

	if (to == HOST && gitdir_is_early(v)) {
		errno = RACED;
		return -1;
	}
	if (carry_begin(v, to, change, NULL) < 0)
		return -1;
	AUTO_DRAFT struct draft merged = { .fd = -1 };
	bool merges = v->r->change.merged;
	int result = merges ? draft_in_memory(&merged, &v->r->change.real) : 0;

	v->overwritten = false;
	result = carry_end(v, to, result < 0 ? -1 : put(v, to, merges ? &merged : d));
	if (v->overwritten)
		observe_own_write(v, to);
	if (result < 0)
		return -1;
	/* It may read otherwise than it was written. */
	if (to == HOST && (merges || !write_is_plain(v)))
		replica_stale(v->r, v->path);
	return 0;
}

/*
 * A log that outlasted its database would be played into the new one. On the host it is first
 * played into the old, which so stays whole if the new one never comes.
 */
static int clear_logs(struct visit *v, enum side to)
{
	if (to == HOST && v->now[HOST].mode && database_has_log(v, HOST)) {
		AUTO_FD int fd = visit_open_file(v, HOST, "", O_RDONLY);
		AUTO_DRAFT struct draft whole = { .fd = content_scratch(v->r) };

		if (fd < 0 || whole.fd < 0 ||
		    database_copy(&(struct source){ v, HOST, v->path, fd }, whole.fd, &whole.size) <
			    0 ||
		    commit(v, HOST, &whole) < 0)
			return -1;
	}
	return database_remove_logs(v, to);
}

/* Other names of a file have no events of their own. */
static void update_other_names(struct visit *v, const struct stamp before[2])
{
	for (enum side side = HOST; side <= COPY; side++) {
		if (v->now[side].links < 2 || !stamp_same_file(&v->now[side], &before[side]))
			continue;
		for (struct pair *p = NULL; (p = pair_by_inode(v->r, side, &v->now[side], p));) {
			if (p == v->p)
				continue;
			if (stamp_same_file(&p->agreed[other(side)], &v->now[other(side)]))
				pair_agree(v->r, p, v->now);
			else
				replica_mark(v->r, p, &v->r->soon);
		}
	}
}

static bool find_other_name(struct visit *v, enum side from, struct visit *found)
{
	for (struct pair *p = NULL; (p = pair_by_inode(v->r, from, &v->now[from], p));
	     visit_close(found))
		if (p != v->p && !p->stale && visit_open(found, v->r, p) == 0 &&
		    !visit_edited(found, HOST) && !visit_edited(found, COPY))
			return true;
	return false;
}

/* 1 if it is done. A link that cannot be made is left to be copied. */
static int link_to_other_name(struct visit *v, enum side to)
{
	enum side from = other(to);
	AUTO_VISIT struct visit found = { 0 };

	if (v->now[from].links < 2 || v->now[to].mode || !find_other_name(v, from, &found) ||
	    found.p->database || (to == COPY && !write_is_plain(v)))
		return 0;
	if (carry_begin(v, to, (struct file_change){ .kind = CHANGE_LINK }, &found) < 0)
		return -1;
	if (carry_end(v, to, linkat(found.dir[to], found.p->name, v->dir[to], v->p->name, 0)) < 0)
		return 0;
	v->now[to] = found.now[to];
	pair_agree(v->r, v->p, v->now);
	return 1;
}

static int check_not_in_use(struct visit *v, enum side to)
{
	errno = IN_USE;
	if (gitdir_locked(v, to))
		return -1;
	if (!v->p->database || !v->now[to].mode || !database_in_use(v, to))
		return 0;
	/* There will be no later chance. */
	if (v->r->draining && outcome_keep_both(v) == 0)
		errno = RACED;
	else
		errno = IN_USE;
	return -1;
}

static int carry(struct visit *v, enum side to, bool unless_different)
{
	AUTO_DRAFT struct draft d = { .fd = -1 };
	struct pair *p = v->p;
	const struct stamp before[] = { p->agreed[HOST], p->agreed[COPY] };

	if (draft_fill(v, to, &d) < 0)
		return -1;
	if (already_there(v, to, &d)) {
		if (carry_mode(v) < 0 || carry_times(v, to) < 0)
			return -1;
	} else if (unless_different) {
		return 1;
	} else if (check_not_in_use(v, to) < 0 || (p->database && clear_logs(v, to) < 0) ||
		   commit(v, to, &d) < 0) {
		return -1;
	}
	p->torn[HOST] = p->torn[COPY] = false;
	p->digest = d.digest;
	pair_agree(v->r, p, v->now);
	update_other_names(v, before);
	return 0;
}

int write_file(struct visit *v, enum side to, bool unless_different)
{
	struct pair *p = v->p;
	const struct pair noted = *p;
	int linked = link_to_other_name(v, to);

	if (linked)
		return linked < 0 ? -1 : 0;
	/* Events from here on are of writes that the copy may not have. */
	p->written[HOST] = p->written[COPY] = p->closed[HOST] = p->closed[COPY] = false;
	p->stale &= to == HOST;
	v->to = to;
	if (!v->r->filling)
		observe_reads(v->r, NULL);
	int result = carry(v, to, unless_different), cause = errno;

	if (!v->r->filling)
		observe_reads(v->r, p);
	for (enum side side = HOST; result && side <= COPY; side++) {
		p->written[side] |= noted.written[side];
		p->closed[side] |= noted.closed[side];
	}
	p->stale |= result && noted.stale;
	if (p->stale && !result)
		replica_mark(v->r, p, &v->r->soon);
	errno = cause;
	return result;
}
