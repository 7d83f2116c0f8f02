#include "session/supervisor/modules/egress/net.h"

#include <string.h>

#include "base/mem.h"
#include "session/supervisor/modules/approvals/answers.h"
#include "session/supervisor/modules/broker/login.h"
#include "session/supervisor/modules/egress/egress.h"
#include "session/supervisor/modules/egress/gate.h"
#include "session/supervisor/modules/egress/hints.h"
#include "session/supervisor/modules/egress/verdicts.h"

void net_open(struct egress *g)
{
	g->net = xcalloc(1, sizeof *g->net);
}

void net_close(struct egress *g)
{
	net_reset(g);
	free(mem_take(&g->net));
}

static size_t bucket_of(int64_t id)
{
	return (size_t)id % CONNECTION_BUCKETS;
}

static struct flow *find_connection(const struct egress *g, int64_t id)
{
	struct flow *c;

	LIST_FOREACH (c, &g->net->connections[bucket_of(id)], link)
		if (c->id == id)
			break;
	return c;
}

static struct flow *connection_of(const struct egress *g, const json_t *body)
{
	return find_connection(g, js_int(body, "connection", 0));
}

static void forget_connection(struct egress *g, struct flow *c)
{
	for (struct question *q = LIST_FIRST(&g->net->questions), *next; q; q = next) {
		next = LIST_NEXT(q, link);
		if (q->connection == c)
			verdicts_drop(q);
	}
	if (c->refreshing)
		login_end_refresh(c->login, c->refreshing);
	c->item->users--;
	LIST_REMOVE(c, link);
	free(c);
}

void net_reset(struct egress *g)
{
	for (size_t i = 0; i < CONNECTION_BUCKETS; i++) {
		for (struct flow *c = LIST_FIRST(&g->net->connections[i]), *next; c; c = next) {
			next = LIST_NEXT(c, link);
			forget_connection(g, c);
		}
	}
}

static bool still_allowed(const struct egress *g, const struct flow *c)
{
	struct decision d = grants_decide(g->grants, &c->query);

	for (size_t i = 0; i < COUNT(c->relies_on); i++)
		if (*c->relies_on[i].text && !grants_find(g->grants, c->relies_on[i].text))
			return false;
	if (d.verdict == VERDICT_DENY || (d.inspect && !c->inspected))
		return false;
	return d.verdict == VERDICT_ALLOW || c->excused;
}

void net_review(struct egress *g)
{
	struct flow *c;

	for (size_t i = 0; i < CONNECTION_BUCKETS; i++) {
		LIST_FOREACH (c, &g->net->connections[i], link) {
			if (!c->admitted || still_allowed(g, c))
				continue;
			c->admitted = false;
			gate_send(g->gate, "close",
				  json_pack("{sI}", "connection", (json_int_t)c->id));
		}
	}
}

void net_resume(struct egress *g, const char *secret, const char *failure)
{
	for (struct question *q = LIST_FIRST(&g->net->questions), *next; q; q = next) {
		next = LIST_NEXT(q, link);
		if (!q->fetching || strcmp(q->attempt.query.subject, secret) != 0)
			continue;
		if (failure)
			verdicts_refuse(q, failure);
		else
			verdicts_pursue(q);
	}
}

static void identify(const struct egress *g, int protocol, const json_t *body,
		     struct sandbox_program *by)
{
	struct sockaddr_storage from, to;
	const struct sockaddr *aim = gate_to(body, &to) ? (struct sockaddr *)&to : NULL;

	if (!g->s->box || !gate_from(body, &from) ||
	    !sandbox_who(g->s->box, protocol, (struct sockaddr *)&from, aim, by))
		*by = (struct sandbox_program){ 0 };
}

/* The gate is not trusted, and a host ends up in rules: "*" must not pass for one. */
static bool read_target(const json_t *body, const char *key, struct endpoint *at, struct target *t)
{
	const char *host = js_str(body, key, "");
	int64_t port = js_int(body, "port", 0);

	if (port < 0 || port > 65535 || !address_host(host, strlen(host), at->host))
		return false;
	*t = (struct target){ .host = at->host, .port = (int)port };
	t->is_private =
		json_is_string(json_object_get(body, "private")) || rule_host_is_private(at->host);
	return true;
}

static void reject(struct egress *g, const json_t *body)
{
	gate_answer(g->gate, js_int(body, "id", 0),
		    json_pack("{sbss}", "allow", false, "reason",
			      "the destination is not valid, or no longer allowed"));
}

static struct question *pose(struct egress *g, struct flow *c, json_t *body)
{
	struct question *q = xcalloc(1, sizeof *q);

	*q = (struct question){ .g = g,
				.id = js_int(body, "id", 0),
				.body = json_incref(body),
				.connection = c,
				.attempt = { c->query, &c->by, c->action } };
	LIST_INSERT_HEAD(&g->net->questions, q, link);
	return q;
}

