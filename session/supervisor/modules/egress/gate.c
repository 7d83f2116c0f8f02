#include "session/supervisor/modules/egress/gate.h"

#include <string.h>
#include <sys/mman.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/jsonl.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/gate/server.h"

enum { STOP_MS = 2000, REAP_MS = 200 };

struct gate {
	struct event_base *loop;
	struct gate_handlers on;
	void *arg;
	struct routes options;
	struct session_keys *identity;
	struct legacy *legacy;
	const struct listener *listeners;
	size_t listener_count;
	bool trusted, stopping;

	pid_t pid;
	struct jsonl *channel;
	char why[256]; /* What the process gave as its reason to end. */
};

struct gate *gate_new(struct event_base *loop, const struct settings *settings,
		      const struct gate_handlers *on, void *arg, struct err *e)
{
	struct gate *g = xcalloc(1, sizeof *g);

	*g = (struct gate){ .loop = loop, .on = *on, .arg = arg };
	void *shared = mmap(NULL, sizeof *g->legacy, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (shared == MAP_FAILED)
		err_set(e, errno, "map the gate's table of names");
	else
		g->legacy = shared;
	if (!g->legacy || routes_load(&g->options, settings, e) < 0 ||
	    !(g->identity = session_keys_new(e))) {
		gate_free(g);
		return NULL;
	}
	/* The supervisor's other children have no use for it. gate_start lifts this. */
	madvise(g->legacy, sizeof *g->legacy, MADV_DONTFORK);
	return g;
}

static void end_process(struct gate *g)
{
	jsonl_free(g->channel);
	g->channel = NULL;
	child_kill(g->pid);
	g->pid = 0;
}

static void on_message(void *arg, struct jsonl_message *m)
{
	struct gate *g = arg;

	if (js_is(m->body, "type", "fatal"))
		text_copy(g->why, sizeof g->why, js_str(m->body, "why", ""));
	else
		g->on.message(g->arg, js_str(m->body, "type", ""), m->body);
}

static void on_closed(void *arg)
{
	struct gate *g = arg;
	int status = child_wait(g->pid, REAP_MS);

	if (status >= 0)
		g->pid = 0;
	end_process(g);
	if (g->stopping)
		return;
	AUTO_FREE char *why = g->why[0]      ? xstrdup(g->why)
			      : status > 128 ? xstrdup(strsignal(status - 128))
					     : xstrdup("it stopped answering");
	g->on.died(g->arg, why);
}

static void send_listeners(struct gate *g)
{
	for (size_t i = 0; g->channel && i < g->listener_count; i++)
		jsonl_send_fds(g->channel,
			       json_pack("{sssi}", "type", "listen", "kind", g->listeners[i].kind),
			       &g->listeners[i].fd, 1);
}

int gate_start(struct gate *g, struct err *e)
{
	static const struct jsonl_handlers handlers = { .message = on_message,
							.closed = on_closed };
	const struct server_plan plan = { &g->options, g->identity, g->legacy, g->trusted };
	int pair[2];

	end_process(g);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return err_set(e, errno, "make the gate's channel");
	AUTO_FD int ours = pair[0], theirs = pair[1];
	madvise(g->legacy, sizeof *g->legacy, MADV_DOFORK);
	pid_t pid = child_fork("bellglass-gate", &theirs, 1, e);
	if (pid == 0)
		server_run(&plan, theirs);
	madvise(g->legacy, sizeof *g->legacy, MADV_DONTFORK);
	if (pid < 0)
		return -1;
	g->pid = pid;
	g->why[0] = '\0';
	g->stopping = false;
	g->channel = jsonl_new(g->loop, fd_take(&ours), &handlers, g);
	send_listeners(g);
	return 0;
}

void gate_listen(struct gate *g, const struct listener *listeners, size_t count)
{
	g->listeners = listeners;
	g->listener_count = count;
	send_listeners(g);
}

void gate_send(struct gate *g, const char *type, json_t *body)
{
	if (!g->channel) {
		json_decref(body);
		return;
	}
	body = body ? body : json_object();
	g->trusted |= strcmp(type, "ca") == 0;
	js_set_text(body, "type", type);
	jsonl_send(g->channel, body);
}

void gate_answer(struct gate *g, int64_t id, json_t *body)
{
	body = body ? body : json_object();
	js_set_int(body, "id", id);
	gate_send(g, "answer", body);
}

int gate_pump(struct gate *g, int timeout_ms)
{
	return g->channel ? jsonl_pump(g->channel, timeout_ms) : -1;
}

void gate_stop(struct gate *g)
{
	int64_t deadline = clock_ms() + STOP_MS;

	g->stopping = true;
	gate_send(g, "stop", NULL);
	while (g->channel && clock_left(deadline) > 0)
		gate_pump(g, clock_left(deadline));
	end_process(g);
}

void gate_free(struct gate *g)
{
	if (!g)
		return;
	end_process(g);
	if (g->legacy)
		munmap(g->legacy, sizeof *g->legacy);
	routes_free(&g->options);
	sodium_free(g->identity);
	free(g);
}

json_t *gate_seal(const struct gate *g, const void *value, size_t size)
{
	return session_keys_seal(g->identity, value, size);
}

char *gate_unseal(const struct gate *g, const json_t *sealed, size_t *size)
{
	return session_keys_unseal(g->identity, sealed, size);
}

static bool read_address(const json_t *object, struct sockaddr_storage *out)
{
	union address a;

	if (!address_parse(js_str(object, "address", ""), (uint16_t)js_int(object, "port", 0), &a))
		return false;
	memset(out, 0, sizeof *out);
	memcpy(out, &a, sizeof a);
	return true;
}

bool gate_from(const json_t *body, struct sockaddr_storage *out)
{
	return read_address(json_object_get(body, "from"), out);
}

bool gate_to(const json_t *body, struct sockaddr_storage *out)
{
	return read_address(json_object_get(body, "to"), out);
}

const char *gate_extra_roots(const struct gate *g)
{
	return buf_text(&g->options.roots);
}
