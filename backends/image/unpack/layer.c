#include <archive_entry.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backends/image/unpack/private.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

#define SIZE_MAX_GIB 64
#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

enum { ENTRIES_MAX = 4000000, DEPTH_MAX = 256, BLOCK = 256 << 10, RESOLVE_TRIES = 64 };

struct layer {
	struct unpack *unpack;
	struct archive *archive;
	int root;
	json_t *added; /* This layer's paths and their parents, which its whiteouts spare. */
};

static const char *archive_words(struct archive *a)
{
	const char *why = archive_error_string(a);

	return why ? why : "it is cut short";
}

struct archive *layer_open(int fd, bool tar, struct err *e)
{
	struct archive *a = archive_read_new();

	archive_read_support_filter_gzip(a);
	archive_read_support_filter_zstd(a);
	archive_read_support_filter_xz(a);
	archive_read_support_filter_bzip2(a);
	archive_read_support_format_empty(a);
	if (tar)
		archive_read_support_format_tar(a);
	else
		archive_read_support_format_raw(a);
	if (lseek(fd, 0, SEEK_SET) == 0 && archive_read_open_fd(a, fd, BLOCK) == ARCHIVE_OK)
		return a;
	err_set(e, 0, "not a tar archive: %s", archive_words(a));
	archive_read_free(a);
	return NULL;
}

int layer_open_path(int root, const char *path, int flags)
{
	struct open_how how = { .flags = (unsigned)(flags | O_CLOEXEC),
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	long fd = -1;

	/* EAGAIN: something was renamed, anywhere on the machine, during a walk through "..". */
	for (int i = 0; i < RESOLVE_TRIES; i++)
		if ((fd = syscall(SYS_openat2, root, path, &how, sizeof how)) >= 0 ||
		    errno != EAGAIN)
			break;
	return (int)fd;
}

/* An entry's name as "/a/b"; "" for the root. */
static char *clean_name(const char *name, struct err *e)
{
	AUTO_STRV struct strv parts = { 0 };
	AUTO_BUF struct buf out = { 0 };

	if (name && strlen(name) < PATH_MAX)
		strv_split(&parts, name, "/");
	if (!name || strlen(name) >= PATH_MAX || parts.count > DEPTH_MAX) {
		err_set(e, 0, "an entry's name is missing, too long or too deep");
		return NULL;
	}
	if (strv_has(&parts, "..")) {
		err_set(e, 0, "the entry %.200s leads out of the image", name);
		return NULL;
	}
	for (size_t i = 0; i < parts.count; i++)
		if (strcmp(parts.items[i], ".") != 0)
			buf_printf(&out, "/%s", parts.items[i]);
	return xstrdup(buf_text(&out));
}

/* Opens the directory that holds path. An archive need not list the directories that it uses. */
static int open_parent(int root, const char *path)
{
	AUTO_FREE char *parent = paths_parent(path);
	AUTO_FD int dir = layer_open_path(root, parent, O_RDONLY | O_DIRECTORY);

	for (char *slash = parent; dir < 0 && slash;) {
		slash = strchr(slash + 1, '/');

		AUTO_FREE char *head =
			xstrndup(parent, slash ? (size_t)(slash - parent) : PATH_MAX);
		AUTO_FREE char *above = paths_parent(head);
		AUTO_FD int up = layer_open_path(root, above, O_RDONLY | O_DIRECTORY);

		if (up < 0 || (mkdirat(up, paths_last(head), 0755) < 0 && errno != EEXIST))
			return -1;
		dir = layer_open_path(root, parent, O_RDONLY | O_DIRECTORY);
	}
	return fd_take(&dir);
}

static void note_added(struct layer *l, const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);

	for (char *slash; (slash = strrchr(copy, '/')) && !json_object_get(l->added, copy);
	     *slash = 0)
		json_object_set_new_nocheck(l->added, copy, json_true());
}

