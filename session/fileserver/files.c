/* Opening, reading, writing and closing regular files. */
#include "session/fileserver/files.h"

#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/fileserver/fuse_requests.h"
#include "session/fileserver/kernel_cache.h"
#include "session/fileserver/threads.h"

/* A handle is a serial number above these bits. */
enum { HANDLE_READS = 1, HANDLE_WRITES = 2, HANDLE_STEP = 4 };

/* Root's writes would leave these bits standing. */
static int begin_write(struct server *s, struct found *f, struct file_change *c)
{
	mode_t mode = f->file.st.st_mode & 07777;
	int error = locks_claim(s, f);

	c->at = f->file;
	if (error || (error = guard_begin(s->guard, c)))
		return error;
	if (s->privileged && mode != names_mode(mode, false))
		fchmod(f->file.fd, names_mode(mode, false));
	return 0;
}

int files_end_change(struct server *s, struct found *f, struct file_change *c, ssize_t result)
{
	int error = result < 0 ? errno : 0;

	cache_changed(s, f);
	c->after = f->file.st;
	if (!files_unborn(f->node))
		guard_end(s->guard, c, error);
	return error;
}

int files_resize(struct server *s, struct found *f, off_t size)
{
	struct file_change c = { CHANGE_RESIZE, .size = size };
	int draft, error = drafts_open(s, f, size == 0, &draft);

	if (error)
		return error;
	if (draft >= 0)
		return size > GUARD_WHOLE_MAX ? EFBIG : ftruncate(draft, size) < 0 ? errno : 0;
	error = begin_write(s, f, &c);
	return error ? error : files_end_change(s, f, &c, ftruncate(f->file.fd, size));
}

static int adopt(int *kept, unsigned *count, int *fd, bool last)
{
	if (*kept < 0)
		*kept = last ? fd_take(fd) : fcntl(*fd, F_DUPFD_CLOEXEC, 3);
	*count += *kept >= 0;
	return *kept < 0 ? errno : 0;
}

/*
 * Makes a handle of f->own. Closing costs a round trip only where something depends on it. Plain
 * writes go around the page cache, which spares each a question about the file's capabilities.
 */
static int make_handle(struct server *s, struct found *f, struct fuse_file_info *fi, bool direct)
{
	struct open_file *file = files_of(s, f->node);
	bool reads = (fi->flags & O_ACCMODE) != O_WRONLY, writes = fi->flags & O_ACCMODE;

	guard_opening(s->guard, &f->file);
	int error = reads ? adopt(&file->reader, &file->readers, &f->own, !writes) : 0;

	if (!error && writes)
		error = adopt(&file->writer, &file->writers, &f->own, true);
	if (f->path) {
		free(file->opened_as);
		file->opened_as = xstrdup(f->path);
	}
	fi->fh = (requests_handover(s)->handles += HANDLE_STEP) - HANDLE_STEP +
		 (reads ? HANDLE_READS : 0) + (writes ? HANDLE_WRITES : 0);
	fi->keep_cache = !f->node->outdated;
	fi->direct_io = !reads;
	fi->noflush = !writes || (direct && !reads);
	f->node->outdated = false;
	return error;
}

static int open_found(struct server *s, struct found *f, struct fuse_file_info *fi)
{
	bool writes = fi->flags & (O_ACCMODE | O_TRUNC);
	int error = writes ? guard_may_change(s->guard, f->path) : 0;

	if (error || !S_ISREG(f->file.st.st_mode))
		return error ? error : ESTALE;
	if (writes && !s->sees_locks && (error = locks_claim(s, f)))
		return error;
	if (fi->flags & O_TRUNC && (error = files_resize(s, f, 0)))
		return error;
	if ((fi->flags & O_ACCMODE) != O_WRONLY && !(fi->flags & O_TRUNC) && f->path)
		guard_note_read(s->guard, f->path);
	return make_handle(s, f, fi, writes && guard_writing(s->guard, &f->file) == WRITING_DIRECT);
}

