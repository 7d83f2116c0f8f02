#include "backends/net/listener.h"

#include "base/fd.h"

void listeners_add(struct listeners *list, enum listener_kind kind, int fd)
{
	if (list->count < LISTENERS_MAX)
		list->items[list->count++] = (struct listener){ kind, fd };
	else
		close(fd);
}

void listeners_close(struct listeners *list)
{
	while (list->count)
		fd_drop(&list->items[--list->count].fd);
}
