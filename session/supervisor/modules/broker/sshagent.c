#include "session/supervisor/modules/broker/sshagent.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <fcntl.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/reader.h"
#include "base/unix.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/broker/sshwire.h"
#include "session/supervisor/modules/egress/egress_log.h"

enum {
	CALLERS_MAX = 64,
	SSH_PORT = 22,
	LENGTH_SIZE = 4,
	AGENT_MS = 120000, /* It may be waiting for a touch or a PIN. */
	KNOWN_HOSTS_MAX = 4 << 20,
};

#define INSIDE "/run/bellglass/ssh-agent"

struct caller {
	LIST_ENTRY(caller) link;
	struct session *s;
	struct bufferevent *inside, *agent;
	size_t size; /* Of the message that is being served, which is still in inside's input. */
	bool forwarded;
};

struct ssh_broker {
	char *agent, *socket, *known_hosts;
	LIST_HEAD(, caller) callers;
	size_t count;
	unsigned long signatures;
};

static void hang_up(struct caller *c)
{
	ask_withdraw(c->s, c);
	bufferevent_free(c->inside);
	bufferevent_free(c->agent);
	c->s->egress->ssh->count--;
	LIST_REMOVE(c, link);
	free(c);
}

/* The first message's size: 0 if some has yet to arrive, -1 if it is too long. */
static ssize_t whole_message(struct evbuffer *in)
{
	struct reader r = { .at = evbuffer_pullup(in, LENGTH_SIZE), .left = LENGTH_SIZE };

	if (!r.at)
		return 0;
	size_t size = reader_u32(&r);
	if (size > SSHWIRE_MAX)
		return -1;
	return evbuffer_get_length(in) < LENGTH_SIZE + size ? 0 : (ssize_t)(LENGTH_SIZE + size);
}

/* The next message is served once this reply has been written. */
static void conclude(struct caller *c, const void *reply, size_t size)
{
	evbuffer_drain(bufferevent_get_input(c->inside), c->size);
	c->size = 0;
	c->forwarded = false;
	bufferevent_write(c->inside, reply, size);
}

static void forward(struct caller *c, bool allowed)
{
	static const uint8_t failure[] = { 0, 0, 0, 1, 5 };
	struct timeval limit = clock_timeval(AGENT_MS);

	if (!allowed) {
		conclude(c, failure, sizeof failure);
		return;
	}
	c->forwarded = true;
	bufferevent_set_timeouts(c->agent, &limit, &limit);
	bufferevent_write(c->agent,
			  evbuffer_pullup(bufferevent_get_input(c->inside), (ssize_t)c->size),
			  c->size);
}

static void on_answer(void *arg, const struct ask_answer *answer)
{
	forward(arg, answer->allowed);
}

/* Every host that the sandbox has reached, as known_hosts would spell it. */
static void list_reached(const struct egress *g, struct strv *names)
{
	AUTO_JSON json_t *egress_log = egress_log_describe(g);
	const json_t *row;
	size_t i;

	json_array_foreach (json_object_get(egress_log, "rows"), i, row) {
		int port = (int)js_int(row, "port", 0);

		if (port == SSH_PORT)
			strv_add(names, js_str(row, "host", ""));
		else if (port)
			strv_addf(names, "[%s]:%d", js_str(row, "host", ""), port);
	}
}

static char *name_server(const struct egress *g, const struct sshwire_request *r)
{
	const struct ssh_broker *b = g->ssh;
	AUTO_STRV struct strv reached = { 0 };
	AUTO_BUF struct buf known = { 0 };
	struct err e;

	if (!*r->host_key.text)
		return xstrdup("an unnamed server");
	if (b->known_hosts)
		file_read(AT_FDCWD, b->known_hosts, KNOWN_HOSTS_MAX, &known, &e);
	list_reached(g, &reached);
	char *name = sshwire_known_host(buf_text(&known), &r->host_key, &reached);
	return name ? name : xasprintf("the server with key %s", r->host_key.text);
}

static char *name_purpose(const struct egress *g, const struct sshwire_request *r)
{
	if (*r->user) {
		AUTO_FREE char *server = name_server(g, r);

		return xasprintf("log in as %s at %s", r->user, server);
	}
	if (!strcmp(r->space, "git"))
		return xstrdup("sign a git commit or tag");
	return *r->space ? xasprintf("sign for '%s'", r->space) : xstrdup("sign unknown data");
}

static void ask_to_sign(struct caller *c, const struct sshwire_request *r)
{
	struct ssh_broker *b = c->s->egress->ssh;
	AUTO_FREE char *purpose = name_purpose(c->s->egress, r);
	/* Numbered, since requests with one subject would be merged and share an answer. */
	AUTO_FREE char *subject = xasprintf("signature %lu: %s", ++b->signatures, purpose);
	AUTO_FREE char *text =
		xasprintf("the sandbox wants to %s with your key %s", purpose, r->key.text);
	bool vague = !*r->space && !*r->host_key.text;

	ask_user(c->s,
		 &(struct ask){ .kind = "sign",
				.subject = subject,
				.text = text,
				.warning =
					vague ? "it could be used at any server that knows this key"
					      : NULL,
				.answered = on_answer,
				.arg = c });
}