static int access_of(const struct fuse_file_info *fi)
{
	int access = fi->flags & O_ACCMODE;

	return access == O_ACCMODE || (!access && fi->flags & O_TRUNC) ? O_RDWR : access;
}

/* Returns true if the request was parked. Whoever empties the file needs nothing of it. */
static bool awaits_cache(fuse_req_t req, const struct found *f, int flags)
{
	struct server *s = server_of(req);

	cache_check(s, f->node, &f->file.st);
	if (!f->node->dropped || flags & O_TRUNC || !requests_may_park(s))
		return false;
	enum wait_reason why = cache_settle(s, f->node);

	if (why)
		requests_park(req, why);
	else /* A drop misses a file that the kernel is still taking in from a lookup's answer. */
		fuse_lowlevel_notify_inval_inode(s->fuse, f->node->id, -1, 0);
	f->node->dropped = why || requests_waited(s) == WAIT_CACHE;
	return why;
}

/*
 * On ESTALE the kernel tries once more, and looks each name up afresh. Only that second try may
 * have a file that the host has replaced.
 */
static int find_latest(struct server *s, fuse_ino_t id, int flags, struct found *f)
{
	bool second = requests_retrying(s);
	int error = find_open(s, id, flags, f);

	requests_end_retry(s);
	if (error || second || requests_waited(s))
		return error;
	return f->node->displaced || f->node == s->kept ? ESTALE : 0;
}

static void open_file(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = find_latest(s, id, access_of(fi), &f);

	if (!error && awaits_cache(req, &f, fi->flags))
		return;
	if (error || (error = open_found(s, &f, fi)))
		requests_answer(req, error);
	else
		fuse_reply_open(req, fi);
	if (f.node && f.node == s->kept)
		files_unpin(s, f.node);
	else if (f.node)
		files_tidy(s, f.node);
}

