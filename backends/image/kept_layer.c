#include "backends/image/kept_layer.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "backends/linux/identity.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/js.h"
#include "base/mem.h"
#include "base/paths.h"

#define RECORD "layer.json"
#define READERS "readers.lock"

enum { LAYER_VERSION = 1 };

static bool can_hold_layer(const char *path)
{
	struct statfs fs;

	return statfs(path, &fs) == 0 && fs.f_type != OVERLAYFS_SUPER_MAGIC &&
	       fs.f_type != NFS_SUPER_MAGIC && fs.f_type != FUSE_SUPER_MAGIC &&
	       fs.f_type != ECRYPTFS_SUPER_MAGIC && fs.f_type != V9FS_MAGIC;
}

static int furnish(int dir, struct err *e)
{
	static const char *const parts[] = { "lower", "upper", "work" };
	AUTO_JSON json_t *record = js_load(dir, RECORD, LAYER_VERSION, e);

	if (!record && e->code != ENOENT)
		return -1;
	/* The sandbox's root directory gets this mode, whatever the umask. */
	for (size_t i = 0; i < COUNT(parts); i++)
		if (mkdirat(dir, parts[i], 0755) == 0 ? fchmodat(dir, parts[i], 0755, 0) < 0
						      : errno != EEXIST)
			return err_set(e, errno, "make %s", parts[i]);
	if (record)
		return 0;
	record = json_pack("{si}", "version", LAYER_VERSION);
	return js_save(dir, RECORD, record, false, e);
}

int kept_layer_open(const char *project, const char *name, struct kept_layer *out, struct err *e)
{
	AUTO_FREE char *below = xasprintf("layers/%s/%s", project, name);
	AUTO_FREE char *path = paths_make(PATHS_STATE, below, e);
	AUTO_FD int dir = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	struct err busy;

	if (dir < 0)
		return path ? err_set(e, errno, "open %s", path) : -1;
	if (!can_hold_layer(path))
		return 0;
	AUTO_FD int readers = file_lock(dir, READERS, LOCK_EX | LOCK_NB, &busy);
	bool alone = readers >= 0;

	if ((!alone && (readers = file_lock(dir, READERS, LOCK_SH, e)) < 0) || furnish(dir, e) < 0)
		return err_wrap(e, "%s", path);
	AUTO_FD int writer = file_lock(dir, "writer.lock", LOCK_EX | LOCK_NB, &busy);

	/* The writer leaves the readers for a moment when it shares their lock. */
	if (alone && writer < 0)
		flock(readers, LOCK_SH);
	if (!(out->path = realpath(path, NULL)))
		return err_set(e, errno, "open %s", path);
	out->alone = alone && writer >= 0;
	out->readers = fd_take(&readers);
	out->writer = fd_take(&writer);
	return 0;
}

void kept_layer_close(struct kept_layer *layer)
{
	if (!layer->path)
		return;
	fd_drop(&layer->writer);
	fd_drop(&layer->readers);
	free(mem_take(&layer->path));
}

static int reset_one(const char *folder, const char *name, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
	AUTO_FREE char *readers = xasprintf("%s/" READERS, path);
	AUTO_FD int lock = file_lock(AT_FDCWD, readers, LOCK_EX | LOCK_NB, e);

	if (lock < 0 && e->code == EWOULDBLOCK)
		return err_set(e, 0, "a session is using this project's layer; stop it first");
	return lock < 0 ? -1 : identity_remove_tree(path, e);
}

int kept_layer_reset(const char *project, struct err *e)
{
	AUTO_FREE char *below = xasprintf("layers/%s", project);
	AUTO_FREE char *folder = paths_of(PATHS_STATE, below, e);
	AUTO_STRV struct strv names = { 0 };

	if (!folder)
		return -1;
	dir_list_path(folder, &names);
	for (size_t i = 0; i < names.count; i++)
		if (reset_one(folder, names.items[i], e) < 0)
			return -1;
	rmdir(folder);
	return (int)names.count;
}
