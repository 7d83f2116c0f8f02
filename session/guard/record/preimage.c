/* Saves a file's old contents, and enough of its new ones to merge with. */
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/sparse.h"
#include "base/text.h"
#include "secrets/local_key.h"
#include "session/guard/record/segment.h"
#include "session/policy/mask.h"

#define UNFINISHED "unfinished"

enum {
	WORTH_A_LINK = 8 << 10,
	COPY_STEP = 16 << 20,
	HEADROOM = 1 << 20, /* A copy leaves this much of the disk for the log itself. */

	/* For each segment. New files get little, or unpacking a tree would write it twice. */
	NEW_EDITS_MAX = 4 << 20,
	OLD_EDITS_MAX = 256 << 20,
};

static int open_named(const struct log_writer *w, const char *path)
{
	bool is_long = strlen(path) >= PATH_MAX;
	AUTO_FD int parent = is_long ? dir_open_parent(w->root, path, &path) : -1;

	return file_open_beneath(is_long ? parent : w->root, path, O_PATH, 0);
}

/* The owner of a file that can only be written may still give itself leave to read. */
static int open_contents(const struct log_writer *w, const struct file_ref *file)
{
	int fd = file->fd < 0 ? file_open_beneath(w->root, file->path, O_RDONLY, 0) : -1;
	char self[32];

	if (fd >= 0)
		return fd;
	AUTO_FD int named = file->fd < 0 ? open_named(w, file->path) : -1;

	if (file->fd < 0 && named < 0)
		return -1;
	snprintf(self, sizeof self, "/proc/self/fd/%d", file->fd < 0 ? named : file->fd);
	fd = open(self, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd >= 0 || errno != EACCES || chmod(self, (file->st.st_mode & 07777) | S_IRUSR) < 0)
		return fd;
	fd = open(self, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	chmod(self, file->st.st_mode & 07777);
	return fd;
}

/* Leaves the whole file in w->bytes. */
static int read_contents(struct log_writer *w, const struct file_ref *file)
{
	AUTO_FD int fd = file->st.st_size ? open_contents(w, file) : -1;
	size_t size = (size_t)file->st.st_size;

	buf_resize(&w->bytes, 0);
	if (!size)
		return 0;
	ssize_t got = fd < 0 ? -1 : fd_read_full(fd, buf_reserve(&w->bytes, size), size);

	if (got < 0)
		return errno;
	buf_resize(&w->bytes, (size_t)got);
	return 0;
}

static bool holds_secrets(const struct log_writer *w, const struct file_ref *file)
{
	return mask_may_hold(file->path, (off_t)w->bytes.len) &&
	       mask_holds_secrets(file->path, w->bytes.data, w->bytes.len);
}

static void seal_contents(struct log_writer *w)
{
	struct buf sealed = { 0 };

	local_key_seal(w->key, w->bytes.data, w->bytes.len, &sealed);
	explicit_bzero(w->bytes.data, w->bytes.len);
	buf_free(&w->bytes);
	w->bytes = sealed;
}

static int read_link(struct log_writer *w, const char *path)
{
	AUTO_FD int parent = dir_open_parent(w->root, path, &path);

	buf_resize(&w->bytes, 0);
	ssize_t got =
		parent < 0 ? -1
			   : readlinkat(parent, path, buf_reserve(&w->bytes, PATH_MAX), PATH_MAX);

	if (got < 0)
		return errno;
	buf_resize(&w->bytes, (size_t)got);
	return 0;
}

static int copy_range(const struct log_writer *w, int in, int out, off_t at, off_t end)
{
	if (lseek(out, at, SEEK_SET) < 0)
		return errno;
	while (at < end) {
		ssize_t done = sendfile(out, in, &at, (size_t)MIN(end - at, COPY_STEP));

		if (done <= 0)
			return done < 0 ? errno : 0;
		if (w->busy)
			w->busy(w->arg);
	}
	return 0;
}

static int copy_contents(const struct log_writer *w, int in, int out, const struct stat *st)
{
	struct statfs fs;
	int error = 0;

	if (ioctl(out, FICLONE, in) == 0)
		return 0;
	if (fstatfs(out, &fs) == 0 && fs.f_blocks &&
	    fs.f_bavail * (uint64_t)fs.f_bsize <
		    (uint64_t)MIN(st->st_blocks * 512, st->st_size) + HEADROOM)
		return ENOSPC;
	for (off_t at = 0, end; !error && (at = sparse_next(in, at, st->st_size)) < st->st_size;
	     at = end) {
		end = lseek(in, at, SEEK_HOLE);
		end = end <= at ? st->st_size : MIN(end, st->st_size);
		error = copy_range(w, in, out, at, end);
	}
	return !error && ftruncate(out, st->st_size) < 0 ? errno : error;
}

/* The copy gets its name once it is whole, and the file's time, by which a link is known too. */
static int save_copy(const struct log_writer *w, const struct file_ref *file, const char *name)
{
	AUTO_FD int in = open_contents(w, file);
	AUTO_FD int out =
		in < 0 ? -1
		       : openat(w->dir, UNFINISHED,
				O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	int error = out < 0 ? errno : copy_contents(w, in, out, &file->st);

	if (!error &&
	    (futimens(out, (struct timespec[]){ file->st.st_atim, file->st.st_mtim }) < 0 ||
	     renameat(w->dir, UNFINISHED, w->dir, name) < 0))
		error = errno;
	if (error)
		unlinkat(w->dir, UNFINISHED, 0);
	return error;
}

/* With a second name, or unreadable, the inode would be of no use as an image. */
static bool save_link(struct log_writer *w, const struct file_ref *file, const char *name)
{
	const char *last;

	if (file->st.st_nlink != 1 || !(file->st.st_mode & S_IRUSR))
		return false;
	AUTO_FD int parent = dir_open_parent(w->root, file->path, &last);

	if (parent < 0 || linkat(parent, last, w->dir, name, 0) < 0)
		return false;
	dict_put(&w->links, segment_inode_key(file->st.st_ino).text, xstrdup(name), free);
	return true;
}

static int save_inline(struct log_writer *w, const struct file_ref *file, bool secret,
		       struct log_entry *entry)
{
	bool is_link = S_ISLNK(file->st.st_mode);
	int error = is_link ? read_link(w, file->path) : read_contents(w, file);

	if (error)
		return error;
	secret = !is_link && (secret || holds_secrets(w, file));
	if (secret)
		seal_contents(w);
	entry->image = secret ? IMAGE_SEALED : IMAGE_INLINE;
	entry->data = w->bytes.data;
	entry->size = w->bytes.len;
	return 0;
}

int image_save(struct log_writer *w, const struct file_ref *file, enum file_fate fate,
	       struct log_entry *entry)
{
	struct log_name name = log_image_name(w->number, w->end);
	off_t size = file->st.st_size;

	if (S_ISLNK(file->st.st_mode) || !size)
		return save_inline(w, file, false, entry);
	bool secret = size <= LOG_SEALED_MAX && w->is_secret(w->arg, file);

	if (secret || (size < WORTH_A_LINK && fate != FILE_LEAVES_UNTOLD))
		return save_inline(w, file, secret, entry);
	if (size <= LOG_SEALED_MAX && mask_may_hold(file->path, size))
		return save_inline(w, file, false, entry);
	entry->image =
		fate != FILE_STAYS && save_link(w, file, name.text) ? IMAGE_LINK : IMAGE_COPY;
	return entry->image == IMAGE_LINK ? 0 : save_copy(w, file, name.text);
}

void image_drop(struct log_writer *w, uint64_t entry)
{
	unlinkat(w->dir, log_image_name(w->number, entry).text, 0);
}

int image_detach(struct log_writer *w, const struct file_ref *file)
{
	struct log_name key = segment_inode_key(file->st.st_ino);
	const char *name = dict_value(&w->links, key.text);
	struct stat st;

	if (!name || fstatat(w->dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    st.st_ino != file->st.st_ino)
		return 0;
	int error = save_copy(w, file, name);

	if (!error)
		dict_remove(&w->links, key.text);
	return error;
}

static uint64_t append_edit(struct log_writer *w, const struct slot *slot,
			    const struct log_edit *edit)
{
	uint64_t offset = w->end;

	w->edit_bytes[slot->existed] += edit->size + sizeof *edit;
	log_encode_edit(edit, &w->record);
	return segment_append(w) ? EDITS_UNKNOWN : offset;
}

static uint64_t note_whole(struct log_writer *w, const struct slot *slot,
			   const struct file_ref *now)
{
	struct log_edit edit = { .earlier = EDITS_EMPTY };

	if (read_contents(w, now) || memchr(w->bytes.data, '\0', w->bytes.len))
		return EDITS_UNKNOWN;
	edit.length = w->bytes.len;
	edit.sealed = w->is_secret(w->arg, now) || holds_secrets(w, now);
	if (edit.sealed)
		seal_contents(w);
	edit.data = w->bytes.data;
	edit.size = w->bytes.len;
	return append_edit(w, slot, &edit);
}

static bool is_git_bulk(const struct log_writer *w, const char *path)
{
	return (w->of_git || log_in_git(path)) &&
	       (text_starts(path, "objects/") || strstr(path, "/objects/") ||
		text_ends(path, ".lock") || !strcmp(paths_last(path), "index"));
}

uint64_t image_note_edit(struct log_writer *w, const struct slot *slot,
			 const struct file_change *change, const struct file_ref *now)
{
	struct log_edit edit = { .earlier = slot->edits, .length = (uint64_t)now->st.st_size };

	if (!S_ISREG(now->st.st_mode) || edit.length > LOG_TEXT_MAX || is_git_bulk(w, now->path))
		return EDITS_UNKNOWN;
	if (change->kind == CHANGE_MODE || change->kind == CHANGE_METADATA)
		return slot->edits;
	if (!edit.length)
		return EDITS_EMPTY;
	if (w->edit_bytes[slot->existed] > (slot->existed ? OLD_EDITS_MAX : NEW_EDITS_MAX) ||
	    change->kind == CHANGE_CREATE)
		return EDITS_UNKNOWN;
	if (change->kind != CHANGE_WRITE && change->kind != CHANGE_RESIZE)
		return note_whole(w, slot, now);
	if (slot->edits == EDITS_UNKNOWN)
		return EDITS_UNKNOWN;
	if (change->kind == CHANGE_RESIZE)
		return append_edit(w, slot, &edit);
	if (!change->bytes || (uint64_t)(change->offset + change->size) > edit.length ||
	    memchr(change->bytes, '\0', (size_t)change->size))
		return EDITS_UNKNOWN;
	edit.at = (uint64_t)change->offset;
	edit.data = change->bytes;
	edit.size = (size_t)change->size;
	edit.sealed = mask_may_hold(now->path, now->st.st_size) &&
		      mask_holds_secrets(now->path, edit.data, edit.size);
	if (edit.sealed) {
		buf_resize(&w->bytes, 0);
		local_key_seal(w->key, edit.data, edit.size, &w->bytes);
		edit.data = w->bytes.data;
		edit.size = w->bytes.len;
	}
	return append_edit(w, slot, &edit);
}
