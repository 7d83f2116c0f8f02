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

int private_home_open_parent(int home, const char *path, struct err *e)
{
	AUTO_STRV struct strv parts = { 0 };
	AUTO_FD int dir = fcntl(home, F_DUPFD_CLOEXEC, 0);

	strv_split(&parts, path, "/");
	for (size_t i = 0; dir >= 0 && i + 1 < parts.count; i++) {
		AUTO_FD int parent = fd_take(&dir);

		if (private_home_set_aside(parent, parts.items[i], S_IFDIR, e) < 0)
			return -1;
		if (mkdirat(parent, parts.items[i], 0755) == 0 || errno == EEXIST)
			dir = openat(parent, parts.items[i],
				     O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	}
	return dir < 0 ? err_set(e, errno, "open %s in the private home", path) : fd_take(&dir);
}
