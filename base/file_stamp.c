#include "base/file_stamp.h"

#include <errno.h>

bool file_stamp_update(struct file_stamp *stamp, const char *path)
{
	struct stat now = { 0 }, before = stamp->last;

	if (stat(path, &now) < 0 && errno != ENOENT)
		return false;
	stamp->last = now;
	return now.st_ino != before.st_ino || now.st_size != before.st_size ||
	       now.st_ctim.tv_sec != before.st_ctim.tv_sec ||
	       now.st_ctim.tv_nsec != before.st_ctim.tv_nsec;
}
