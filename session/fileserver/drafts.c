#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/fd_path.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/fileserver/files.h"
#include "session/fileserver/kernel_cache.h"
#include "session/fileserver/threads.h"

enum { DRAFTS_MAX = 128, REST_MS = 100 };

/* It is a file named after the node, which a new server finds. It holds no real secret. */
struct draft {
	int fd;
	bool written;    /* Not only emptied, as a shell does before it hands the file on. */
	bool waiting;    /* The guard has told it to wait. */
	bool incomplete; /* A write to it has yet to be answered, or was interrupted. */
	bool abandoned;  /* Closing it no longer waits. */
	int refused; /* Why a write to it failed. What is left must not be mistaken for the whole.
		      */
	struct timespec times[2];
};

static struct fd_path name_of(const struct inode *node)
{
	struct fd_path name;

	snprintf(name.text, sizeof name.text, "%" PRIx64, node->id);
	return name;
}

static struct draft *draft_of(const struct inode *node)
{
	return node && node->open ? node->open->draft : NULL;
}

int drafts_fd(const struct inode *node)
{
	return draft_of(node) ? draft_of(node)->fd : -1;
}

static void postpone(struct server *s)
{
	s->drafts_due = s->setup->closes_unseen ? clock_ms() + REST_MS : 0;
}

static void attach(struct server *s, struct inode *node, int fd, bool written)
{
	struct draft draft = { fd, written,
			       .times = { { .tv_nsec = UTIME_OMIT }, { .tv_nsec = UTIME_OMIT } } };

	files_of(s, node)->draft = xmemdup(&draft, sizeof draft);
	s->draft_count++;
	postpone(s);
}

static void discard(struct server *s, struct inode *node)
{
	struct open_file *file = node->open;

	unlinkat(s->drafts, name_of(node).text, 0);
	close(file->draft->fd);
	free(mem_take(&file->draft));
	s->draft_count--;
	if (file->unborn && node->names) {
		threads_drop_name(s->threads, node->names->parent->id, node->names->name);
		inodes_name(&s->inodes, node->names->parent, node->names->name, NULL);
		file->revoked = UINT64_MAX;
	}
	file->unborn = false;
	cache_drop(s, node);
	files_unpin(s, node);
}

static int copy_shown(struct server *s, const struct found *f, int to)
{
	struct file_ref file = f->file;
	AUTO_FD int real = file.fd = open(fd_path(file.fd).text, O_RDONLY | O_CLOEXEC);
	size_t size = (size_t)file.st.st_size;

	if (real < 0 || size > GUARD_WHOLE_MAX)
		return real < 0 ? errno : EFBIG;
	AUTO_FREE char *bytes = xcalloc(1, size + 1);
	ssize_t got = guard_read(s->guard, &file, bytes, size, 0);

	return got < 0 || fd_write_all(to, bytes, (size_t)got) < 0 ? errno : 0;
}

int drafts_open(struct server *s, struct found *f, bool emptied, int *fd)
{
	*fd = drafts_fd(f->node);
	if (*fd >= 0) {
		draft_of(f->node)->refused = emptied ? 0 : draft_of(f->node)->refused;
		return draft_of(f->node)->refused;
	}
	if (!files_unborn(f->node) && guard_writing(s->guard, &f->file) == WRITING_DIRECT)
		return 0;
	int error = s->draft_count == DRAFTS_MAX ? ENFILE : guard_may_change(s->guard, f->path);

	if (error)
		return error;
	AUTO_FD int made = openat(s->drafts, "new", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (made < 0 || (!emptied && (error = copy_shown(s, f, made))) ||
	    renameat(s->drafts, "new", s->drafts, name_of(f->node).text) < 0)
		return error ? error : errno;
	*fd = fd_take(&made);
	attach(s, f->node, *fd, false);
	return 0;
}

static struct file_change change_of(const struct found *f)
{
	int content = drafts_fd(f->node);
	struct file_change c = { .kind = CHANGE_REPLACE,
				 .at = f->file,
				 .mode = f->file.st.st_mode & 07777,
				 .content = content,
				 .size = lseek(content, 0, SEEK_END) };

	if (f->node->open->unborn)
		c.at = (struct file_ref){ .path = f->path, .fd = -1 };
	return c;
}

int drafts_written(struct server *s, struct found *f)
{
	struct file_change c = change_of(f);

	c.partial = true;
	int verdict = guard_begin(s->guard, &c);

	postpone(s);
	draft_of(f->node)->written = true;
	draft_of(f->node)->incomplete = verdict == GUARD_WAIT;
	draft_of(f->node)->refused = verdict == GUARD_WAIT ? 0 : verdict;
	return verdict;
}

bool drafts_set_times(struct inode *node, const struct timespec times[2])
{
	if (draft_of(node))
		memcpy(draft_of(node)->times, times, sizeof draft_of(node)->times);
	return draft_of(node) != NULL;
}

void drafts_show(const struct inode *node, struct stat *st)
{
	struct stat draft;

	if (!draft_of(node) || fstat(drafts_fd(node), &draft) < 0)
		return;
	st->st_size = draft.st_size;
	st->st_blocks = draft.st_blocks;
	st->st_mtim = st->st_ctim = draft.st_mtim;
	st->st_nlink += node->open->unborn;
}

/*
 * The file keeps its inode. A held one is emptied first, or the host's git could read the old end
 * after the new beginning. Any other is overwritten, so that a full disk leaves its secrets in it.
 */
static int put(const struct found *f, const struct file_change *c, bool held)
{
	AUTO_BUF struct buf own = { 0 };
	const struct buf *bytes = c->merged ? &c->real : &own;
	struct err e;

	if (!c->merged && (lseek(c->content, 0, SEEK_SET) < 0 ||
			   file_slurp(c->content, "a draft", GUARD_WHOLE_MAX, &own, &e) < 0))
		return EIO;
	if (bytes->len && fallocate(f->file.fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)bytes->len) < 0 &&
	    errno != EOPNOTSUPP)
		return errno;
	if ((held && ftruncate(f->file.fd, 0) < 0) || lseek(f->file.fd, 0, SEEK_SET) < 0 ||
	    fd_write_all(f->file.fd, buf_text(bytes), bytes->len) < 0 ||
	    ftruncate(f->file.fd, (off_t)bytes->len) < 0)
		return errno;
	futimens(f->file.fd, draft_of(f->node)->times);
	return 0;
}

