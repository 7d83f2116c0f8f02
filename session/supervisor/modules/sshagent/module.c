/*
 * --ssh-agent: a socket in the sandbox that leads to the user's ssh agent. It lists keys freely and
 * makes each signature a request. The ssh filter reads the sandbox's bytes, and refuses the rest.
 */
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <fcntl.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/ipc/helper.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/unix.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/approvals/egress_log.h"
#include "session/supervisor/modules/sshagent/known_hosts.h"
#include "session/supervisor/modules/sshagent/ssh_write.h"

enum {
	CALLERS_MAX = 64,
	SSH_PORT = 22,
	DEATHS_MAX = 20,
	AGENT_MS = 120000, /* It may be waiting for a touch or a PIN. */
	KNOWN_HOSTS_MAX = 4 << 20,
};

#define INSIDE "/run/bellglass/ssh-agent"

struct caller {
	LIST_ENTRY(caller) link;
	struct session *s;
	uint64_t id;
	struct bufferevent *agent;
	struct buf message; /* For the agent, from its request until its reply. */
	bool forwarded;

	/* Its latest binding. That counts once the agent, which checks its signature, accepts it.
	 */
	struct buf host_key, session_id;
	bool binding, bound;
};

struct sshagent {
	char *agent, *socket, *known_hosts;
	struct helper *filter;
	LIST_HEAD(, caller) callers;
	size_t count;
	uint64_t last_caller;
	unsigned long signatures;
};

static struct caller *find_caller(const struct session *s, uint64_t id)
{
	struct caller *c;

	LIST_FOREACH (c, &s->sshagent->callers, link)
		if (c->id == id)
			break;
	return c;
}

static void forget(struct caller *c)
{
	ask_withdraw(c->s, c);
	bufferevent_free(c->agent);
	buf_free(&c->message);
	buf_free(&c->host_key);
	buf_free(&c->session_id);
	c->s->sshagent->count--;
	LIST_REMOVE(c, link);
	free(c);
}

static void hang_up(UNUSED struct bufferevent *agent, UNUSED short what, void *arg)
{
	struct caller *c = arg;

	channel_send(helper_channel(c->s->sshagent->filter), MESSAGE(ssh_gone, c->id));
	forget(c);
}

static void conclude(struct caller *c, const void *reply, size_t size)
{
	buf_free(&c->message);
	c->forwarded = false;
	channel_send(helper_channel(c->s->sshagent->filter),
		     MESSAGE(ssh_reply, c->id, { reply, size }));
}

static void forward(struct caller *c)
{
	struct timeval limit = clock_timeval(AGENT_MS);

	c->forwarded = true;
	bufferevent_set_timeouts(c->agent, &limit, &limit);
	bufferevent_write(c->agent, c->message.data, c->message.len);
}

static void on_answer(void *c, const struct ask_answer *answer)
{
	if (answer->allowed)
		forward(c);
	else
		conclude(c, SSH_AGENT_FAILURE, sizeof SSH_AGENT_FAILURE - 1);
}

/* Every host that the sandbox has reached, as known_hosts would spell it. */
static void list_reached(const struct approvals *ap, struct strv *names)
{
	const struct item *item;

	TAILQ_FOREACH (item, &ap->items, link) {
		const struct target *t = &item->query.target;

		if (t->host && t->port == SSH_PORT)
			strv_add(names, t->host);
		else if (t->host && t->port)
			strv_addf(names, "[%s]:%d", t->host, t->port);
	}
}

static char *name_server(const struct session *s, struct bytes host_key)
{
	struct fingerprint key = known_hosts_fingerprint(host_key.data, host_key.size);
	AUTO_STRV struct strv reached = { 0 };
	AUTO_BUF struct buf known = { 0 };
	struct err e;

	if (!host_key.size)
		return xstrdup("an unnamed server");
	if (s->sshagent->known_hosts)
		file_read(AT_FDCWD, s->sshagent->known_hosts, KNOWN_HOSTS_MAX, &known, &e);
	list_reached(s->approvals, &reached);
	char *name = known_hosts_name(buf_text(&known), &key, &reached);
	return name ? name : xasprintf("the server with key %s", key.text);
}

