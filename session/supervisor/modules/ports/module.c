/* The ways between the host's loopback and the sandbox's. */
#include "base/mem.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/ports/proposals.h"
#include "session/supervisor/modules/ports/table.h"

static const char *const keys[] = {
	[FORWARD_PUBLISH] = "ports.publish", [FORWARD_HOST_PORT] = "ports.host"
};

static void add_from_text(struct session *s, enum forward_kind kind, const char *text,
			  bool may_wait, forward_done *done, void *arg)
{
	unsigned short host_port, port;
	struct err e;

	if (port_pair_parse(text, &host_port, &port, &e) < 0)
		done(arg, NULL, &e);
	else
		table_add(s, kind, host_port, port, may_wait, done, arg);
}

static void note_failure(void *e, const struct forward *f, const struct err *why)
{
	*(struct err *)e = f ? (struct err){ 0 } : *why;
}

static void remember(struct session *s, json_t *state)
{
	json_t *all = json_array();
	const struct forward *f;

	TAILQ_FOREACH (f, &s->ports->forwards, all)
		if (f->kind != FORWARD_REMOTE)
			json_array_append_new(all, table_describe(f));
	json_object_set_new(state, "ports", all);
}

/* Those that were forwarded while it ran. */
static void recall(struct session *s)
{
	const json_t *f;
	size_t i;

	json_array_foreach (json_object_get(s->remembered, "ports"), i, f) {
		struct err e = { 0 };

		table_add(s, js_is(f, "kind", "publish") ? FORWARD_PUBLISH : FORWARD_HOST_PORT,
			  (unsigned short)js_int(f, "host_port", 0),
			  (unsigned short)js_int(f, "port", 0), true, note_failure, &e);
		if (*e.text)
			session_notice(s, "a port is no longer forwarded: %s", e.text);
	}
}

/* A port from a config file must not keep a second session, or another row, from starting. */
static int start(struct session *s, struct err *e)
{
	s->ports = xcalloc(1, sizeof *s->ports);
	TAILQ_INIT(&s->ports->forwards);
	for (enum forward_kind kind = 0; kind < COUNT(keys); kind++) {
		for (const struct setting *at = NULL;
		     (at = settings_next(s->settings, keys[kind], at));) {
			add_from_text(s, kind, at->value, true, note_failure, e);
			if (!*e->text)
				continue;
			if (at->source == FROM_OPTION)
				return err_wrap(e, "%s %s", at->origin, at->value);
			if (!table_obstacle(s))
				session_notice(s, "%s: %s", at->origin, e->text);
		}
	}
	recall(s);
	if (!table_obstacle(s) && settings_bool(s->settings, "ports.offer"))
		s->ports->proposals = proposals_new(s);
	return 0;
}

static void close_ports(struct session *s)
{
	if (!s->ports)
		return;
	proposals_free(s->ports->proposals);
	for (struct forward *f = TAILQ_FIRST(&s->ports->forwards), *next; f; f = next) {
		next = TAILQ_NEXT(f, all);
		forward_close(f);
	}
	free(s->ports->listening);
	free(mem_take(&s->ports));
}

static void finish(struct session *s, UNUSED json_t *summary)
{
	close_ports(s);
}

static void on_forwarded(void *call, const struct forward *f, const struct err *why)
{
	if (f)
		call_reply(call, table_describe(f));
	else
		call_fail(call, why);
}

static void op_forward(struct session *s, struct call *call, json_t *args)
{
	enum forward_kind kind = js_is(args, "op", "publish") ? FORWARD_PUBLISH : FORWARD_HOST_PORT;

	if (kind == FORWARD_PUBLISH && js_bool(args, "remote"))
		kind = FORWARD_REMOTE;
	add_from_text(s, kind, js_str(args, "ports", ""), false, on_forwarded, call);
}

static void op_connect(struct session *s, struct call *call, json_t *args)
{
	struct forward *f = table_find(s, FORWARD_REMOTE, (unsigned short)js_int(args, "port", 0));
	int sock = f ? call_take_fd(call, 0) : -1;

	if (sock < 0) {
		call_refuse(call,
			    "port-connect needs a socket, and a port published with `remote`");
		return;
	}
	forward_accepted(f, sock);
	call_reply(call, NULL);
}

static bool is_remote(const struct forward *f, int64_t host_port)
{
	return f->kind == FORWARD_REMOTE && f->host_port == host_port;
}

static void op_close(struct session *s, struct call *call, json_t *args)
{
	int64_t port = js_int(args, "port", 0);
	int64_t only = js_int(args, "remote", 0);
	bool found = false;

	for (struct forward *f = TAILQ_FIRST(&s->ports->forwards), *next; f; f = next) {
		next = TAILQ_NEXT(f, all);
		if (f->open && f->port == port && (!only || is_remote(f, only))) {
			table_remove(s, f);
			found = true;
		}
	}
	if (found)
		call_reply(call, NULL);
	else
		call_refuse(call,
			    "the sandbox's port %d is not forwarded; `bellglass ports` lists those "
			    "that are",
			    (int)port);
}

static json_t *list_ports(struct session *s)
{
	json_t *list = json_array();
	const struct forward *f;

	if (!s->ports || !s->box)
		return list;
	TAILQ_FOREACH (f, &s->ports->forwards, all)
		if (f->open)
			json_array_append_new(list, table_describe(f));
	for (size_t i = 0; i < s->ports->listening_count; i++)
		if (!table_publishes(s, s->ports->listening[i]))
			json_array_append_new(list, json_pack("{sssnsi}", "kind", "listening",
							      "host_port", "port",
							      s->ports->listening[i]));
	return list;
}

struct listing {
	struct session *s;
	struct call *call; /* NULL for the watchers. */
};

static void on_listed(void *arg, const uint16_t *ports, size_t count)
{
	AUTO_FREE struct listing *l = arg;

	table_set_listening(l->s, ports, count);
	if (l->call)
		call_reply(l->call, json_pack("{so}", "data", list_ports(l->s)));
}

static void get(struct session *s, struct call *call)
{
	struct listing *l = xmemdup(&(struct listing){ s, call }, sizeof *l);

	if (table_obstacle(s))
		on_listed(l, NULL, 0);
	else
		sandbox_ports(s->box, on_listed, l);
}

/* Watchers get what was last known, and then any change. */
static json_t *describe(struct session *s)
{
	if (s->ports && s->box)
		get(s, NULL);
	return list_ports(s);
}

static const struct op ops[] = {
	{ .name = "publish", .run = op_forward },
	{ .name = "host-port", .run = op_forward },
	{ .name = "port-connect", .run = op_connect },
	{ .name = "close-port", .run = op_close },
	{ 0 },
};

static const struct topic topics[] = { { .name = "ports", .describe = describe, .get = get },
				       { 0 } };

static int prepare(struct session *s, UNUSED struct err *e)
{
	s->hooks.dialled = proposals_dialled;
	s->hooks.bound = proposals_bound;
	return 0;
}

const struct module ports_module = {
	.ops = ops,
	.topics = topics,
	.prepare = prepare,
	.start = start,
	.finish = finish,
	.remember = remember,
	.close = close_ports,
};