static void on_connect(struct egress *g, json_t *body)
{
	struct sandbox_program by;
	struct attempt a = { .query.kind = "net", .by = &by };
	int64_t id = js_int(body, "id", 0);
	struct endpoint at;

	if (!read_target(body, "host", &at, &a.query.target) || !a.query.target.port ||
	    find_connection(g, id)) {
		reject(g, body);
		return;
	}
	answers_refresh(g);
	logins_refresh(g);
	identify(g, IPPROTO_TCP, body, &by);
	a.action = hints_action(NULL, NULL, by.command);
	egress_log_forget(
		g, egress_log_lookup(g, &(struct query){ "dns", NULL, { .host = at.host } }));
	struct flow *c = xcalloc(1, sizeof *c);
	*c = (struct flow){
		.id = id, .item = egress_log_item(g, &a), .by = by, .action = a.action
	};
	c->query = c->item->query;
	c->item->users++;
	LIST_INSERT_HEAD(&g->net->connections[bucket_of(id)], c, link);
	if (js_bool(body, "proxied") && !c->item->warning)
		egress_log_set(&c->item->warning,
			       "through the upstream proxy, which checks the address");
	verdicts_pursue(pose(g, c, body));
}

static void on_address(struct egress *g, json_t *body)
{
	struct flow *c = connection_of(g, body);
	union address address;

	if (c && c->admitted && address_parse(js_str(body, "address", ""), 0, &address))
		verdicts_address(g, c, body);
	else
		reject(g, body);
}

static void flag_stray(struct egress *g, const struct attempt *request, const struct offer *o)
{
	struct attempt a = *request;
	AUTO_FREE char *why =
		offer_covers(o, &(struct target){ .host = a.query.target.host,
						  .port = a.query.target.port })
			? xasprintf("it is swapped only over TLS, as the whole credential in %s",
				    offer_header(o))
			: xstrdup("that is not one of its hosts");

	a.query.kind = "stray";
	a.query.subject = o->name;
	struct item *item = egress_log_item(g, &a);
	item->count++;
	egress_log_set(&item->warning, "its placeholder was sent, and not swapped");
	egress_log_announce(g, item, "the placeholder of %s went to %s unswapped: %s", o->name,
			    item->subject, why);
	egress_log_record(g, item, &a, OUTCOME_DENIED, why);
}

static void on_request(struct egress *g, json_t *body)
{
	struct flow *c = connection_of(g, body);
	AUTO_STRV struct strv stray = { 0 };

	answers_refresh(g);
	logins_refresh(g);
	if (!c || !c->admitted) {
		reject(g, body);
		return;
	}
	struct question *q = pose(g, c, body);
	struct target *t = &q->attempt.query.target;
	q->is_request = true;
	t->method = js_str(body, "method", "");
	t->path = js_str(body, "path", "");
	t->ambiguous = js_bool(body, "ambiguous");
	q->attempt.action = hints_action(t->path, js_str(body, "query", NULL), NULL);
	egress_log_show(g, c->item, &q->attempt);
	js_to_strv(json_object_get(body, "stray"), &stray);
	for (const struct offer *o = g->offers->first; o; o = o->next)
		if (strv_has(&stray, o->name))
			flag_stray(g, &q->attempt, o);
	verdicts_pursue(q);
}

static void on_response(struct egress *g, json_t *body)
{
	struct flow *c = connection_of(g, body);

	if (c && c->login)
		login_capture(c->login, body);
	else
		reject(g, body);
}

static void on_lookup(struct egress *g, json_t *body)
{
	struct sandbox_program by;
	struct attempt a = { .query.kind = "dns", .by = &by };
	struct endpoint at;

	identify(g, js_is(body, "protocol", "tcp") ? IPPROTO_TCP : IPPROTO_UDP, body, &by);
	if (!read_target(body, "name", &at, &a.query.target))
		return;
	json_t *fields = egress_log_fields(g, &a);
	json_object_set(fields, "record", json_object_get(body, "record"));
	egress_log_journal(g, "dns", fields);
	if (!egress_log_knows_host(g, at.host))
		egress_log_item(g, &a)->count++;
}

static void on_udp(struct egress *g, json_t *body)
{
	struct sandbox_program by;
	struct attempt a = { .query.kind = "udp", .by = &by };
	struct endpoint at;

	if (!read_target(body, "host", &at, &a.query.target))
		return;
	identify(g, IPPROTO_UDP, body, &by);
	struct item *item = egress_log_item(g, &a);
	item->count++;
	/* Clients try QUIC, and fall back to TCP. */
	item->quiet = a.query.target.port == 443;
	if (g->s->headless && !item->quiet)
		egress_log_announce(g, item, "denied UDP to %s: only TCP leaves the sandbox",
				    item->subject);
	egress_log_record(g, item, &a, OUTCOME_DENIED, "only TCP leaves the sandbox");
}

