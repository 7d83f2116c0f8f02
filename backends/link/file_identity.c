#include "backends/link/file_identity.h"

#include <sys/stat.h>
#include <sys/vfs.h>

static uint64_t microseconds(struct timespec t)
{
	return (uint64_t)t.tv_sec * 1000000 + (uint64_t)t.tv_nsec / 1000;
}

int mark_of(const char *path, struct mark *out)
{
	struct stat st;
	struct statfs fs;

	if (stat(path, &st) < 0 || statfs(path, &fs) < 0)
		return -1;
	*out = (struct mark){
		.filesystem = (uint64_t)fs.f_type,
		.device = st.st_dev,
		.inode = st.st_ino,
		.changed = microseconds(st.st_ctim),
		.shape = microseconds(st.st_mtim) ^ (uint64_t)st.st_size << 20 ^ st.st_mode,
	};
	return 0;
}

bool mark_same(const struct mark *a, const struct mark *b, bool one_kernel)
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

void mark_write(struct buf *out, const struct mark *mark)
{
	write_wide(out, mark->filesystem);
	write_wide(out, mark->device);
	write_wide(out, mark->inode);
	write_wide(out, mark->changed);
	write_wide(out, mark->shape);
}

struct mark mark_read(struct reader *r)
{
	struct mark mark;

	mark.filesystem = reader_number(r, 8);
	mark.device = reader_number(r, 8);
	mark.inode = reader_number(r, 8);
	mark.changed = reader_number(r, 8);
	mark.shape = reader_number(r, 8);
	return mark;
}
