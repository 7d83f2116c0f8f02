#include "backends/link/file_identity.h"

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

static void write_wide(struct buf *out, uint64_t number)
{
	wire_number(out, (uint32_t)(number >> 32));
	wire_number(out, (uint32_t)number);
}

void file_identity_write(struct buf *out, const struct file_identity *mark)
{
	write_wide(out, mark->filesystem);
	write_wide(out, mark->device);
	write_wide(out, mark->inode);
	write_wide(out, mark->changed);
	write_wide(out, mark->shape);
}

struct file_identity file_identity_read(struct reader *r)
{
	struct file_identity mark;

	mark.filesystem = reader_number(r, 8);
	mark.device = reader_number(r, 8);
	mark.inode = reader_number(r, 8);
	mark.changed = reader_number(r, 8);
	mark.shape = reader_number(r, 8);
	return mark;
}