static void serve(struct bufferevent *inside, void *arg)
{
	struct evbuffer *in = bufferevent_get_input(inside);
	struct caller *c = arg;

	if (c->size || evbuffer_get_length(bufferevent_get_output(inside)))
		return;
	ssize_t size = whole_message(in);
	if (size < 0)
		hang_up(c);
	if (size <= 0)
		return;
	c->size = (size_t)size;
	struct sshwire_request r =
		sshwire_read(evbuffer_pullup(in, size) + LENGTH_SIZE, c->size - LENGTH_SIZE);
	if (r.kind == SSHWIRE_SIGN)
		ask_to_sign(c, &r);
	else
		forward(c, r.kind == SSHWIRE_HARMLESS);
}

static void on_reply(struct bufferevent *agent, void *arg)
{
	struct evbuffer *in = bufferevent_get_input(agent);
	struct caller *c = arg;
	ssize_t size = c->forwarded ? whole_message(in) : -1;

	if (size < 0)
		hang_up(c);
	if (size <= 0)
		return;
	bufferevent_set_timeouts(agent, NULL, NULL);
	conclude(c, evbuffer_pullup(in, size), (size_t)size);
	evbuffer_drain(in, (size_t)size);
}

static void on_end(struct bufferevent *side UNUSED, short what UNUSED, void *arg)
{
	hang_up(arg);
}

static struct bufferevent *wrap(struct caller *c, int sock, bufferevent_data_cb readable,
				bufferevent_data_cb written)
{
	fd_nonblock(sock);
	struct bufferevent *side = bufferevent_socket_new(c->s->loop, sock, BEV_OPT_CLOSE_ON_FREE);

	bufferevent_setcb(side, readable, written, on_end, c);
	bufferevent_setwatermark(side, EV_READ, 0, LENGTH_SIZE + SSHWIRE_MAX);
	bufferevent_enable(side, EV_READ);
	return side;
}

static void on_accepted(void *arg, int sock)
{
	struct session *s = arg;
	struct ssh_broker *b = s->egress->ssh;
	int agent = b->count < CALLERS_MAX ? unix_connect(b->agent) : -1;

	if (agent < 0) {
		close(sock);
		return;
	}
	struct caller *c = xcalloc(1, sizeof *c);
	c->s = s;
	c->inside = wrap(c, sock, serve, serve);
	c->agent = wrap(c, agent, on_reply, NULL);
	LIST_INSERT_HEAD(&b->callers, c, link);
	b->count++;
}

/* ssh reads known_hosts2 as well as known_hosts, which thus stays the sandbox's own to write. */
static void share_known_hosts(struct session *s, struct ssh_broker *b)
{
	struct err e;
	AUTO_FREE char *home = paths_home(&e);
	AUTO_FREE char *named = xasprintf("%s/.ssh/known_hosts", home ? home : "");
	AUTO_FREE char *real = realpath(named, NULL);
	AUTO_FREE char *inside = xasprintf("%s/.ssh/known_hosts2", s->plan.home);

	if (!real || paths_within_any(real, &s->egress->writable) ||
	    paths_within_any(named, &s->egress->writable))
		return;
	launch_mount(&s->plan, MOUNT_RO, ROLE_HOME, real, inside);
	b->known_hosts = mem_take(&real);
}

int sshagent_prepare(struct session *s, struct err *e)
{
	const char *agent = getenv("SSH_AUTH_SOCK");

	if (!settings_bool(s->settings, "egress.ssh-agent"))
		return 0;
	if (!agent || !*agent)
		return err_set(e, 0,
			       "--ssh-agent: SSH_AUTH_SOCK is not set; start an agent with "
			       "`eval $(ssh-agent)`, and give it a key with `ssh-add`");
	AUTO_FD int trial = unix_connect(agent);
	if (trial < 0)
		return err_set(e, errno, "--ssh-agent: reach the agent at %s", agent);
	struct ssh_broker *b = s->egress->ssh = xcalloc(1, sizeof *b);
	b->agent = xstrdup(agent);
	b->socket = backend_contains(s->row) ? xstrdup(INSIDE)
					     : xasprintf("%s/ssh-agent", s->plan.scratch);
	strv_setenv(&s->plan.env, "SSH_AUTH_SOCK", b->socket);
	share_known_hosts(s, b);
	return 0;
}

int sshagent_start(struct session *s, struct err *e)
{
	struct ssh_broker *b = s->egress->ssh;

	return b ? sandbox_listen_path(s->box, b->socket, on_accepted, s, e) : 0;
}

void sshagent_close(struct session *s)
{
	struct ssh_broker *b = s->egress->ssh;

	if (!b)
		return;
	for (struct caller *c = LIST_FIRST(&b->callers), *next; c; c = next) {
		next = LIST_NEXT(c, link);
		hang_up(c);
	}
	free(b->agent);
	free(b->socket);
	free(b->known_hosts);
	free(mem_take(&s->egress->ssh));
}
