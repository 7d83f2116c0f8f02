#include "session/guard/masks.h"

#include <unistd.h>

#include "base/mem.h"

struct masks {
	const struct guard_context *context;
};

struct masks *masks_new(const struct guard_context *c, UNUSED struct err *e)
{
	return xmemdup(&(struct masks){ c }, sizeof(struct masks));
}

void masks_free(struct masks *it)
{
	free(it);
}

void masks_receive(UNUSED struct masks *it, UNUSED const json_t *message)
{
}

int masks_begin(UNUSED struct masks *it, UNUSED struct file_change *change)
{
	return GUARD_GO;
}

void masks_end(UNUSED struct masks *it, UNUSED const struct file_change *change, UNUSED int error)
{
}

void masks_meet(UNUSED struct masks *it, UNUSED const char *path, UNUSED unsigned char type)
{
}

bool masks_cover(UNUSED struct masks *it, UNUSED const struct file_ref *file)
{
	return false;
}

ssize_t masks_read(UNUSED struct masks *it, const struct file_ref *file, void *bytes, size_t size,
		   off_t offset)
{
	return pread(file->fd, bytes, size, offset);
}
