#include "backends/linux/file_identity.h"

#include <sys/stat.h>
#include <sys/vfs.h>

static uint64_t microseconds(struct timespec t)
{
	return (uint64_t)t.tv_sec * 1000000 + (uint64_t)t.tv_nsec / 1000;
}

int file_identity_of(const char *path, struct file_identity *out)
{
	struct stat st;
	struct statfs fs;

	if (stat(path, &st) < 0 || statfs(path, &fs) < 0)
		return -1;
	*out = (struct file_identity){
		.filesystem = (uint64_t)fs.f_type,
		.device = st.st_dev,
		.inode = st.st_ino,
		.changed = microseconds(st.st_ctim),
		.shape = microseconds(st.st_mtim) ^ (uint64_t)st.st_size << 20 ^ st.st_mode,
	};
	return 0;
}

bool file_identity_same(const struct file_identity *a, const struct file_identity *b,
			bool one_kernel)
{
	if (one_kernel)
		return a->device == b->device && a->inode == b->inode;
	return a->changed == b->changed && a->shape == b->shape;
}
