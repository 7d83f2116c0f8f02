#include "session/worker/transfer/locked.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/flush.h"
#include "base/mem.h"
#include "session/worker/restore/apply.h"

#define READY "ready" /* In the folder, once every lock has been taken. */

enum { FILE_MAX = 256 << 20, LOCK_PATIENCE_MS = 1000, LOCK_RETRY_US = 10000 };

static void drop_bytes(void *bytes)
{
	if (bytes)
		buf_free(bytes);
	free(bytes);
}

int locked_set(struct locked *l, const char *dir, const char *path, const struct buf *bytes,
	       struct err *e)
{
	AUTO_FREE char *whole = xasprintf("%s%s", dir, path);
	const struct buf *old;

	if (dotgit_read(l->git, dir, path, &old, e) < 0)
		return -1;
	struct buf *copy = bytes ? xcalloc(1, sizeof *copy) : NULL;

	if (copy)
		buf_add(copy, buf_text(bytes), bytes->len);
	dict_put(&l->files, whole, copy, drop_bytes);
	return 0;
}

void locked_free(struct locked *l)
{
	dict_free(&l->files);
}

/* Empty for no file. */
static struct oid_text digest(const struct buf *bytes)
{
	git_oid oid =
		object_hash(GIT_OBJECT_BLOB, bytes ? buf_text(bytes) : "", bytes ? bytes->len : 0);

	return bytes ? oid_show(&oid) : (struct oid_text){ "" };
}

static struct oid_text digest_at(int git, const char *path)
{
	AUTO_BUF struct buf bytes = { 0 };

	return digest(file_read_beneath(git, path, FILE_MAX, &bytes, &(struct err){ 0 }) < 0
			      ? NULL
			      : &bytes);
}

json_t *locked_describe(const struct locked *l)
{
	json_t *list = json_array();

	DICT_FOREACH (file, &l->files)
		json_array_append_new(list,
				      json_pack("{so ss ss}", "path", js_text(file->key), "old",
						digest(dict_value(&l->git->read, file->key)).text,
						"new", digest(file->value).text));
	return list;
}

struct name {
	char text[32];
};

static struct name name_of(size_t number, const char *what)
{
	struct name name;

	snprintf(name.text, sizeof name.text, "%zu.%s", number, what);
	return name;
}

int locked_adopt(int dir, const char *name, mode_t without)
{
	struct stat st;

	if (fstat(dir, &st) < 0)
		return -1;
	/* Not every filesystem has owners and modes. */
	if (geteuid() == 0 && fchownat(dir, name, st.st_uid, st.st_gid, AT_SYMLINK_NOFOLLOW) < 0 &&
	    errno != EPERM && errno != EINVAL)
		return -1;
	return fchmodat(dir, name, st.st_mode & 07777 & ~without, 0) < 0 && errno != EPERM ? -1 : 0;
}

int locked_begin(const struct locked *l, const char *temporary, struct err *e)
{
	int git = l->git->fd;
	int folder = mkdirat(git, temporary, 0700) < 0 || locked_adopt(git, temporary, 0) < 0
			     ? -1
			     : dir_open_beneath(git, temporary);

	return folder < 0 ? err_set(e, errno, "write to the repository") : folder;
}

static int put(int folder, const char *name, const char *bytes, size_t size, bool durable)
{
	AUTO_FD int fd = file_open_beneath(folder, name, O_WRONLY | O_CREAT | O_EXCL, 0600);

	if (fd < 0 || fd_write_all(fd, bytes, size) < 0 || (durable && fsync(fd) < 0))
		return -1;
	return locked_adopt(folder, name, 07111);
}

static int put_unless_none(int folder, struct name name, const struct buf *bytes)
{
	return bytes ? put(folder, name.text, buf_text(bytes), bytes->len, true) : 0;
}

/* Opens the directory that holds `path`, making what is missing of it. */
static int open_making(int git, const char *path, const char **name)
{
	AUTO_FD int dir = dir_open_beneath(git, "");

	for (const char *slash; dir >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
		AUTO_FREE char *part = xstrndup(path, (size_t)(slash - path));
		AUTO_FD int parent = fd_take(&dir);

		if (mkdirat(parent, part, 0700) == 0 ? locked_adopt(parent, part, 0) == 0
						     : errno == EEXIST)
			dir = dir_open_beneath(parent, part);
	}
	*name = path;
	return fd_take(&dir);
}

static int take_lock(int git, int folder, size_t number, const char *path, struct err *e)
{
	const char *name;
	AUTO_FD int dir = open_making(git, path, &name);
	AUTO_FREE char *lock = xasprintf("%s.lock", name);
	int64_t deadline = clock_ms() + LOCK_PATIENCE_MS;

	while (dir < 0 || apply_rename(folder, name_of(number, "lock").text, dir, lock) < 0) {
		if (errno != EEXIST)
			return err_set(e, errno, "lock git's %s", path);
		if (!clock_left(deadline))
			return err_set(e, 0,
				       "git's %s.lock exists; wait for the git that is running, or "
				       "remove that file if none is",
				       path);
		usleep(LOCK_RETRY_US);
	}
	return 0;
}

