/* Apart from channel.c, so that programs without libevent can link that. */
#include <event2/event.h>

#include "base/ipc/private.h"
#include "base/mem.h"

static void on_work(UNUSED int fd, UNUSED short what, void *c)
{
	channel_pump(c, 0);
}

static void detach(void *event)
{
	event_free(event);
}

void channel_attach(struct channel *c, struct event_base *loop)
{
	channel_detach(c);
	c->event = event_new(loop, c->epoll, EV_READ | EV_PERSIST, on_work, c);
	c->detach = detach;
	event_add(c->event, NULL);
	if (c->broken.code)
		event_active(c->event, EV_READ, 0);
}
