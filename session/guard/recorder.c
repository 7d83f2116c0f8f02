#include "session/guard/recorder.h"

#include <unistd.h>

#include "base/mem.h"

struct recorder {
	const struct guard_context *context;
};

struct recorder *recorder_new(const struct guard_context *c, UNUSED struct err *e)
{
	return xmemdup(&(struct recorder){ c }, sizeof(struct recorder));
}

void recorder_free(struct recorder *it)
{
	free(it);
}

void recorder_receive(UNUSED struct recorder *it, UNUSED const json_t *message)
{
}

int recorder_begin(UNUSED struct recorder *it, UNUSED const struct file_change *change)
{
	return GUARD_GO;
}

void recorder_end(UNUSED struct recorder *it, UNUSED const struct file_change *change,
		  UNUSED int error)
{
}

void recorder_opened(UNUSED struct recorder *it, UNUSED const char *path)
{
}
