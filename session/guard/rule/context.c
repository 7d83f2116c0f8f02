#include "session/guard/rule/context.h"

#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/fd_path.h"
#include "base/file.h"
#include "base/ipc/jailed.h"

void context_busy(const struct guard_context *c)
{
	jailed_busy(c->channel);
}

void context_finish_walk(const struct guard_context *c)
{
	while (!c->walk->done && walk_step(c->walk))
		context_busy(c);
}

int context_open(const struct guard_context *c, const struct file_ref *file)
{

	if (!S_ISREG(file->st.st_mode) || (file->fd < 0 && !file->path)) {
		errno = EINVAL;
		return -1;
	}
	if (file->fd < 0)
		return file_open_beneath(c->root, file->path, O_RDONLY, 0);
	return open(fd_path(file->fd).text, O_RDONLY | O_CLOEXEC);
}
