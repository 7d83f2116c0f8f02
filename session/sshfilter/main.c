/* bellglass-sshfilter: reads what the sandbox says to the user's ssh agent. */
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <sys/queue.h>

#include "base/fd.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "session/sshfilter/ssh_read.h"

struct filter {
	struct event_base *loop;
	struct channel *channel;
	LIST_HEAD(, client) clients;
};

struct client {
	LIST_ENTRY(client) link;
	struct filter *filter;
	uint64_t id;
	struct bufferevent *stream;
	bool waiting;
};

static struct client *find(const struct filter *f, uint64_t id)
{
	struct client *c;

	LIST_FOREACH (c, &f->clients, link)
		if (c->id == id)
			break;
	return c;
}

static void hang_up(struct bufferevent *stream, UNUSED short what, void *arg)
{
	struct client *c = arg;

	channel_send(c->filter->channel, MESSAGE(ssh_gone, c->id));
	bufferevent_free(stream);
	LIST_REMOVE(c, link);
	free(c);
}

/* A message is read once the reply to the last one has been written. */
static void serve(struct bufferevent *stream, void *arg)
{
	struct evbuffer *in = bufferevent_get_input(stream);
	struct client *c = arg;
	bool busy = c->waiting || evbuffer_get_length(bufferevent_get_output(stream));
	ssize_t size = busy ? 0 : ssh_message_size(in);
	struct ssh_request request;

	if (size < 0)
		hang_up(stream, 0, c);
	if (size <= 0)
		return;
	struct reader message = { .at = evbuffer_pullup(in, size), .left = (size_t)size };

	reader_take(&message, SSH_LENGTH_SIZE);
	c->waiting = ssh_read(message, &request);
	request.caller = c->id;
	if (c->waiting)
		channel_send(c->filter->channel, MESSAGE_AT(ssh_request, &request));
	else
		bufferevent_write(stream, SSH_AGENT_FAILURE, sizeof SSH_AGENT_FAILURE - 1);
	evbuffer_drain(in, (size_t)size);
}

static void take_caller(void *arg, struct message *m)
{
	struct ssh_caller *caller = m->body;
	struct filter *f = arg;
	struct client *c = xcalloc(1, sizeof *c);

	*c = (struct client){ .filter = f, .id = caller->caller };
	fd_nonblock(caller->socket.fd);
	c->stream =
		bufferevent_socket_new(f->loop, fd_take(&caller->socket.fd), BEV_OPT_CLOSE_ON_FREE);
	bufferevent_setcb(c->stream, serve, serve, hang_up, c);
	bufferevent_setwatermark(c->stream, EV_READ, 0, SSH_LENGTH_SIZE + SSH_MESSAGE_MAX);
	bufferevent_enable(c->stream, EV_READ);
	LIST_INSERT_HEAD(&f->clients, c, link);
}

static void take_reply(void *f, struct message *m)
{
	const struct ssh_reply *reply = m->body;
	struct client *c = find(f, reply->caller);

	if (!c)
		return;
	c->waiting = false;
	bufferevent_write(c->stream, reply->message.data, reply->message.size);
}

static void take_gone(void *f, struct message *m)
{
	struct client *c = find(f, ((struct ssh_gone *)m->body)->caller);

	if (c)
		hang_up(c->stream, 0, c);
}

static void on_closed(UNUSED void *arg, UNUSED const struct err *why)
{
	_exit(0);
}

int main(UNUSED int argc, char **argv)
{
	static const struct handler handlers[] = {
		{ ssh_caller_layout, take_caller },
		{ ssh_reply_layout, take_reply },
		{ ssh_gone_layout, take_gone },
		{ 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	static struct filter f;

	f.channel = jailed_connect(argv, &owner, &f);
	f.loop = event_base_new();
	if (!f.loop)
		abort();
	channel_attach(f.channel, f.loop);
	jailed_enter(f.channel, &(struct jail){ 0 });
	jailed_begin(f.channel);
	return event_base_dispatch(f.loop);
}
