#include "session/guard/holds.h"

#include <unistd.h>

#include "base/mem.h"

struct holds {
	const struct guard_context *context;
};

struct holds *holds_new(const struct guard_context *c, UNUSED struct err *e)
{
	return xmemdup(&(struct holds){ c }, sizeof(struct holds));
}

void holds_free(struct holds *it)
{
	free(it);
}

void holds_receive(UNUSED struct holds *it, UNUSED const json_t *message)
{
}

int holds_begin(UNUSED struct holds *it, UNUSED const struct file_change *change)
{
	return GUARD_GO;
}

void holds_end(UNUSED struct holds *it, UNUSED const struct file_change *change, UNUSED int error)
{
}

void holds_meet(UNUSED struct holds *it, UNUSED const char *path, UNUSED unsigned char type)
{
}

bool holds_cover(UNUSED struct holds *it, UNUSED const struct file_ref *file)
{
	return false;
}