static void add_children(int root, const char *path, struct strv *out)
{
	int fd = layer_open_path(root, *path ? path : "/", O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	for (const struct dirent *it; dir && (it = readdir(dir));)
		if (strcmp(it->d_name, ".") != 0 && strcmp(it->d_name, "..") != 0)
			strv_addf(out, "%s/%s", path, it->d_name);
	if (dir)
		closedir(dir);
}

/* A whiteout removes what lower layers left, wherever it stands among its own layer's entries. */
static int white_out(struct layer *l, const char *path, struct err *e)
{
	const char *name = paths_last(path), *hidden = name + strlen(WHITEOUT);
	AUTO_FREE char *dir = xstrndup(path, (size_t)(name - path - 1));
	AUTO_STRV struct strv todo = { 0 };

	if (strcmp(name, OPAQUE) == 0)
		add_children(l->root, dir, &todo);
	else if (!*hidden || strcmp(hidden, ".") == 0 || strcmp(hidden, "..") == 0)
		return err_set(e, 0, "the whiteout names nothing in its directory");
	else
		strv_addf(&todo, "%s/%s", dir, hidden);
	for (size_t i = 0; i < todo.count; i++) {
		AUTO_FREE char *parent = paths_parent(todo.items[i]);
		AUTO_FD int fd = layer_open_path(l->root, parent, O_RDONLY | O_DIRECTORY);

		if (json_object_get(l->added, todo.items[i]))
			add_children(l->root, todo.items[i], &todo);
		else if (fd >= 0 && file_remove_tree(fd, paths_last(todo.items[i]), e) < 0)
			return -1;
	}
	return 0;
}

static int copy_data(struct layer *l, int fd, struct err *e)
{
	const void *block;
	size_t size;
	la_int64_t offset;
	int status;

	while ((status = archive_read_data_block(l->archive, &block, &size, &offset)) ==
	       ARCHIVE_OK) {
		if (lseek(fd, offset, SEEK_SET) < 0 || fd_write_all(fd, block, size) < 0)
			return err_set(e, errno, "write");
		unpack_progress(l->unpack, archive_filter_bytes(l->archive, -1));
	}
	return status == ARCHIVE_EOF ? 0 : err_set(e, 0, "%s", archive_words(l->archive));
}

/* Every file is the user's and can be read by them. None is setuid. */
static int make_file(struct layer *l, struct archive_entry *entry, int dir, const char *name,
		     struct err *e)
{
	const int64_t most = (int64_t)SIZE_MAX_GIB << 30, size = archive_entry_size(entry);
	const struct timespec time = { archive_entry_mtime(entry), 0 };

	if (size < 0 || size > most - l->unpack->size)
		return err_set(e, 0, "the image unpacks to more than %d GiB", SIZE_MAX_GIB);
	l->unpack->size += size;

	AUTO_FD int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				(archive_entry_perm(entry) & 0777) | 0400);

	if (fd < 0)
		return err_set(e, errno, "create");
	if (copy_data(l, fd, e) < 0)
		return -1;
	if (ftruncate(fd, size) < 0 || futimens(fd, (struct timespec[]){ time, time }) < 0)
		return err_set(e, errno, "write");
	return 0;
}

static int make_hard_link(struct layer *l, const char *to, int dir, const char *name, struct err *e)
{
	AUTO_FREE char *path = clean_name(to, e);

	if (!path)
		return -1;

	AUTO_FREE char *parent = paths_parent(path);
	AUTO_FD int from = layer_open_path(l->root, parent, O_RDONLY | O_DIRECTORY);

	if (from < 0 || linkat(from, paths_last(path), dir, name, 0) < 0)
		return err_set(e, errno, "link to %.200s", to);
	return 0;
}

static int make_folder(struct archive_entry *entry, int dir, const char *name, struct err *e)
{
	mode_t mode = (archive_entry_perm(entry) & 01777) | 0700;

	if ((mkdirat(dir, name, mode) < 0 && errno != EEXIST) || fchmodat(dir, name, mode, 0) < 0)
		return err_set(e, errno, "make the directory");
	return 0;
}

/* Device nodes, FIFOs and sockets only displace what was there. */
static int make_entry(struct layer *l, struct archive_entry *entry, const char *path, struct err *e)
{
	AUTO_FD int dir = open_parent(l->root, path);
	const char *name = paths_last(path), *hard = archive_entry_hardlink(entry);
	const char *soft = archive_entry_symlink(entry);
	bool folder = !hard && archive_entry_filetype(entry) == AE_IFDIR;
	struct stat st;

	if (dir < 0)
		return err_set(e, errno, "open its directory");
	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && !(folder && S_ISDIR(st.st_mode)) &&
	    file_remove_tree(dir, name, e) < 0)
		return -1;
	note_added(l, path);
	if (hard)
		return make_hard_link(l, hard, dir, name, e);
	if (folder)
		return make_folder(entry, dir, name, e);
	if (archive_entry_filetype(entry) == AE_IFREG)
		return make_file(l, entry, dir, name, e);
	if (soft && symlinkat(soft, dir, name) < 0)
		return err_set(e, errno, "make the link");
	return 0;
}

static int apply_entries(struct layer *l, struct err *e)
{
	struct archive_entry *entry;
	int status;

	/* A warning is only about names that are not in the locale's character set. */
	while ((status = archive_read_next_header(l->archive, &entry)) == ARCHIVE_OK ||
	       status == ARCHIVE_WARN) {
		AUTO_FREE char *path = clean_name(archive_entry_pathname(entry), e);

		if (!path)
			return -1;
		if (++l->unpack->entries > ENTRIES_MAX)
			return err_set(e, 0, "the image has more than %d entries", ENTRIES_MAX);
		if (*path &&
		    (text_starts(paths_last(path), WHITEOUT) ? white_out(l, path, e)
							     : make_entry(l, entry, path, e)) < 0)
			return err_wrap(e, "%.200s", path);
	}
	return status == ARCHIVE_EOF ? 0 : err_set(e, 0, "%s", archive_words(l->archive));
}

int layer_apply(struct unpack *u, int fd, int root, struct err *e)
{
	AUTO_JSON json_t *added = json_object();
	struct layer l = { u, layer_open(fd, true, e), root, added };

	if (!l.archive)
		return -1;

	int result = apply_entries(&l, e);

	u->done += archive_filter_bytes(l.archive, -1);
	archive_read_free(l.archive);
	return result;
}