/* Makes the file with no name, to be linked in once the guard has accepted what it says. */
static bool create_unborn(struct server *s, struct found *f, mode_t mode)
{
	f->file.fd = f->own = openat(f->dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
	if (f->own >= 0)
		names_own(s, f);
	return f->own >= 0;
}

static int create_now(struct server *s, struct found *f, mode_t mode)
{
	struct file_change c = { CHANGE_CREATE, .at = f->file, .mode = mode };
	int error = guard_begin(s->guard, &c);

	if (error)
		return error;
	f->file.fd = f->own = openat(f->dir, f->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	return names_end_making(s, f, &c, f->own);
}

static int create_found(struct server *s, struct found *f, mode_t mode, int flags,
			enum guard_writing *writing, bool *unborn)
{
	int error = guard_may_change(s->guard, f->path);

	if (error)
		return error;
	*writing = guard_writing(s->guard, &f->file);
	if (f->id && requests_repeated(s) && S_ISREG(f->file.st.st_mode) && !f->file.st.st_size) {
		f->file.fd = f->own =
			openat(f->dir, f->name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		error = f->own < 0 ? errno : find_again(s, f);
	} else if (f->id) {
		error = EEXIST;
	} else {
		*unborn = *writing == WRITING_HELD && create_unborn(s, f, mode);
		error = *unborn ? find_again(s, f) : create_now(s, f, mode);
	}
	/* The host has made it since the kernel looked, and it is for an open to deal with. */
	return error == EEXIST && !(flags & O_EXCL) ? ESTALE : error;
}

static void create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
		   struct fuse_file_info *fi)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found f = FOUND_NONE;
	enum guard_writing writing = WRITING_DIRECT;
	bool unborn = false;
	int draft, error = find_name(s, parent, name, &f);

	if (error ||
	    (error = create_found(s, &f, names_mode(mode, false), fi->flags, &writing, &unborn))) {
		requests_answer(req, error);
		return;
	}
	struct fuse_entry_param entry = cache_entry(s, &f);

	requests_end_retry(s);
	cache_note_change(s, f.parent);
	cache_note_change(s, f.node);
	if (!s->sees_locks)
		locks_claim(s, &f);
	if (unborn) {
		files_pin(s, f.node, fcntl(f.own, F_DUPFD_CLOEXEC, 3));
		files_of(s, f.node)->unborn = true;
		entry.attr.st_nlink = 1;
		error = drafts_open(s, &f, true, &draft);
	}
	if (error || (error = make_handle(s, &f, fi, writing == WRITING_DIRECT))) {
		f.node->lookups--;
		fuse_reply_err(req, error);
	} else {
		fuse_reply_create(req, &entry, fi);
	}
}

static void read_file(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
		      UNUSED struct fuse_file_info *fi)
{
	static char bytes[TRANSFER_MAX];
	struct server *s = server_of(req);
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = size > sizeof bytes ? EINVAL : files_find_reader(s, id, &f);
	ssize_t got = error                    ? -1
		      : drafts_fd(f.node) >= 0 ? pread(drafts_fd(f.node), bytes, size, offset)
					       : guard_read(s->guard, &f.file, bytes, size, offset);

	if (got < 0)
		fuse_reply_err(req, error ? error : errno);
	else
		fuse_reply_buf(req, bytes, (size_t)got);
}

static int write_draft(struct server *s, struct found *f, int draft, const struct file_change *c,
		       bool appends)
{
	off_t end = lseek(draft, 0, SEEK_END), offset = appends ? end : c->offset;

	if (offset > GUARD_WHOLE_MAX - c->size)
		return EFBIG;
	ssize_t done = pwrite(draft, c->bytes, (size_t)c->size, offset);

	int error = done < 0 ? errno : done < c->size ? ENOSPC : drafts_written(s, f);

	/* The request will be run again, and must not append twice. */
	return error == GUARD_WAIT && ftruncate(draft, end) < 0 ? errno : error;
}

/* Leaves in c->size how much was written. */
static int write_found(struct server *s, struct found *f, struct file_change *c, bool appends)
{
	struct iovec bytes = { (void *)c->bytes, (size_t)c->size };
	off_t believed = c->offset;
	int draft, error = drafts_open(s, f, false, &draft);

	if (error || draft >= 0)
		return error ? error : write_draft(s, f, draft, c, appends);
	if (appends)
		c->offset = f->file.st.st_size;
	/* A write within a file that has no holes takes no room. */
	if (c->offset + c->size > MIN(f->file.st.st_size, f->file.st.st_blocks * 512))
		error = guard_may_grow(s->guard, c->size);
	if (error || (error = begin_write(s, f, c)))
		return error;
	c->size = pwritev2(f->file.fd, &bytes, 1, c->offset, appends ? RWF_APPEND : 0);
	error = files_end_change(s, f, c, c->size);
	if (!error && appends && f->file.st.st_size != believed + c->size)
		cache_drop(s, f->node);
	return error;
}

static void write_file(fuse_req_t req, fuse_ino_t id, const char *bytes, size_t size, off_t offset,
		       struct fuse_file_info *fi)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found f = FOUND_NONE;
	struct file_change c = { CHANGE_WRITE, .bytes = bytes, .size = (off_t)size,
				 .offset = offset };
	bool appends = fi->flags & O_APPEND && !fi->writepage && !requests_repeated(s);
	int error = files_find_writer(s, id, fi->fh, &f);

	if (error || (error = write_found(s, &f, &c, appends))) {
		requests_answer(req, error);
		return;
	}
	/* Before Linux 6.6, a write around the page cache leaves it as it was. */
	if (!(fi->fh & HANDLE_READS)) {
		f.node->outdated = true;
		if (f.node->open && f.node->open->readers)
			threads_drop_pages(s->threads, id);
	}
	fuse_reply_write(req, (size_t)c.size);
}

