#include "session/worker/restore/copy.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/sparse.h"

struct copying {
	const struct file_index *file_index;
	size_t count;
	int depth;
};

/* These return -1 and errno. */

static int copy_status(int in, int out)
{
	struct stat st;

	if (fstat(in, &st) < 0 || (geteuid() == 0 && fchown(out, st.st_uid, st.st_gid) < 0) ||
	    fchmod(out, st.st_mode & 07777) < 0)
		return -1;
	return futimens(out, (struct timespec[]){ st.st_atim, st.st_mtim });
}

static int copy_link(int from, int to, const char *name, const struct statx *st)
{
	AUTO_FREE char *text = xcalloc(PATH_MAX + 1, 1);

	if (readlinkat(from, name, text, PATH_MAX) < 0 || symlinkat(text, to, name) < 0)
		return -1;
	return geteuid() == 0 ? fchownat(to, name, st->stx_uid, st->stx_gid, AT_SYMLINK_NOFOLLOW)
			      : 0;
}

static int copy_file(int from, int to, const char *name, const struct statx *st)
{
	AUTO_FD int in = file_open_beneath(from, name, O_RDONLY, 0);
	AUTO_FD int out =
		in < 0 ? -1 : file_open_beneath(to, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
	off_t size = (off_t)st->stx_size;

	/* A workspace is in use, so a file may shrink meanwhile. */
	if (out < 0 || (sparse_copy(in, out, size) < 0 && errno != ENODATA))
		return -1;
	return ftruncate(out, size) < 0 ? -1 : copy_status(in, out);
}

static int unless_passed_over(const char *path, struct err *e)
{
	return errno == ENOENT || errno == EACCES
		       ? 0
		       : err_set(e, errno, "copy %s", *path ? path : ".");
}

static int copy_entry(struct copying *c, int from, int to, const char *name, const char *path,
		      struct err *e);

static int copy_directory(struct copying *c, int from, int to, const char *name, const char *path,
			  bool empty, struct err *e)
{
	AUTO_FD int in = dir_open_beneath(from, name);
	AUTO_FD int out =
		in < 0 || (*name && mkdirat(to, name, 0700) < 0) ? -1 : dir_open_beneath(to, name);
	AUTO_STRV struct strv names = { 0 };

	if (out < 0 || (!empty && dir_list(in, &names) < 0))
		return unless_passed_over(path, e);
	c->depth++;
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *below = xasprintf("%s%s%s", path, *path ? "/" : "", names.items[i]);

		if (copy_entry(c, in, out, names.items[i], below, e) < 0)
			return -1;
	}
	c->depth--;
	return copy_status(in, out) < 0 ? unless_passed_over(path, e) : 0;
}

static int copy_entry(struct copying *c, int from, int to, const char *name, const char *path,
		      struct err *e)
{
	const struct file_index *m = c->file_index;
	struct statx st;

	if (m->progress)
		m->progress(m->arg, c->count++, 0);
	if (stamp_read(from, name, &st) < 0)
		return unless_passed_over(path, e);
	bool empty = strv_has(&m->rules.own, path) || st.stx_attributes & STATX_ATTR_MOUNT_ROOT ||
		     c->depth >= TREE_DEPTH_MAX / 2;

	if (S_ISDIR(st.stx_mode))
		return copy_directory(c, from, to, name, path, empty, e);
	if ((S_ISLNK(st.stx_mode) && copy_link(from, to, name, &st) < 0) ||
	    (S_ISREG(st.stx_mode) && copy_file(from, to, name, &st) < 0))
		return unless_passed_over(path, e);
	return 0;
}

int copy_tree(const struct file_index *from, int to, struct err *e)
{
	return copy_directory(&(struct copying){ .file_index = from }, from->dir, to, "", "", false,
			      e);
}

/* Opens the directory that holds path, making what is missing. */
static int make_parent(int top, const char *path)
{
	AUTO_FREE char *names = xstrdup(path);
	AUTO_FD int dir = dir_open_beneath(top, "");

	for (char *rest = names, *name; dir >= 0 && (name = strsep(&rest, "/")) && rest;) {
		AUTO_FD int above = fd_take(&dir);

		if (mkdirat(above, name, 0700) == 0 || errno == EEXIST)
			dir = dir_open_beneath(above, name);
	}
	return fd_take(&dir);
}

/* From the bottom up, because a mode may shut a directory. */
static int copy_statuses(const struct node *dir, int from, int to)
{
	for (size_t i = 0; i < dir->count; i++) {
		const struct node *child = dir->children[i];
		AUTO_FD int out =
			child->entry.kind == ENTRY_DIR ? dir_open_beneath(to, child->name) : -1;
		AUTO_FD int in = out < 0 ? -1 : dir_open_beneath(from, child->name);

		if (in >= 0 && copy_statuses(child, in, out) < 0)
			return -1;
	}
	return copy_status(from, to);
}

int copy_paths(const struct file_index *from, const struct strv *paths, int to, struct err *e)
{
	struct copying c = { .file_index = from };
	AUTO_FD int top_in = dir_open_beneath(from->dir, ""), top_out = dir_open_beneath(to, "");

	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i], *name;
		AUTO_FD int in = dir_open_parent(from->dir, path, &name);
		AUTO_FD int out = in < 0 ? -1 : make_parent(to, path);

		if ((out < 0 ? unless_passed_over(path, e)
			     : copy_entry(&c, in, out, name, path, e)) < 0)
			return -1;
	}
	return copy_statuses(from->top, top_in, top_out) < 0 ? err_set(e, errno, "copy its modes")
							     : 0;
}
