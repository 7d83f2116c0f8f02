#include "tui/remote/remote.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "tui/remote/hosts.h"
#include "tui/remote/wire.h"

struct remote {
	char *host;
	struct event_base *loop;
	struct client *dialer;
	unsigned holders;
	enum remote_state state;
	struct err why;
	bool was_up, gone, may_copy;
	void (*changed)(void *arg, struct remote *r);
	void *arg;
};

static void change(struct remote *r, enum remote_state state, const char *why)
{
	if (r->state == REMOTE_OVER)
		return;
	r->state = state;
	r->was_up |= state == REMOTE_UP;
	text_copy(r->why.text, sizeof r->why.text, why);
	if (r->changed)
		r->changed(r->arg, r);
}

static void on_state(void *r, UNUSED const char *name, json_t *data)
{
	((struct remote *)r)->gone = js_bool(data, "gone");
	change(r, (enum remote_state)js_int(data, "state", REMOTE_OVER), js_str(data, "text", ""));
}

static void on_lost(void *r)
{
	change(r, REMOTE_OVER, "the process that ran ssh was killed");
}

struct remote *remote_open(const char *host, const struct settings *settings, bool asks,
			   struct event_base *loop, struct err *e)
{
	AUTO_FREE char *key = xasprintf("remote.%s.program", host);
	const char *program = "bellglass";

	for (const struct setting *s = NULL; (s = settings_next(settings, key, s));)
		if (s->source == FROM_USER)
			program = s->value;
	int sock = hosts_check_name(host, e) < 0 ? -1 : dialer_start(host, program, asks, e);

	if (sock < 0)
		return NULL;
	struct remote *r = xcalloc(1, sizeof *r);

	*r = (struct remote){ .host = xstrdup(host),
			      .loop = loop,
			      .dialer = client_over(host, sock, loop, NULL),
			      .holders = 1,
			      .may_copy = settings_bool(settings, "terminal.clipboard") };
	client_listen(r->dialer, on_state, on_lost, r);
	return r;
}

struct remote *remote_hold(struct remote *r)
{
	r->holders++;
	return r;
}

void remote_release(struct remote *r)
{
	if (!r || --r->holders)
		return;
	client_close(r->dialer);
	free(r->host);
	free(r);
}

const char *remote_host(const struct remote *r)
{
	return r->host;
}

enum remote_state remote_state(const struct remote *r)
{
	return r->state;
}

const char *remote_why(const struct remote *r)
{
	return r->why.text;
}

bool remote_was_up(const struct remote *r)
{
	return r->was_up;
}

bool remote_is_gone(const struct remote *r)
{
	return r->gone;
}

bool remote_may_copy(const struct remote *r)
{
	return r->may_copy;
}

struct event_base *remote_loop(const struct remote *r)
{
	return r->loop;
}

void remote_watch(struct remote *r, void (*changed)(void *arg, struct remote *r), void *arg)
{
	r->changed = changed;
	r->arg = arg;
}

int remote_await(struct remote *r, struct err *e)
{
	remote_catch_up(r);
	while (r->state == REMOTE_CONNECTING && client_wait(r->dialer) == 0)
		continue;
	return r->was_up ? 0 : err_set(e, 0, "%s", r->why.text);
}

void remote_catch_up(struct remote *r)
{
	json_decref(client_call(r->dialer, "nothing", NULL, &(struct err){ 0 }));
}

int remote_stream(struct remote *r, const char *label, json_t *wanted)
{
	AUTO_JSON json_t *first = wanted;
	AUTO_FD int ours = -1, theirs = -1;
	AUTO_BUF struct buf line = { 0 };

	if (fd_pair(&ours, &theirs) < 0)
		return -1;
	client_send_fd(r->dialer, "open", json_pack("{ss}", "label", label), theirs, NULL, NULL);
	fd_drop(&theirs);
	js_set_text(first, "version", WIRE_VERSION);
	js_line(&line, first);
	for (ssize_t n = 0; n >= 0 && line.len; buf_consume(&line, (size_t)n))
		n = fd_send(ours, line.data, line.len, NULL, 0);
	return fd_take(&ours);
}

int remote_take(struct remote *r, const json_t *stream)
{
	struct jsonl_message reply;

	if (!json_is_integer(stream))
		return -1;
	client_call_fd(r->dialer, "take", json_pack("{sI}", "stream", json_integer_value(stream)),
		       -1, &reply, &(struct err){ 0 });
	int fd = fd_take(&reply.fds[0]);

	jsonl_message_free(&reply);
	return fd;
}

int remote_listen(struct remote *r, unsigned short *host_port, struct err *e)
{
	AUTO_JSON json_t *reply =
		client_call(r->dialer, "listen", json_pack("{si}", "host_port", *host_port), e);

	if (!reply)
		return r->state == REMOTE_OVER ? err_set(e, 0, "%s", r->why.text) : -1;
	*host_port = (unsigned short)js_int(reply, "host_port", 0);
	return 0;
}

void remote_forward(struct remote *r, unsigned short host_port, const char *name,
		    unsigned short port)
{
	client_send(r->dialer, "forward",
		    json_pack("{si ss* si}", "host_port", host_port, "name", name, "port", port),
		    NULL, NULL);
}
