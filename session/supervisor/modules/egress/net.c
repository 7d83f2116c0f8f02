#include "session/supervisor/modules/egress/net.h"

#include <search.h>
#include <string.h>

#include "base/mem.h"
#include "secrets/seal.h"
#include "session/config/conversation.h"
#include "session/records/registry.h"
#include "session/supervisor/modules/approvals/answers.h"
#include "session/supervisor/modules/approvals/hints.h"
#include "session/supervisor/modules/egress/gate.h"
#include "session/supervisor/modules/egress/identify.h"
#include "session/supervisor/modules/egress/verdicts.h"
#include "session/supervisor/modules/status/status.h"

static int compare_ids(const void *a, const void *b)
{
	return memcmp(&((const struct flow *)a)->id, &((const struct flow *)b)->id,
		      sizeof(int64_t));
}

static struct flow *find_flow(const struct egress *g, int64_t id)
{
	struct flow **found = tfind(&(struct flow){ .id = id }, &g->flows_by_id, compare_ids);

	return found ? *found : NULL;
}

static void forget_flow(struct egress *g, struct flow *c)
{
	for (struct question *q = LIST_FIRST(&g->questions), *next; q; q = next) {
		next = LIST_NEXT(q, link);
		if (q->connection == c)
			verdicts_drop(q);
	}
	if (c->refreshing)
		login_end_refresh(c->login, c->refreshing);
	c->item->users--;
	tdelete(c, &g->flows_by_id, compare_ids);
	LIST_REMOVE(c, link);
	free(c);
}

void net_reset(struct egress *g)
{
	identify_give_up(g, 0);
	for (struct flow *c = LIST_FIRST(&g->flows), *next; c; c = next) {
		next = LIST_NEXT(c, link);
		forget_flow(g, c);
	}
}

static bool still_allowed(const struct egress *g, const struct flow *c)
{
	struct decision d = grants_decide(g->approvals->grants, &c->query);

	for (size_t i = 0; i < COUNT(c->relies_on); i++)
		if (*c->relies_on[i].text &&
		    !grants_find(g->approvals->grants, c->relies_on[i].text))
			return false;
	if (d.verdict == VERDICT_DENY || (d.inspect && !c->inspected))
		return false;
	return d.verdict == VERDICT_ALLOW || c->excused;
}

void net_review(struct session *s)
{
	struct egress *g = s->egress;
	struct flow *c;

	LIST_FOREACH (c, &g->flows, link) {
		if (!c->admitted || still_allowed(g, c))
			continue;
		c->admitted = false;
		gate_send(g, MESSAGE(gate_close, c->id));
	}
}

void net_resume(struct session *s, const char *secret, const char *failure)
{
	struct egress *g = s->egress;

	for (struct question *q = LIST_FIRST(&g->questions), *next; q; q = next) {
		next = LIST_NEXT(q, link);
		if (!q->fetching || strcmp(q->attempt.query.subject, secret) != 0)
			continue;
		if (failure)
			verdicts_refuse(q, failure);
		else
			verdicts_pursue(q);
	}
}

/* The gate is not trusted, and a host ends up in rules: "*" must not pass for one. */
static bool read_target(const struct endpoint *given, struct endpoint *at, struct target *t)
{
	if (given->port < 0 || given->port > 65535 ||
	    !address_host(given->host, strlen(given->host), at->host))
		return false;
	*t = (struct target){ at->host, given->port, .is_private = rule_host_is_private(at->host) };
	return true;
}

static void reject(struct egress *g, uint32_t call)
{
	gate_answer(g, call,
		    (struct gate_answer){
			    .reason = "the destination is not valid, or no longer allowed" });
}

static struct question *pose(struct egress *g, struct flow *c, int64_t id, uint32_t call)
{
	struct question *q = xcalloc(1, sizeof *q);

	*q = (struct question){ .g = g,
				.id = id,
				.call = call,
				.connection = c,
				.attempt = { c->query, &c->by, c->action } };
	LIST_INSERT_HEAD(&g->questions, q, link);
	return q;
}

static void take_connect(struct egress *g, struct message *m, const struct sandbox_program *by)
{
	const struct gate_connect *body = m->body;
	struct attempt a = { .query.kind = "net", .by = by };
	int64_t id = body->id;
	struct endpoint at;

	if (!read_target(&body->wanted, &at, &a.query.target) || !a.query.target.port ||
	    find_flow(g, id)) {
		reject(g, m->call);
		return;
	}
	answers_refresh(g->approvals);
	logins_refresh(g->broker);
	a.action = hints_action(NULL, NULL, by->command);
	egress_log_forget(g->approvals,
			  egress_log_lookup(g->approvals,
					    &(struct query){ "dns", NULL, { .host = at.host } }));
	struct flow *c = xcalloc(1, sizeof *c);
	*c = (struct flow){
		.id = id, .item = egress_log_item(g->approvals, &a), .by = *by, .action = a.action
	};
	c->query = c->item->query;
	c->item->users++;
	LIST_INSERT_HEAD(&g->flows, c, link);
	tsearch(c, &g->flows_by_id, compare_ids);
	if (body->proxied && !c->item->warning)
		egress_log_set(&c->item->warning,
			       "through the upstream proxy, which checks the address");
	verdicts_pursue(pose(g, c, id, m->call));
}