static int give_name(struct server *s, const struct found *f)
{
	AUTO_FOUND struct found target = FOUND_NONE;
	const struct dentry *entry = f->node->names;
	int error = entry ? find_name(s, entry->parent->id, entry->name, &target) : ESTALE;

	if (error || linkat(AT_FDCWD, fd_path(f->file.fd).text, target.dir, target.name,
			    AT_SYMLINK_FOLLOW) < 0)
		return error ? error : errno;
	f->node->open->unborn = false;
	return 0;
}

static int submit(struct server *s, struct inode *node)
{
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = files_find_writer(s, node->id, UINT64_MAX, &f);

	if (error)
		return error;
	struct file_change c = change_of(&f);
	bool held = guard_writing(s->guard, &c.at) == WRITING_HELD;

	error = guard_begin(s->guard, &c);
	if (error)
		return error;
	error = put(&f, &c, held);
	if (!error && node->open->unborn)
		error = give_name(s, &f);
	guard_end(s->guard, &c, error);
	cache_changed(s, &f);
	return error;
}

int drafts_commit(struct server *s, struct inode *node)
{
	if (!draft_of(node))
		return 0;
	int verdict = draft_of(node)->incomplete ? EIO : draft_of(node)->refused;

	if (!verdict)
		verdict = submit(s, node);

	draft_of(node)->waiting = true;
	if (verdict != GUARD_WAIT)
		discard(s, node);
	return verdict;
}

int drafts_flush(struct server *s, struct inode *node)
{
	const struct draft *draft = draft_of(node);

	return draft && draft->written && !draft->abandoned && !draft->incomplete
		       ? drafts_commit(s, node)
		       : 0;
}

void drafts_give_up(struct server *s, uint64_t id, int error)
{
	struct inode *node = inodes_get(&s->inodes, id);

	if (draft_of(node) && error == EINTR)
		draft_of(node)->abandoned = true;
	else if (draft_of(node))
		discard(s, node);
}

void drafts_retry(struct server *s)
{
	for (struct open_file *file = LIST_FIRST(&s->open_files), *next; file; file = next) {
		next = LIST_NEXT(file, link);
		if (file->draft && (!file->writers || s->setup->closes_unseen) &&
		    file->draft->waiting)
			drafts_commit(s, file->node);
	}
}

void drafts_settle(struct server *s)
{
	if (!s->setup->closes_unseen)
		return;
	s->drafts_due = 0;
	for (struct open_file *file = LIST_FIRST(&s->open_files), *next; file; file = next) {
		next = LIST_NEXT(file, link);
		/* An empty one that is yet to be made, or has an answer coming, is left. */
		if (file->draft && !file->draft->refused && !file->draft->waiting &&
		    !file->draft->incomplete && (file->draft->written || !file->unborn))
			drafts_commit(s, file->node);
	}
}

void drafts_recover(struct server *s)
{
	AUTO_STRV struct strv names = { 0 };

	dir_list_path(fd_path(s->drafts).text, &names);
	for (size_t i = 0; i < names.count; i++) {
		struct inode *node = inodes_get(&s->inodes, strtoull(names.items[i], NULL, 16));
		int fd = node ? openat(s->drafts, names.items[i], O_RDWR | O_CLOEXEC) : -1;

		if (fd >= 0)
			attach(s, node, fd, lseek(fd, 0, SEEK_END) > 0);
	}
}
