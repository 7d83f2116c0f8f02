#include "backends/guest/vm/guest_sync.h"

#include <errno.h>
#include <fcntl.h>

#include "base/mem.h"

static void on_news(void *arg, enum sync_news what, const char *path, int error)
{
	struct guest_sync *c = arg;

	if (what == SYNC_KEPT_BOTH)
		channel_send(c->host, MESSAGE(guest_kept_both, path));
	if (what == SYNC_UNREAD && c->owner->unread)
		c->owner->unread(c->arg, path, error);
	/* Going on with a stale copy would let the agent undo the host's change unawares. */
	if (what != SYNC_UNSTORED || c->failed)
		return;
	c->failed = true;
	if (error == ENOSPC && c->owner->has_disk)
		err_set(&c->why, 0, "its disk is full, with no room for %s; raise --disk", path);
	else
		err_set(&c->why, error, "store %s", path);
}

void guest_sync_begin(struct guest_sync *c)
{
	c->sync = sync_new(&(struct sync_options){
		.mounts = &c->mounts, .channel = c->host, .news = on_news, .arg = c });
}

static void on_setup(void *arg, struct message *m)
{
	struct guest_sync *c = arg;

	c->failed |= c->owner->set_up(c->arg, m, &c->why) < 0;
}

void guest_sync_flush(struct guest_sync *c)
{
	sync_hold(c->sync, false);
	sync_flush(c->sync);
}

static void on_barrier(void *arg, struct message *m)
{
	struct guest_sync *c = arg;

	if (c->failed)
		return;
	c->barrier = *(struct barrier *)m->body;
	c->owing = true;
	c->failed = c->owner->barrier(c->arg, &c->barrier, &c->why) < 0;
	guest_sync_flush(c);
}

static void on_file(void *arg, struct message *m)
{
	struct guest_sync *c = arg;

	if (!c->failed && sync_receive(c->sync, m) < 0)
		c->failed = err_set(&c->why, errno, "take the host's files");
}

static void on_closed(void *c, UNUSED const struct err *why)
{
	((struct guest_sync *)c)->connected = false;
}

void guest_sync_connect(struct guest_sync *c, int fd)
{
	static const struct handler handlers[] = {
		SYNC_HANDLERS(on_file),
		{ barrier_layout, on_barrier },
		{ machine_setup_layout, on_setup },
		{ 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };

	if (c->host)
		channel_move(c->host, fd, fcntl(fd, F_DUPFD_CLOEXEC, 3));
	else
		c->host = channel_over(fd, fcntl(fd, F_DUPFD_CLOEXEC, 3), &owner, c);
	c->connected = true;
}

int guest_sync_poll(const struct guest_sync *c, struct pollfd fds[GUEST_SYNC_FDS])
{
	bool syncing = c->connected && c->sync;

	fds[0] = (struct pollfd){ c->connected ? channel_fd(c->host) : -1, POLLIN, 0 };
	fds[1] = (struct pollfd){ syncing ? sync_fd(c->sync) : -1, POLLIN, 0 };
	return syncing ? sync_timeout(c->sync) : -1;
}

void guest_sync_receive(struct guest_sync *c, int reads)
{
	while (reads-- && channel_pump(c->host, 0) >= 0)
		;
}

void guest_sync_send(struct guest_sync *c)
{
	sync_work(c->sync);
	if (c->failed || !c->owing || !sync_flushed(c->sync))
		return;
	channel_send(c->host, MESSAGE(barrier_passed, c->barrier.number));
	sync_hold(c->sync, c->barrier.kind == BARRIER_FREEZE);
	c->owing = false;
}
