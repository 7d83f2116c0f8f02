#include "session/supervisor/modules/egress/verdicts.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/supervisor/modules/approvals/answers.h"
#include "session/supervisor/modules/approvals/hints.h"
#include "session/supervisor/modules/approvals/requests.h"
#include "session/supervisor/modules/egress/gate.h"

enum { HTTPS_PORT = 443 };
enum step { STEP_PASSED, STEP_STOPPED };

static void set_item(struct question *q, struct item *item)
{
	if (q->item)
		q->item->users--;
	q->item = item;
	if (item)
		item->users++;
}

static void release(struct question *q)
{
	set_item(q, NULL);
	LIST_REMOVE(q, link);
	message_free(q->request);
	free(q);
}

/* The present check's item. A request that rules allow never gets one. */
static struct item *item_of(struct question *q)
{
	if (!q->item)
		set_item(q, egress_log_item(q->g->approvals, &q->attempt));
	q->item->count += !q->counted;
	q->counted = true;
	return q->item;
}

void verdicts_drop(struct question *q)
{
	if (q->waiter)
		requests_withdraw(q->g->approvals, q->waiter);
	egress_log_record(q->g->approvals, item_of(q), &q->attempt, OUTCOME_MISSED,
			  "it ended before the answer");
	release(q);
}

static void deny(struct egress *g, uint32_t call, const struct item *item, const char *why)
{
	const char *secret = item->query.subject;
	AUTO_FREE char *named = secret ? xasprintf("the secret %s: %s", secret, why) : NULL;

	gate_answer(g, call, (struct gate_answer){ .reason = named ? named : why });
}

static void announce(struct egress *g, struct item *item, const char *why)
{
	const struct query *q = &item->query;
	struct rule_text host = rule_endpoint(q->target.host, q->target.port);
	const char *where = offers_screen(g->s, item->subject) ? item->subject : host.text;
	AUTO_FREE char *what =
		q->subject ? xasprintf("the secret %s at %s", q->subject, where) : xstrdup(where);

	egress_log_announce(g->approvals, item, "denied %s%s%s: %s", what,
			    *item->by.name ? " to " : "", item->by.name, why);
}

void verdicts_refuse(struct question *q, const char *why)
{
	struct item *item = item_of(q);

	if (!item->quiet && (q->g->s->headless || q->fetching))
		announce(q->g, item, why);
	egress_log_record(q->g->approvals, item, &q->attempt, OUTCOME_DENIED, why);
	deny(q->g, q->call, item, why);
	release(q);
}

static void add_flag(struct buf *out, const struct question *q, const struct offer *o)
{
	struct target t = q->item->query.target;
	struct rule rule;

	if (t.path && !offers_screen(q->g->s, t.path))
		t.path = "/";
	rule_of(&t, &rule);
	rule.exact = rule.exact && t.ambiguous;
	if (!rule.exact && !strcmp(rule.path, "/"))
		*rule.path = '\0';
	if (rule_covers_port(&(struct rule){ .port = RULE_WEB_PORTS }, t.port))
		rule.port = RULE_WEB_PORTS;
	AUTO_FREE char *value = NULL;
	if (o && (o->entry || o->login))
		value = xstrdup(js_str(o->entry, "name", o->name));
	else
		value = xasprintf("%s%s%s", o ? o->variables.items[0] : "", o ? "@" : "",
				  rule_show(&rule).text);
	buf_puts(out, o ? "--grant " : "--allow ");
	text_quote(out, value);
}

static void refuse_with_flag(struct question *q, const char *why)
{
	const char *secret = q->attempt.query.subject;
	const struct offer *o = secret ? offers_find(q->g->broker, secret) : NULL;
	AUTO_BUF struct buf text = { 0 };

	buf_printf(&text, "%s; ", why);
	if (o && o->found) {
		buf_puts(&text,
			 "a secret from a file needs your answer, as with --unanswered hold");
	} else {
		add_flag(&text, q, o);
		buf_puts(&text, " would allow it");
	}
	verdicts_refuse(q, text.data);
}

