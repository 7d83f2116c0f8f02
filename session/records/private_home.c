#include "session/records/private_home.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/strv.h"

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

int private_home_open_parent(int home, const char *path, struct err *e)
{
	AUTO_STRV struct strv parts = { 0 };
	AUTO_FD int dir = -1;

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
