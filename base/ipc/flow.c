#include "base/ipc/flow.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/fd.h"

struct flow *flow_find(const struct flows *all, uint32_t id)
{
	struct flow *f;

	LIST_FOREACH (f, all, entry)
		if (f->id == id)
			break;
	return f;
}

void flow_start(struct flows *all, struct flow *f)
{
	int mode = fcntl(f->local.fd, F_GETFL) & O_ACCMODE;

	f->reading = f->writing = true;
	fd_nonblock(f->local.fd);
	LIST_INSERT_HEAD(all, f, entry);
	if (mode == O_RDONLY)
		flow_stop_writing(f);
	if (mode == O_WRONLY)
		flow_stop_reading(f);
}

void flow_free(struct flow *f)
{
	fd_drop(&f->local.fd);
	LIST_REMOVE(f, entry);
	byte_queue_free(&f->pending);
	free(f);
}

size_t flow_room(const struct flow *f, size_t window, size_t chunk)
{
	return f->reading ? MIN(window - (size_t)(f->sent - f->delivered), chunk) : 0;
}

void flow_read(struct flow *f, void *chunk, size_t room)
{
	ssize_t n = read(f->local.fd, chunk, room);

	if (n > 0) {
		f->sent += (size_t)n;
		f->tell(f, FLOW_DATA, chunk, (size_t)n);
	} else if (n == 0 || (errno != EAGAIN && errno != EINTR)) {
		flow_stop_reading(f);
		if (f->writing && fd_wait(f->local.fd, POLLIN, 0) & POLLHUP)
			flow_stop_writing(f);
	}
}

size_t flow_write(struct flow *f, const void *bytes, size_t size)
{
	ssize_t n = size ? write(f->local.fd, bytes, size) : 0;

	if (n < 0 && errno != EAGAIN && errno != EINTR)
		flow_stop_writing(f);
	return n > 0 ? (size_t)n : 0;
}

size_t flow_flush(struct flow *f)
{
	size_t n = flow_write(f, byte_queue_front(&f->pending), byte_queue_size(&f->pending));

	byte_queue_take(&f->pending, n);
	return n;
}

void flow_credit(const struct flow *f, size_t size)
{
	uint32_t credit = htonl((uint32_t)size);

	if (size)
		f->tell(f, FLOW_CREDIT, &credit, sizeof credit);
}

void flow_stop_reading(struct flow *f)
{
	f->reading = false;
	f->tell(f, FLOW_END, NULL, 0);
}

void flow_stop_writing(struct flow *f)
{
	f->writing = false;
	byte_queue_free(&f->pending);
	f->tell(f, FLOW_STOP, NULL, 0);
}

void flow_take_stop(struct flow *f)
{
	shutdown(f->local.fd, SHUT_RD);
	f->reading = false;
}

bool flow_is_over(struct flow *f)
{
	if (f->writing && f->ending && !byte_queue_size(&f->pending)) {
		shutdown(f->local.fd, SHUT_WR);
		f->writing = false;
	}
	return !f->reading && !f->writing;
}

uint32_t flow_events(const struct flow *f, size_t room)
{
	return (room ? EPOLLIN : 0) | (byte_queue_size(&f->pending) ? EPOLLOUT : 0);
}
