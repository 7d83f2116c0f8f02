#include "session/records/private_home.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/strv.h"
#include "base/text.h"

int private_home_set_aside(int dir, const char *name, mode_t wanted, struct err *e)
{
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || (st.st_mode & S_IFMT) == wanted)
		return 0;

	AUTO_FREE char *aside = xasprintf("%.200s.displaced-%ju", name, (uintmax_t)st.st_ino);

	if (renameat(dir, name, dir, aside) < 0)
		return err_set(e, errno, "move %s aside in the private home", name);
	return 0;
}

static int open_folder(int dir, const char *name)
{
	return openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Most parents are there already, and one call reaches them. */
static int reach_parent(int home, const char *path)
{
	struct open_how how = { .flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	AUTO_FREE char *parent = paths_parent(path + strspn(path, "/"));

	return text_ends(path, "/") ? -1
				    : (int)syscall(SYS_openat2, home, parent, &how, sizeof how);
}

int private_home_open_parent(int home, const char *path, struct err *e)
{
	AUTO_STRV struct strv parts = { 0 };
	AUTO_FD int dir = reach_parent(home, path);

	if (dir >= 0)
		return fd_take(&dir);
	strv_split(&parts, path, "/");
	if (parts.count < 2)
		dir = fcntl(home, F_DUPFD_CLOEXEC, 0);
	for (size_t i = 0; i + 1 < parts.count && (!i || dir >= 0); i++) {
		AUTO_FD int held = fd_take(&dir);
		int parent = i ? held : home;

		if ((dir = open_folder(parent, parts.items[i])) >= 0)
			continue;
		if (errno != ENOENT &&
		    private_home_set_aside(parent, parts.items[i], S_IFDIR, e) < 0)
			return -1;
		if (mkdirat(parent, parts.items[i], 0755) == 0 || errno == EEXIST)
			dir = open_folder(parent, parts.items[i]);
	}
	return dir < 0 ? err_set(e, errno, "open %s in the private home", path) : fd_take(&dir);
}
