#include "base/dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

enum { LIST_STEP = 32768 };

int dir_list(int fd, struct strv *out)
{
	AUTO_FREE char *chunk = xreallocarray(NULL, LIST_STEP, 1);
	ssize_t got;

	while ((got = getdents64(fd, chunk, LIST_STEP)) > 0)
		for (ssize_t at = 0; at < got;) {
			const struct dirent64 *item = (void *)(chunk + at);

			if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
				strv_add(out, item->d_name);
			at += item->d_reclen;
		}
	return got < 0 ? -1 : 0;
}

int dir_list_path(const char *path, struct strv *out)
{
	AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -1 : dir_list(fd, out);
}

int dir_open_beneath(int top, const char *path)
{
	const char *cut = strlen(path) < PATH_MAX ? NULL : memrchr(path, '/', PATH_MAX);

	if (!cut)
		return file_open_beneath(top, *path ? path : ".", O_RDONLY | O_DIRECTORY, 0);
	AUTO_FREE char *first = xstrndup(path, (size_t)(cut - path));
	AUTO_FD int fd = file_open_beneath(top, first, O_PATH | O_DIRECTORY, 0);

	return fd < 0 ? -1 : dir_open_beneath(fd, cut + 1);
}

int dir_open_parent(int top, const char *path, const char **name)
{
	const char *slash = strrchr(path, '/');
	AUTO_FREE char *parent = xstrndup(path, slash ? (size_t)(slash - path) : 0);

	*name = slash ? slash + 1 : path;
	return dir_open_beneath(top, parent);
}