static void on_seen(struct egress *g, json_t *body)
{
	struct flow *c = connection_of(g, body);
	const char *path = js_str(body, "path", NULL);

	if (!c || c->item->state != ITEM_PENDING)
		return;
	c->item->offered = js_int(body, "sent", 0);
	egress_log_changed(g);
	if (c->item->method || !path)
		return;
	egress_log_set(&c->item->method, js_str(body, "method", NULL));
	egress_log_set(&c->item->path, path);
	c->item->action = hints_action(path, js_str(body, "query", NULL), NULL);
}

static void on_missed(struct egress *g, json_t *body)
{
	int64_t id = js_int(body, "id", 0);
	struct question *q;

	LIST_FOREACH (q, &g->net->questions, link)
		if (q->id == id)
			break;
	if (q)
		verdicts_drop(q);
}

static void on_refused(struct egress *g, json_t *body)
{
	struct flow *c = connection_of(g, body);
	struct attempt a = { .query.kind = "refused", .by = c ? &c->by : NULL };
	AUTO_FREE char *reason = xstrndup(js_str(body, "reason", "the gate refused it"), 512);
	struct endpoint at;

	if (!read_target(body, "host", &at, &a.query.target))
		a.query.target.host = "unknown";
	if (c && c->refreshing)
		login_end_refresh(c->login, c->refreshing);
	/* Nothing was denied: the host is down, as it would be without bellglass. */
	if (c && js_is(body, "why", "unreachable")) {
		json_t *fields = egress_log_fields(g, &a);

		js_set_text(fields, "reason", reason);
		egress_log_journal(g, "unreachable", fields);
		egress_log_set(&c->item->warning, reason);
		egress_log_announce(g, c->item, "could not reach %s: %s", c->item->subject, reason);
		return;
	}
	struct item *item = egress_log_item(g, &a);
	item->count++;
	egress_log_announce(g, item, "denied %s: %s", item->subject, reason);
	egress_log_record(g, item, &a, OUTCOME_DENIED, reason);
}

static void count_bytes(int64_t *total, int64_t *so_far, int64_t now)
{
	if (now > *so_far && !__builtin_add_overflow(*total, now - *so_far, total))
		*so_far = now;
}

static void on_traffic(struct egress *g, json_t *body)
{
	struct flow *c = connection_of(g, body);

	if (!c)
		return;
	count_bytes(&c->item->sent, &c->sent, js_int(body, "sent", 0));
	count_bytes(&c->item->received, &c->received, js_int(body, "received", 0));
	egress_log_changed(g);
}

static void on_closed(struct egress *g, json_t *body)
{
	struct flow *c = connection_of(g, body);

	on_traffic(g, body);
	if (c)
		forget_connection(g, c);
}

void net_message(struct egress *g, const char *type, json_t *body)
{
	static const struct {
		const char *type;
		void (*handle)(struct egress *g, json_t *body);
	} handlers[] = {
		{ "request", on_request }, { "connect", on_connect },   { "closed", on_closed },
		{ "traffic", on_traffic }, { "lookup", on_lookup },     { "address", on_address },
		{ "seen", on_seen },       { "missed", on_missed },     { "refused", on_refused },
		{ "udp", on_udp },         { "response", on_response },
	};

	for (size_t i = 0; i < COUNT(handlers); i++)
		if (!strcmp(handlers[i].type, type))
			handlers[i].handle(g, body);
}

void egress_bypassed(void *session, int protocol, const struct sockaddr *to,
		     const struct sandbox_program *by)
{
	struct session *s = session;
	union address address = { 0 };

	if (!s->egress || (to->sa_family != AF_INET && to->sa_family != AF_INET6))
		return;
	memcpy(&address, to, to->sa_family == AF_INET ? sizeof address.v4 : sizeof address.v6);
	address_unmap(&address);
	struct address_text host = address_show(&address);
	struct attempt a = {
		{ "bypass", NULL, { .host = host.text, .port = address_port(&address) } }, by, NULL
	};
	struct item *item = egress_log_item(s->egress, &a);
	item->count++;
	item->state = ITEM_BYPASSED;
	egress_log_set(&item->reason, protocol == IPPROTO_UDP ? "UDP went around the gate"
							      : "it went around the gate");
	if (s->headless && !address_is_loopback(&address))
		egress_log_announce(s->egress, item,
				    "%s reached for %s around the gate, which this row cannot stop",
				    *item->by.name ? item->by.name : "a program", item->subject);
	egress_log_record(s->egress, item, &a, OUTCOME_MISSED, item->reason);
}