static void on_connect(void *g, struct message *m)
{
	const struct gate_connect *body = m->body;

	identify(g, m, body->id, IPPROTO_TCP, &body->origin, take_connect);
}

static void on_address(void *arg, struct message *m)
{
	const struct gate_address *body = m->body;
	struct egress *g = arg;
	struct flow *c = find_flow(g, body->connection);
	union address address;

	if (c && c->admitted && address_parse(body->address.host, 0, &address))
		verdicts_address(g, c, m->call, &address);
	else
		reject(g, m->call);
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
	struct item *item = egress_log_item(g->approvals, &a);
	item->count++;
	egress_log_set(&item->warning, "its placeholder was sent, and not swapped");
	egress_log_announce(g->approvals, item, "the placeholder of %s went to %s unswapped: %s",
			    o->name, item->subject, why);
	egress_log_record(g->approvals, item, &a, OUTCOME_DENIED, why);
}

static void on_request(void *arg, struct message *m)
{
	const struct gate_request *body = m->body;
	struct egress *g = arg;
	struct flow *c = find_flow(g, body->connection);

	answers_refresh(g->approvals);
	logins_refresh(g->broker);
	if (!c || !c->admitted) {
		reject(g, m->call);
		return;
	}
	if (conversation_note(g->s->record, body->conversation))
		registry_save(g->s->dir, g->s->record, &(struct err){ 0 });
	struct question *q = pose(g, c, body->id, m->call);
	struct target *t = &q->attempt.query.target;
	q->request = mem_take(&m->body);
	t->method = body->line.method;
	t->path = body->line.path;
	t->ambiguous = body->line.ambiguous;
	q->attempt.action = hints_action(t->path, body->line.query, NULL);
	egress_log_show(g->approvals, c->item, &q->attempt);
	for (const struct offer *o = g->broker->offers; o; o = o->next)
		if (strv_has(&body->stray, o->name))
			flag_stray(g, &q->attempt, o);
	verdicts_pursue(q);
}

static void on_tokens(void *arg, struct message *m)
{
	const struct gate_tokens *body = m->body;
	struct egress *g = arg;
	struct flow *c = find_flow(g, body->connection);
	AUTO_SECRET struct secret *access = seal_open(g->seal_pair, body->sealed_access);
	AUTO_SECRET struct secret *refresh = seal_open(g->seal_pair, body->sealed_refresh);
	struct login_tokens tokens = { access, refresh, body->access_placeholder,
				       body->refresh_placeholder, body->account };
	bool kept = c && c->login && (!access || login_capture(c->login, body->request, &tokens));

	if (c && c->login)
		login_end_refresh(c->login, body->request);
	gate_answer(
		g, m->call,
		(struct gate_answer){ kept, .reason = "the login's tokens cannot be brokered" });
}

static void take_lookup(struct egress *g, struct message *m, const struct sandbox_program *by)
{
	const struct gate_lookup *body = m->body;
	struct attempt a = { .query.kind = "dns", .by = by };
	struct endpoint at;

	if (!read_target(&body->name, &at, &a.query.target))
		return;
	json_t *fields = egress_log_fields(g->approvals, &a);
	js_set_text(fields, "record", body->record);
	egress_log_journal(g->approvals, "dns", fields);
	if (!egress_log_knows_host(g->approvals, at.host))
		egress_log_item(g->approvals, &a)->count++;
}

static void on_lookup(void *g, struct message *m)
{
	const struct gate_lookup *body = m->body;

	identify(g, m, 0, body->tcp ? IPPROTO_TCP : IPPROTO_UDP, &body->origin, take_lookup);
}

static void on_records(void *arg, struct message *m)
{
	const struct gate_records *body = m->body;
	struct egress *g = arg;
	struct endpoint at;
	struct target t;

	answers_refresh(g->approvals);
	bool allow = read_target(&body->owner, &at, &t) && verdicts_allows_name(g, t.host);

	gate_answer(g, m->call, (struct gate_answer){ .allow = allow });
}

static void take_udp(struct egress *g, struct message *m, const struct sandbox_program *by)
{
	const struct gate_udp *body = m->body;
	struct attempt a = { .query.kind = "udp", .by = by };
	struct endpoint at;

	if (!read_target(&body->wanted, &at, &a.query.target))
		return;
	struct item *item = egress_log_item(g->approvals, &a);
	item->count++;
	/* Clients try QUIC, and fall back to TCP. */
	item->quiet = a.query.target.port == 443;
	if (g->s->headless && !item->quiet)
		egress_log_announce(g->approvals, item,
				    "denied UDP to %s: only TCP leaves the sandbox", item->subject);
	egress_log_record(g->approvals, item, &a, OUTCOME_DENIED, "only TCP leaves the sandbox");
}