/* A word that could be mistaken for more of the question is not shown at all. */
static bool has_plain_name(const struct ssh_request *r)
{
	for (const char *c = r->name; *c; c++)
		if (*c <= ' ' || *c > '~')
			return false;
	return *r->name && r->kind != SSH_SIGN_OTHER;
}

/* A binding for a forwarded agent names a server on the way, and not the one that is logged in to.
 */
static void note_binding(struct caller *c, const struct ssh_request *r)
{
	buf_free(&c->host_key);
	buf_free(&c->session_id);
	buf_add(&c->host_key, r->host_key.data, r->host_key.size);
	buf_add(&c->session_id, r->data.data, r->data.size);
	c->binding = !r->flags && r->data.size;
	c->bound = false;
}

static struct bytes host_key_of(const struct caller *c, const struct ssh_request *r)
{
	if (r->host_key.size || !c->bound || r->data.size != c->session_id.len ||
	    memcmp(r->data.data, c->session_id.data, r->data.size) != 0)
		return r->host_key;
	return (struct bytes){ c->host_key.data, c->host_key.len };
}

static char *name_purpose(const struct caller *c, const struct ssh_request *r)
{
	if (!has_plain_name(r))
		return xstrdup("sign unknown data");
	if (r->kind == SSH_SIGN_FILE)
		return strcmp(r->name, "git") ? xasprintf("sign for '%s'", r->name)
					      : xstrdup("sign a git commit or tag");
	AUTO_FREE char *server = name_server(c->s, host_key_of(c, r));

	return xasprintf("log in as %s at %s", r->name, server);
}

static void ask_to_sign(struct caller *c, const struct ssh_request *r)
{
	AUTO_FREE char *purpose = name_purpose(c, r);
	/* Numbered, since requests with one subject would be merged and share an answer. */
	AUTO_FREE char *subject =
		xasprintf("signature %lu: %s", ++c->s->sshagent->signatures, purpose);
	AUTO_FREE char *text = xasprintf("the sandbox wants to %s with your key %s", purpose,
					 known_hosts_fingerprint(r->key.data, r->key.size).text);
	bool vague = !has_plain_name(r) || (r->kind == SSH_SIGN_LOGIN && !host_key_of(c, r).size);
	const char *warning = vague ? "it could be used at any server that knows this key" : NULL;

	ask_user(c->s, &(struct ask){ .kind = "sign",
				      .subject = subject,
				      .text = text,
				      .warning = warning,
				      .answered = on_answer,
				      .arg = c });
}

/* A second request must not take the place of the one that the user is reading. */
static void on_request(void *s, struct message *m)
{
	const struct ssh_request *r = m->body;
	struct caller *c = find_caller(s, r->caller);

	if (!c)
		return;
	if (r->kind == SSH_BIND_SESSION)
		note_binding(c, r);
	if (c->message.len || !ssh_write(r, &c->message))
		hang_up(NULL, 0, c);
	else if (r->kind == SSH_LIST_KEYS || r->kind == SSH_BIND_SESSION)
		forward(c);
	else
		ask_to_sign(c, r);
}

static void on_gone(void *s, struct message *m)
{
	struct caller *c = find_caller(s, ((struct ssh_gone *)m->body)->caller);

	if (c)
		forget(c);
}

static void on_reply(struct bufferevent *agent, void *arg)
{
	struct evbuffer *in = bufferevent_get_input(agent);
	struct caller *c = arg;
	ssize_t size = c->forwarded ? ssh_message_size(in) : -1;

	if (size < 0)
		hang_up(agent, 0, c);
	if (size <= 0)
		return;
	bufferevent_set_timeouts(agent, NULL, NULL);
	const uint8_t *reply = evbuffer_pullup(in, size);

	if (c->binding)
		c->bound = size > SSH_LENGTH_SIZE && reply[SSH_LENGTH_SIZE] == SSH_AGENT_SUCCESS;
	c->binding = false;
	conclude(c, reply, (size_t)size);
	evbuffer_drain(in, (size_t)size);
}