int locked_prepare(const struct locked *l, const char *temporary, struct err *e)
{
	int git = l->git->fd;
	AUTO_FD int folder = dir_open_beneath(git, temporary);
	size_t number = 0;

	DICT_FOREACH (file, &l->files) {
		const struct buf *old = dict_value(&l->git->read, file->key);

		if (put_unless_none(folder, name_of(number, "old"), old) < 0 ||
		    put_unless_none(folder, name_of(number, "new"), file->value) < 0 ||
		    put(folder, name_of(number, "lock").text, temporary, strlen(temporary), true) <
			    0)
			return err_set(e, errno, "write git's %s", file->key);
		if (take_lock(git, folder, number++, file->key, e) < 0)
			return -1;
		if (strcmp(digest_at(git, file->key).text, digest(old).text) != 0)
			return err_set(e, 0, "git's %s changed meanwhile; give the command again",
				       file->key);
	}
	return put(folder, READY, "", 0, false) < 0 ? err_set(e, errno, "write to the repository")
						    : 0;
}

/* Moves a file of the folder to `path`, or without one removes that. Returns -1 and errno. */
static int install(int git, int folder, const char *from, const char *path)
{
	const char *name;
	AUTO_FD int dir = dir_open_parent(git, path, &name);

	if (dir < 0)
		return -1;
	if (!from)
		return unlinkat(dir, name, 0) < 0 && errno != ENOENT ? -1 : 0;
	unlinkat(dir, name, AT_REMOVEDIR); /* A branch that was below that name has left it. */
	return renameat(folder, from, dir, name);
}

int locked_commit(const struct locked *l, const char *temporary, struct err *e)
{
	AUTO_FD int folder = dir_open_beneath(l->git->fd, temporary);
	AUTO_DICT struct dict replaced = { 0 };
	size_t number = 0;

	DICT_FOREACH (file, &l->files) {
		struct name made = name_of(number++, "new");

		if (install(l->git->fd, folder, file->value ? made.text : NULL, file->key) < 0)
			return err_set(e, errno, "replace git's %s", file->key);
		flush_add(&replaced, file->key);
	}
	return flush_paths(l->git->fd, &replaced, e);
}

int locked_revert(int git, const json_t *described, const char *temporary, struct err *e)
{
	AUTO_FD int folder = dir_open_beneath(git, temporary);

	if (folder < 0 || faccessat(folder, READY, F_OK, 0) < 0)
		return 0;
	for (size_t i = json_array_size(described); i--;) {
		const json_t *file = json_array_get(described, i);
		AUTO_FREE char *path = js_bytes(json_object_get(file, "path"));
		struct oid_text now = digest_at(git, path);
		struct name old = name_of(i, "old");

		if (js_is(file, "old", now.text) ||
		    faccessat(folder, name_of(i, "new").text, F_OK, 0) == 0)
			continue;
		/* The user has broken the locks and gone on, so the rest may be relied on. */
		if (!js_is(file, "new", now.text))
			return 0;
		if (install(git, folder, js_is(file, "old", "") ? NULL : old.text, path) < 0)
			return err_set(e, errno, "put back git's %s", path);
	}
	return 0;
}

/* Git leaves no empty directory among its branches, where it would be in a branch's way. */
static void remove_empty_parents(int git, char *path)
{
	for (char *slash; (slash = strrchr(path, '/'));) {
		const char *name;

		*slash = '\0';
		AUTO_FD int dir =
			strstr(path, DOTGIT_HEADS) ? dir_open_parent(git, path, &name) : -1;

		if (dir < 0 || unlinkat(dir, name, AT_REMOVEDIR) < 0)
			return;
	}
}

int locked_release(int git, const json_t *described, const char *temporary, struct err *e)
{
	for (size_t i = 0; i < json_array_size(described); i++) {
		AUTO_FREE char *path =
			js_bytes(json_object_get(json_array_get(described, i), "path"));
		AUTO_FREE char *lock = xasprintf("%s.lock", path);
		AUTO_BUF struct buf holder = { 0 };

		if (file_read_beneath(git, lock, strlen(temporary), &holder, &(struct err){ 0 }) ==
			    0 &&
		    strcmp(buf_text(&holder), temporary) == 0 && install(git, -1, NULL, lock) < 0)
			return err_set(e, errno, "remove git's %s", lock);
		remove_empty_parents(git, path);
	}
	return file_remove_tree(git, temporary, e);
}