static void pass(struct question *q, const char *reason)
{
	if (q->item || !q->request || q->passed)
		egress_log_record(q->g->approvals, item_of(q), &q->attempt, OUTCOME_ALLOWED,
				  reason);
	set_item(q, NULL);
	q->counted = false;
	q->passed++;
}

static void on_answer(void *arg, const struct ask_answer *answer)
{
	struct question *q = arg;

	q->waiter = NULL;
	if (!answer->allowed) {
		verdicts_refuse(q, answer->why);
		return;
	}
	if (!answer->lasting) {
		q->connection->excused |= !q->request;
		pass(q, "allowed once");
	}
	verdicts_pursue(q);
}

static enum step hold(struct question *q)
{
	struct item *item = item_of(q);
	const char *obstacle = requests_obstacle(q->g->approvals, item);

	if (obstacle) {
		refuse_with_flag(q, obstacle);
		return STEP_STOPPED;
	}
	if (item->state != ITEM_PENDING && !q->request) {
		free(item->warning);
		item->warning = hints_warning(item->query.target.host, q->g->approvals->grants);
	}
	q->waiter = requests_hold(q->g->approvals, item, &q->attempt, on_answer, q);
	gate_send(q->g, MESSAGE(gate_hold, q->id));
	return STEP_STOPPED;
}

static enum step follow(struct question *q, const struct grant *by, struct grant_id *reliance)
{
	if (by->verdict == VERDICT_ALLOW) {
		AUTO_FREE char *cited = grant_cite(by);

		q->connection->excused |= !q->request && by->scope == SCOPE_ONCE;
		if (reliance)
			*reliance = by->scope == SCOPE_ONCE ? (struct grant_id){ 0 } : by->id;
		answers_use(q->g->approvals, by);
		pass(q, cited);
		return STEP_PASSED;
	}
	AUTO_FREE char *why = requests_denial(by);
	item_of(q)->quiet = by->verdict == VERDICT_QUIET;
	if (q->item->quiet)
		refuse_with_flag(q, why);
	else
		verdicts_refuse(q, why);
	return STEP_STOPPED;
}

static bool passes_unasked(const struct question *q)
{
	return !q->attempt.query.target.is_private &&
	       !strcmp(requests_unanswered(q->g->approvals), "allow");
}

static enum step check_connection(struct question *q)
{
	struct flow *c = q->connection;
	struct decision d = grants_decide(q->g->approvals->grants, &q->attempt.query);

	/* A grant for one request is used up by that request, not by its connection. */
	if (d.verdict == VERDICT_ALLOW && rule_is_narrow(&d.by->rule)) {
		pass(q, "each of its requests is checked");
		return STEP_PASSED;
	}
	if (d.by)
		return follow(q, d.by, NULL);
	if (!passes_unasked(q))
		return hold(q);
	c->excused = true;
	pass(q, "--unanswered allow");
	return STEP_PASSED;
}

static enum step check_request(struct question *q)
{
	struct flow *c = q->connection;
	struct decision d = grants_decide(q->g->approvals->grants, &q->attempt.query);

	if (d.by && (d.verdict == VERDICT_DENY || !c->excused))
		return follow(q, d.by, c->inspected ? &c->relies_on[FOR_REQUEST] : NULL);
	if (!c->excused && !passes_unasked(q))
		return hold(q);
	pass(q, NULL);
	return STEP_PASSED;
}

static enum step check_secret(struct question *q)
{
	const struct query *asked = &q->attempt.query;
	const struct offer *o = offers_find(q->g->broker, asked->subject);
	struct decision d = grants_decide(q->g->approvals->grants, asked);