static void on_accepted(void *arg, int sock)
{
	AUTO_FD int inside = sock;
	struct session *s = arg;
	struct sshagent *b = s->sshagent;
	int agent = b->count < CALLERS_MAX && helper_running(b->filter) ? unix_try_connect(b->agent)
									: -1;

	if (agent < 0)
		return;
	struct caller *c = xcalloc(1, sizeof *c);

	*c = (struct caller){ .s = s, .id = ++b->last_caller };
	c->agent = bufferevent_socket_new(s->loop, agent, BEV_OPT_CLOSE_ON_FREE);
	bufferevent_setcb(c->agent, on_reply, NULL, hang_up, c);
	bufferevent_enable(c->agent, EV_READ);
	LIST_INSERT_HEAD(&b->callers, c, link);
	b->count++;
	channel_send(helper_channel(b->filter), MESSAGE(ssh_caller, c->id, { inside }));
}

/* A filter has none of the last one's callers. */
static int forget_all(void *arg, UNUSED struct err *e)
{
	const struct session *s = arg;

	for (struct caller *c = LIST_FIRST(&s->sshagent->callers), *next; c; c = next) {
		next = LIST_NEXT(c, link);
		forget(c);
	}
	return 0;
}

static void on_failed(void *s, const struct err *why)
{
	forget_all(s, NULL);
	session_notice(s, "the sandbox has no ssh agent: %s", why->text);
}

/* ssh reads known_hosts2 as well as known_hosts, which thus stays the sandbox's own to write. */
static void share_known_hosts(struct session *s, struct sshagent *b)
{
	struct err e;
	AUTO_FREE char *home = paths_home(&e);
	AUTO_FREE char *named = xasprintf("%s/.ssh/known_hosts", home ? home : "");
	AUTO_FREE char *real = realpath(named, NULL);
	AUTO_FREE char *inside = xasprintf("%s/.ssh/known_hosts2", s->plan.home);

	if (!real || paths_within_any(real, &s->approvals->writable) ||
	    paths_within_any(named, &s->approvals->writable))
		return;
	launch_mount(&s->plan, MOUNT_RO, ROLE_HOME, real, inside);
	b->known_hosts = mem_take(&real);
}

static int prepare(struct session *s, struct err *e)
{
	static const struct handler handlers[] = {
		{ ssh_request_layout, on_request },
		{ ssh_gone_layout, on_gone },
		{ 0 },
	};
	static const struct helper_spec spec = {
		"bellglass-sshfilter", "the ssh filter",   handlers, DEATHS_MAX,
		.started = forget_all, .failed = on_failed
	};
	const char *agent = getenv("SSH_AUTH_SOCK");

	if (!settings_bool(s->settings, "egress.ssh-agent"))
		return 0;
	if (!agent || !*agent)
		return err_set(e, 0,
			       "--ssh-agent: SSH_AUTH_SOCK is not set; start an agent with "
			       "`eval $(ssh-agent)`, and give it a key with `ssh-add`");
	AUTO_FD int trial = unix_try_connect(agent);
	if (trial < 0)
		return err_set(e, errno, "--ssh-agent: reach the agent at %s", agent);
	struct sshagent *b = s->sshagent = xcalloc(1, sizeof *b);
	b->agent = xstrdup(agent);
	b->socket = backend_contains(s->row) ? xstrdup(INSIDE)
					     : xasprintf("%s/ssh-agent", s->plan.scratch);
	strv_setenv(&s->plan.env, "SSH_AUTH_SOCK", b->socket);
	share_known_hosts(s, b);
	return helper_start(&b->filter, s->loop, &spec, s, e);
}

static int start(struct session *s, struct err *e)
{
	struct sshagent *b = s->sshagent;

	return b ? sandbox_listen_path(s->box, b->socket, on_accepted, s, e) : 0;
}

static void close_module(struct session *s)
{
	struct sshagent *b = s->sshagent;

	if (!b)
		return;
	forget_all(s, NULL);
	helper_free(b->filter);
	free(b->agent);
	free(b->socket);
	free(b->known_hosts);
	free(mem_take(&s->sshagent));
}

const struct module sshagent_module = {
	.prepare = prepare,
	.start = start,
	.close = close_module,
};
