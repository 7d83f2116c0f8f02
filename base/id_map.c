#include "base/id_map.h"

#include <fcntl.h>

#include "base/file.h"

int id_map_write(const char *uids, const char *gids, struct err *e)
{
	if (file_poke(AT_FDCWD, "/proc/self/setgroups", "deny", e) < 0 ||
	    file_poke(AT_FDCWD, "/proc/self/uid_map", uids, e) < 0)
		return -1;
	return file_poke(AT_FDCWD, "/proc/self/gid_map", gids, e);
}