	if (!o || !offer_covers(o, &asked->target)) {
		verdicts_refuse(q, "the secret is limited to other methods or paths");
		return STEP_STOPPED;
	}
	if (!d.by || (d.verdict == VERDICT_ALLOW && offers_locked(q->g->s, asked)))
		return hold(q);
	return follow(q, d.by, &q->connection->relies_on[FOR_SECRET]);
}

static void admit_connection(struct question *q)
{
	struct flow *c = q->connection;
	const struct target *t = &c->query.target;
	const struct broker *b = q->g->broker;
	struct gate_answer terms = { .allow = true };

	/* A login opens no other program's TLS. */
	for (const struct offer *o = b->offers; o; o = o->next)
		if (offer_covers(o, t) && (!o->login || login_concerns(o->login, &c->by)))
			strv_add(&terms.secrets, o->name);
	for (size_t i = 0; i < b->alias_count; i++)
		if (b->aliases[i].port == t->port && !strcmp(t->host, HOST_ALIAS))
			terms.alias = b->aliases[i];
	c->admitted = true;
	terms.http_only = c->inspected = grants_decide(q->g->approvals->grants, &c->query).inspect;
	terms.terminate = c->inspected || terms.secrets.count || logins_at(b, t, &c->by);
	gate_answer(q->g, q->call, terms);
	strv_free(&terms.secrets);
}

static const char *secret_at(const struct question *q, size_t index)
{
	return q->request && index < q->request->secrets.count ? q->request->secrets.items[index]
							       : NULL;
}

/* Values go to the gate only once every check has passed. */
static enum step deliver_secrets(struct question *q)
{
	struct err e;

	for (size_t i = 0; secret_at(q, i); i++) {
		int ready = offer_deliver(offers_find(q->g->broker, secret_at(q, i)), &e);

		q->attempt.query.subject = secret_at(q, i);
		q->fetching = ready <= 0;
		if (ready < 0)
			verdicts_refuse(q, e.text);
		if (ready <= 0)
			return STEP_STOPPED;
	}
	return STEP_PASSED;
}

static enum step check_secrets(struct question *q)
{
	while (secret_at(q, q->passed - 1)) {
		q->attempt.query.kind = "secret";
		q->attempt.query.subject = secret_at(q, q->passed - 1);
		if (check_secret(q) == STEP_STOPPED)
			return STEP_STOPPED;
	}
	return STEP_PASSED;
}

/* A request that carries a refresh token waits until no other does, in any session. */
static enum login_turn take_turn(struct question *q)
{
	for (size_t i = 0; secret_at(q, i); i++) {
		const struct offer *o = offers_find(q->g->broker, secret_at(q, i));

		if (!o->login || !o->in_body || q->connection->refreshing == q->id)
			continue;
		enum login_turn turn = login_begin_refresh(o->login, q->id);
		q->attempt.query.subject = secret_at(q, i);
		q->fetching = turn == LOGIN_WAIT;
		if (turn == LOGIN_LOCKED)
			q->passed = i + 1;
		if (turn != LOGIN_GO)
			return turn;
		q->connection->login = o->login;
		q->connection->refreshing = q->id;
	}
	return LOGIN_GO;
}

/* Several logins may have one endpoint. A refresh is for the one whose token it carries. */
static struct login *login_of(const struct question *q)
{
	static const struct sandbox_program anyone;
	const struct target *t = &q->attempt.query.target;
	const struct flow *c = q->connection;

	if (c->refreshing == q->id)
		return c->login;
	struct login *own = logins_at(q->g->broker, t, &c->by);

	/* No program gets a real token in exchange for a placeholder, whatever it calls itself. */
	return own || !secret_at(q, 0) ? own : logins_at(q->g->broker, t, &anyone);
}