static void allocate(fuse_req_t req, fuse_ino_t id, int mode, off_t offset, off_t size,
		     struct fuse_file_info *fi)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found f = FOUND_NONE;
	struct file_change c = { CHANGE_WRITE, .offset = offset, .size = size };
	int error = files_find_writer(s, id, fi->fh, &f);

	if (!error && (drafts_fd(f.node) >= 0 || guard_writing(s->guard, &f.file)))
		error = EOPNOTSUPP;
	if (!error && !(mode & FALLOC_FL_PUNCH_HOLE))
		error = guard_may_grow(s->guard, size);
	if (!(mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))) {
		bool grows = !(mode & FALLOC_FL_KEEP_SIZE) && offset + size > f.file.st.st_size;

		c = (struct file_change){ CHANGE_RESIZE,
					  .size = grows ? offset + size : f.file.st.st_size };
	} else if (mode & FALLOC_FL_KEEP_SIZE && offset + size > f.file.st.st_size) {
		c.size = offset < f.file.st.st_size ? f.file.st.st_size - offset : 0;
	}
	if (!error && !(error = begin_write(s, &f, &c)))
		error = files_end_change(s, &f, &c, fallocate(f.file.fd, mode, offset, size));
	requests_answer(req, error);
}

static void seek(fuse_req_t req, fuse_ino_t id, off_t offset, int whence,
		 UNUSED struct fuse_file_info *fi)
{
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = find_node(server_of(req), id, &f);

	if (!error && (!f.node->open || f.file.fd == f.node->open->pin)) {
		found_free(&f);
		error = find_open(server_of(req), id, O_RDONLY, &f);
	}
	if (!error)
		offset = lseek(drafts_fd(f.node) >= 0 ? drafts_fd(f.node) : f.file.fd, offset,
			       whence);
	if (error || offset < 0)
		fuse_reply_err(req, error ? error : errno);
	else
		fuse_reply_lseek(req, offset);
}

static void sync_file(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *fi)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = drafts_flush(s, inodes_get(&s->inodes, id));

	if (!error)
		error = fi->fh & HANDLE_WRITES ? files_find_writer(s, id, fi->fh, &f)
					       : files_find_reader(s, id, &f);
	int fd = error ? -1 : fcntl(f.file.fd, F_DUPFD_CLOEXEC, 3);

	if (fd < 0)
		requests_answer(req, error ? error : errno);
	else
		threads_sync(s->threads, req, fd, data_only, requests_defer(s));
}

static void flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi)
{
	struct server *s = server_of(req);
	struct inode *node = inodes_get(&s->inodes, id);
	int error = node ? 0 : ESTALE;

	if (node && fi->fh & HANDLE_WRITES)
		error = drafts_flush(s, node);
	if (node && error != GUARD_WAIT)
		locks_release_owner(s, node, fi->lock_owner);
	requests_answer(req, error);
}

static void release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi)
{
	struct server *s = server_of(req);
	struct inode *node = inodes_get(&s->inodes, id);
	struct open_file *file = node ? node->open : NULL;

	if (file && fi->fh > s->inherited) {
		file->readers -= fi->fh & HANDLE_READS && file->readers;
		file->writers -= fi->fh & HANDLE_WRITES && file->writers;
	}
	if (file) {
		locks_release_handle(s, node, fi->fh);
		if (!file->writers)
			drafts_commit(s, node);
		files_tidy(s, node);
		inodes_collect(&s->inodes, node);
	}
	fuse_reply_err(req, 0);
}

void files_serve(struct fuse_lowlevel_ops *ops)
{
	ops->open = open_file;
	ops->create = create;
	ops->read = read_file;
	ops->write = write_file;
	ops->fallocate = allocate;
	ops->lseek = seek;
	ops->fsync = sync_file;
	ops->flush = flush;
	ops->release = release;
}
