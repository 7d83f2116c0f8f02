#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

#include "backends/filesync/private.h"
#include "base/fd.h"
#include "base/mem.h"

void spot_free(struct spot *spot)
{
	free(spot->path);
	fd_drop(&spot->dir);
}

struct spot spot_of(const struct sync *s, const char *path)
{
	struct spot spot = { .place = places_find(s->with.places, path), .dir = -1 };

	if (spot.place && spot.place->kind <= PLACE_SHOWN) {
		spot.path =
			xasprintf("%s%s", spot.place->source, path + strlen(spot.place->target));
		spot.name = strrchr(spot.path, '/') + 1;
	}
	return spot;
}

bool spot_is_top(const struct spot *spot)
{
	return strcmp(spot->path, spot->place->source) == 0;
}

void spot_adopt(const struct spot *spot, int dir, const char *name)
{
	struct stat st;

	if (geteuid() == 0 && fstat(spot->dir, &st) == 0 && (st.st_uid || st.st_gid) &&
	    fchownat(dir, name, st.st_uid, st.st_gid, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
		errno = 0; /* It stays root's, as on a filesystem without owners. */
}

static int open_directory(const char *path)
{
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_NO_SYMLINKS };

	return (int)syscall(SYS_openat2, AT_FDCWD, *path ? path : "/", &how, sizeof how);
}

int spot_open(struct spot *spot, bool make)
{
	if (spot->dir >= 0)
		return 0;
	AUTO_SPOT struct spot above = {
		.place = spot->place,
		.path = xstrndup(spot->path, (size_t)(spot->name - 1 - spot->path)),
		.dir = -1,
	};

	spot->dir = open_directory(above.path);
	if (spot->dir >= 0)
		return 0;
	if (errno != ENOENT || !make || spot_is_top(spot) || spot_is_top(&above))
		return -1;
	above.name = strrchr(above.path, '/') + 1;
	if (spot_open(&above, true) < 0 || mkdirat(above.dir, above.name, 0755) < 0)
		return -1;
	spot_adopt(&above, above.dir, above.name);
	spot->dir = open_directory(above.path);
	return spot->dir < 0 ? -1 : 0;
}

int spot_look(struct spot *spot, struct sight *out)
{
	struct stat st;

	*out = (struct sight){ 0 };
	if (spot_open(spot, false) < 0 ||
	    fstatat(spot->dir, spot->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -1;
	*out = sight_of(&st);
	return 0;
}