static void on_udp(void *g, struct message *m)
{
	const struct gate_udp *body = m->body;

	identify(g, m, 0, IPPROTO_UDP, &body->origin, take_udp);
}

static void on_seen(void *arg, struct message *m)
{
	const struct gate_seen *body = m->body;
	struct egress *g = arg;
	struct flow *c = find_flow(g, body->connection);
	const char *path = body->line.path;

	if (!c || c->item->state != ITEM_PENDING)
		return;
	c->item->offered = body->sent;
	egress_log_changed(g->approvals);
	if (c->item->method || !*path)
		return;
	egress_log_set(&c->item->method, body->line.method);
	egress_log_set(&c->item->path, path);
	c->item->action = hints_action(path, body->line.query, NULL);
}

static void on_missed(void *arg, struct message *m)
{
	const struct gate_missed *body = m->body;
	struct egress *g = arg;
	int64_t id = body->id;
	struct question *q;

	if (id)
		identify_give_up(g, id);
	LIST_FOREACH (q, &g->questions, link)
		if (q->id == id)
			break;
	if (q)
		verdicts_drop(q);
}

static void on_refused(void *arg, struct message *m)
{
	const struct gate_refused *body = m->body;
	struct egress *g = arg;
	struct flow *c = find_flow(g, body->connection);
	struct attempt a = { .query.kind = "refused", .by = c ? &c->by : NULL };
	const char *reason = body->reason;
	struct endpoint at;

	if (!read_target(&body->wanted, &at, &a.query.target))
		a.query.target.host = "unknown";
	if (c && c->refreshing)
		login_end_refresh(c->login, c->refreshing);
	/* Nothing was denied: the host is down, as it would be without bellglass. */
	if (c && body->unreachable) {
		json_t *fields = egress_log_fields(g->approvals, &a);

		js_set_text(fields, "reason", reason);
		egress_log_journal(g->approvals, "unreachable", fields);
		egress_log_set(&c->item->warning, reason);
		egress_log_announce(g->approvals, c->item, "could not reach %s: %s",
				    c->item->subject, reason);
		return;
	}
	struct item *item = egress_log_item(g->approvals, &a);
	item->count++;
	egress_log_announce(g->approvals, item, "denied %s: %s", item->subject, reason);
	egress_log_record(g->approvals, item, &a, OUTCOME_DENIED, reason);
}

static void count_bytes(int64_t *total, int64_t *so_far, int64_t now)
{
	if (now > *so_far && !__builtin_add_overflow(*total, now - *so_far, total))
		*so_far = now;
}

static void on_traffic(void *arg, struct message *m)
{
	const struct gate_traffic *body = m->body;
	struct egress *g = arg;
	struct flow *c = find_flow(g, body->connection);

	if (!c)
		return;
	count_bytes(&c->item->sent, &c->sent, body->sent);
	count_bytes(&c->item->received, &c->received, body->received);
	egress_log_changed(g->approvals);
	if (body->closed)
		forget_flow(g, c);
}

static void on_model(void *arg, struct message *m)
{
	const struct gate_model *body = m->body;
	struct session *s = ((struct egress *)arg)->s;

	if (body->awaited)
		status_busy(s, body->awaited > 0 ? 1 : -1);
	if (body->awaited < 0 && conversation_note_answer(s->settings, s->record))
		registry_save(s->dir, s->record, &(struct err){ 0 });
	if (body->input >= 0 && body->cached >= 0 && body->output >= 0 &&
	    (body->input || body->output))
		status_spend(s, body->input, body->cached, body->output);
}

/* Only the first gate's counts, since the sandbox has had no chance to talk to that one. */
static void on_ca(void *arg, struct message *m)
{
	const struct gate_ca *body = m->body;
	struct egress *g = arg;

	if (!g->ca)
		g->ca = xstrdup(body->pem);
}

const struct handler net_handlers[] = {
	{ gate_request_layout, on_request }, { gate_connect_layout, on_connect },
	{ gate_traffic_layout, on_traffic }, { gate_lookup_layout, on_lookup },
	{ gate_address_layout, on_address }, { gate_seen_layout, on_seen },
	{ gate_missed_layout, on_missed },   { gate_refused_layout, on_refused },
	{ gate_udp_layout, on_udp },         { gate_tokens_layout, on_tokens },
	{ gate_ca_layout, on_ca },           { gate_model_layout, on_model },
	{ gate_records_layout, on_records }, { 0 },
};

void net_bypassed(void *session, int protocol, const struct sockaddr *to,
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
	struct item *item = egress_log_item(s->approvals, &a);
	item->count++;
	item->state = ITEM_BYPASSED;
	egress_log_set(&item->reason, protocol == IPPROTO_UDP ? "UDP went around the gate"
							      : "it went around the gate");
	if (s->headless && !address_is_loopback(&address))
		egress_log_announce(s->approvals, item,
				    "%s reached for %s around the gate, which this row cannot stop",
				    *item->by.name ? item->by.name : "a program", item->subject);
	egress_log_record(s->approvals, item, &a, OUTCOME_MISSED, item->reason);
}