static void admit_request(struct question *q)
{
	struct login *login = login_of(q);
	struct gate_answer terms = { .allow = true };

	if (!secret_at(q, 0))
		egress_log_journal(q->g->approvals, "http",
				   egress_log_fields(q->g->approvals, &q->attempt));
	for (size_t i = 0; login && secret_at(q, i); i++)
		login_asked_with(login, q->id, offers_find(q->g->broker, secret_at(q, i)));
	if (login) {
		q->connection->login = login;
		terms.login = login_name(login);
		terms.token_member = login_token_member(login);
		terms.refresh_placeholder = login_refresh_placeholder(login);
	}
	gate_answer(q->g, q->call, terms);
}

void verdicts_pursue(struct question *q)
{
	enum login_turn turn;

	if (!q->passed && (q->request ? check_request : check_connection)(q) == STEP_STOPPED)
		return;
	do {
		if (check_secrets(q) == STEP_STOPPED)
			return;
		turn = take_turn(q);
	} while (turn == LOGIN_LOCKED);
	if (turn == LOGIN_WAIT || deliver_secrets(q) == STEP_STOPPED)
		return;
	(q->request ? admit_request : admit_connection)(q);
	release(q);
}

static bool counts_as_public(const struct egress *g, const union address *address)
{
	for (const struct setting *s = NULL;
	     (s = settings_next(g->s->settings, "egress.public-range", s));)
		if (address_within(address, s->value))
			return true;
	return false;
}

static void refuse_address(struct egress *g, uint32_t call, const struct flow *c,
			   const struct attempt *a, const char *kind)
{
	struct item *item = egress_log_item(g->approvals, a);
	AUTO_FREE char *warning =
		xasprintf("%s resolves to this %s address", c->query.target.host, kind);
	AUTO_FREE char *why =
		xasprintf("%s; --allow %s would allow it, and egress.public-range in the "
			  "config allows the range of a VPN",
			  warning, item->subject);

	item->count++;
	if (item->state != ITEM_PENDING)
		egress_log_set(&item->warning, warning);
	announce(g, item, why);
	egress_log_record(g->approvals, item, &(struct attempt){ c->query, &c->by, c->action },
			  OUTCOME_DENIED, why);
	deny(g, call, item, why);
}

void verdicts_address(struct egress *g, struct flow *c, uint32_t call, const union address *address)
{
	struct address_text host = address_show(address);
	const char *kind = address_private(address);
	struct attempt a = { c->query, &c->by, NULL };

	a.query.target.host = host.text;
	a.query.target.is_private = true;
	struct decision d = grants_decide(g->approvals->grants, &a.query);
	bool named = d.verdict == VERDICT_ALLOW && !d.inspect;
	/* That name can mean nothing else, so a rule for it names the address too. */
	bool evident =
		!strcmp(c->query.target.host, "localhost") && kind && !strcmp(kind, "loopback");
	if (!named && (d.verdict == VERDICT_DENY || !(evident || counts_as_public(g, address)))) {
		refuse_address(g, call, c, &a, kind ? kind : "private");
		return;
	}
	if (named && d.by->scope != SCOPE_ONCE)
		c->relies_on[FOR_ADDRESS] = d.by->id;
	if (named)
		answers_use(g->approvals, d.by);
	gate_answer(g, call, (struct gate_answer){ .allow = true });
}

static enum verdict verdict_at(const struct egress *g, const char *name, int port)
{
	struct query q = { "net",
			   NULL,
			   { name, port > 0 ? port : HTTPS_PORT,
			     .is_private = rule_host_is_private(name) } };

	return grants_decide(g->approvals->grants, &q).verdict;
}

bool verdicts_allows_name(const struct egress *g, const char *name)
{
	for (const struct grant *it = NULL; (it = grants_next(g->approvals->grants, it));)
		if (rule_names_host(&it->rule, &(struct target){ .host = name }, false) &&
		    verdict_at(g, name, it->rule.port) == VERDICT_ALLOW)
			return true;
	return verdict_at(g, name, 0) == VERDICT_ASK &&
	       !strcmp(requests_unanswered(g->approvals), "allow");
}
