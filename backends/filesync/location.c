#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#include "backends/filesync/private.h"
#include "base/fd.h"
#include "base/mem.h"

void location_free(struct location *location)
{
	free(location->path);
	fd_drop(&location->dir);
}

struct location location_of(const struct sync *s, const char *path)
{
	struct location location = { .mount = vm_mounts_find(s->with.mounts, path), .dir = -1 };

	if (location.mount && location.mount->kind <= VM_MOUNT_SHOWN) {
		location.path = xasprintf("%s%s", location.mount->source,
					  path + strlen(location.mount->target));
		location.name = strrchr(location.path, '/') + 1;
	}
	return location;
}

bool location_is_top(const struct location *location)
{
	return strcmp(location->path, location->mount->source) == 0;
}

void location_adopt(const struct location *location, int dir, const char *name)
{
	struct stat st;

	if (geteuid() == 0 && fstat(location->dir, &st) == 0 && (st.st_uid || st.st_gid) &&
	    fchownat(dir, name, st.st_uid, st.st_gid, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
		errno = 0; /* It stays root's, as on a filesystem without owners. */
}

static int open_by_steps(const char *path)
{
	int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC, dir = open("/", flags);
	AUTO_STRV struct strv names = { 0 };

	strv_split(&names, path, "/");
	for (size_t i = 0; dir >= 0 && i < names.count; i++) {
		AUTO_FD int above = dir;

		dir = openat(above, names.items[i], flags);
	}
	return dir;
}

/* A pod may run under gVisor, most of whose releases have no openat2. */
static int open_directory(const char *path)
{
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_NO_SYMLINKS };
	int dir = (int)syscall(SYS_openat2, AT_FDCWD, *path ? path : "/", &how, sizeof how);

	return dir < 0 && errno == ENOSYS ? open_by_steps(path) : dir;
}

int location_open(struct location *location, bool make)
{
	if (location->dir >= 0)
		return 0;
	AUTO_LOCATION struct location above = {
		.mount = location->mount,
		.path = xstrndup(location->path, (size_t)(location->name - 1 - location->path)),
		.dir = -1,
	};

	location->dir = open_directory(above.path);
	if (location->dir >= 0)
		return 0;
	if (errno != ENOENT || !make || location_is_top(location) || location_is_top(&above))
		return -1;
	above.name = strrchr(above.path, '/') + 1;
	if (location_open(&above, true) < 0 || mkdirat(above.dir, above.name, 0755) < 0)
		return -1;
	location_adopt(&above, above.dir, above.name);
	location->dir = open_directory(above.path);
	return location->dir < 0 ? -1 : 0;
}

int location_look(struct location *location, struct sync_stat *out)
{
	struct stat st;

	*out = (struct sync_stat){ 0 };
	if (location_open(location, false) < 0 ||
	    fstatat(location->dir, location->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -1;
	*out = sync_stat_of(&st);
	return 0;
}
