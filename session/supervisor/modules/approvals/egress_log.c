#include "session/supervisor/modules/approvals/egress_log.h"

#include <event2/event.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/approvals/hints.h"

enum {
	ITEMS_MAX = 1000,
	NOTICES_MAX = 200,
	PATH_SHOWN = 512,
	BEAT_MS = 100,      /* Clients hear of changes no more often than this. */
	BEAT_ENTRIES = 200, /* And this many journal entries fit in one beat. */
};

static const char *const states[] = { "seen", "pending", "allowed", "denied", "bypassed" };
static const char *const outcomes[] = { "allowed", "denied", "missed" };

static bool is_kind(const struct query *q, const char *kind)
{
	return !strcmp(q->kind, kind);
}

/* The gate's own refusals, and what went around it, are connections too. */
static const char *journal_type(const struct query *q)
{
	if (is_kind(q, "refused") || is_kind(q, "bypass"))
		return "net";
	return is_kind(q, "stray") ? "secret" : q->kind;
}

static bool names_secret(const struct query *q)
{
	return is_kind(q, "secret") || is_kind(q, "stray");
}

static void put_query(json_t *out, const struct query *q)
{
	js_set_text(out, "host", q->target.host);
	json_object_set_new(out, "port",
			    q->target.port ? json_integer(q->target.port) : json_null());
}

static void put_text(json_t *out, const char *key, const char *text)
{
	if (text && *text)
		json_object_set_new(out, key, js_textn(text, strnlen(text, PATH_SHOWN)));
}

json_t *egress_log_fields(const struct approvals *ap, const struct attempt *a)
{
	json_t *out = json_object();

	put_query(out, &a->query);
	put_text(out, names_secret(&a->query) ? "secret" : "subject", a->query.subject);
	put_text(out, "method", a->query.target.method);
	put_text(out, "path", approvals_screen(ap, a->query.target.path));
	put_text(out, "action", a->action);
	if (a->by && *a->by->name) {
		js_set_text(out, "program", a->by->name);
		js_set_int(out, "pid", a->by->pid);
		put_text(out, "command", approvals_screen(ap, a->by->command));
	}
	if (is_kind(&a->query, "bypass"))
		js_set_bool(out, "bypassed", true);
	if (is_kind(&a->query, "refused"))
		js_set_bool(out, "refused", true);
	return out;
}

/* What came too fast for an entry of its own is counted in one. */
static void journal_backlog(struct approvals *ap)
{
	struct item *item;

	TAILQ_FOREACH (item, &ap->items, link) {
		for (size_t how = 0; how < OUTCOMES; how++) {
			if (!item->unlogged[how])
				continue;
			json_t *fields = egress_log_fields(
				ap, &(struct attempt){ item->query, &item->by, NULL });
			js_set_text(fields, "verdict", outcomes[how]);
			js_set_int(fields, "count", item->unlogged[how]);
			journal_add(ap->s, journal_type(&item->query), fields);
			ap->dropped -= item->unlogged[how];
			item->unlogged[how] = 0;
		}
	}
	if (ap->dropped)
		journal_add(ap->s, "flood", json_pack("{sI}", "count", (json_int_t)ap->dropped));
	ap->dropped = 0;
}

static void on_beat(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
	struct approvals *ap = arg;

	ap->entries = 0;
	if (ap->dropped)
		journal_backlog(ap);
	if (ap->changed)
		egress_log_changed(ap);
}

void egress_log_changed(struct approvals *ap)
{
	ap->changed = evtimer_pending(ap->beat, NULL);
	if (ap->changed)
		return;
	control_changed(ap->s, "egress");
	if (!TAILQ_EMPTY(&ap->queue))
		control_changed(ap->s, "pending");
	timer_start(ap->beat, BEAT_MS);
}

bool egress_log_journal(struct approvals *ap, const char *type, json_t *fields)
{
	bool fits = ap->entries++ < BEAT_ENTRIES;

	if (fits)
		journal_add(ap->s, type, fields);
	else
		json_decref(fields);
	ap->dropped += !fits;
	egress_log_changed(ap);
	return fits;
}

void egress_log_open(struct approvals *ap)
{
	TAILQ_INIT(&ap->items);
	ap->beat = evtimer_new(ap->s->loop, on_beat, ap);
}

static void discard(struct approvals *ap, struct item *item)
{
	const struct query *q = &item->query;
	const char *owned[] = { item->key,  item->subject,  item->method,     item->path,
				item->text, item->warning,  item->reason,     q->kind,
				q->subject, q->target.host, q->target.method, q->target.path };

	for (size_t i = 0; i < COUNT(owned); i++)
		free((char *)owned[i]);
	TAILQ_REMOVE(&ap->items, item, link);
	ap->item_count--;
	free(item);
}

void egress_log_close(struct approvals *ap)
{
	for (struct item *item = TAILQ_FIRST(&ap->items), *next; item; item = next) {
		next = TAILQ_NEXT(item, link);
		discard(ap, item);
	}
	event_free(ap->beat);
}

static bool is_idle(const struct item *item)
{
	return !item->users && item->state != ITEM_PENDING;
}

void egress_log_forget(struct approvals *ap, struct item *item)
{
	if (item && is_idle(item))
		discard(ap, item);
}

/* What was reached outlasts what was denied, which outlasts what was only looked up. */
static int worth(const struct item *item)
{
	return item->outcomes[OUTCOME_ALLOWED] ? 2 : item->state != ITEM_SEEN;
}

static void evict_one(struct approvals *ap)
{
	struct item *item, *least = NULL;

	if (ap->item_count < ITEMS_MAX)
		return;
	TAILQ_FOREACH (item, &ap->items, link)
		if (is_idle(item) && (!least || worth(item) < worth(least)))
			least = item;
	egress_log_forget(ap, least);
}

/* A secret is asked for once for each host, but a path that no rule covers is asked for by itself.
 */
static struct query identity_of(const struct query *q)
{
	struct query identity = *q;

	if (!is_kind(q, "net"))
		identity.target.method = identity.target.path = NULL;
	return identity;
}

static const char *or_empty(const char *text)
{
	return text ? text : "";
}

static char *key_of(const struct query *q)
{
	struct target t = identity_of(q).target;

	return xasprintf("%s %d %s %s %s %s", or_empty(t.host), t.port, q->kind, or_empty(t.method),
			 or_empty(t.path), or_empty(q->subject));
}

struct item *egress_log_lookup(const struct approvals *ap, const struct query *q)
{
	AUTO_FREE char *key = key_of(q);
	struct item *item;

	TAILQ_FOREACH (item, &ap->items, link)
		if (!strcmp(item->key, key))
			break;
	return item;
}

bool egress_log_knows_host(const struct approvals *ap, const char *host)
{
	const struct item *item;

	TAILQ_FOREACH (item, &ap->items, link)
		if (is_kind(&item->query, "net") && !strcmp(item->query.target.host, host))
			return true;
	return false;
}

struct item *egress_log_find(const struct approvals *ap, int64_t id)
{
	struct item *item;

	TAILQ_FOREACH (item, &ap->items, link)
		if (item->id == id)
			break;
	return item;
}

static char *copy(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

static char *subject_of(const struct query *q)
{
	const struct target *t = &q->target;

	if (q->subject && !names_secret(q))
		return xstrdup(q->subject);
	struct rule_text where = rule_endpoint(t->host, t->port);
	if (t->method)
		return xasprintf("%s %s%.*s", t->method, where.text, PATH_SHOWN, t->path);
	return xstrdup(where.text);
}

static struct item *make(struct approvals *ap, const struct query *asked)
{
	struct item *item = xcalloc(1, sizeof *item);
	struct query q = identity_of(asked);

	evict_one(ap);
	item->id = ++ap->last_id;
	item->key = key_of(&q);
	item->subject = subject_of(&q);
	item->query = q;
	item->query.kind = copy(q.kind);
	item->query.subject = copy(q.subject);
	item->query.target.host = copy(q.target.host);
	item->query.target.method = copy(q.target.method);
	item->query.target.path = copy(q.target.path);
	item->remember = is_kind(&q, "net") || is_kind(&q, "secret") || is_kind(&q, "dns");
	TAILQ_INIT(&item->waiters);
	TAILQ_INSERT_TAIL(&ap->items, item, link);
	ap->item_count++;
	return item;
}

void egress_log_set(char **member, const char *text)
{
	char *fresh = copy(text);

	free(*member);
	*member = fresh;
}

void egress_log_show(struct approvals *ap, struct item *item, const struct attempt *a)
{
	item->time = clock_wall_ms();
	egress_log_changed(ap);
	/* What the user is reading must not change under them. */
	if (item->state == ITEM_PENDING)
		return;
	item->by = a->by ? *a->by : (struct sandbox_program){ 0 };
	item->action = a->action;
	egress_log_set(&item->method, a->query.target.method);
	egress_log_set(&item->path, a->query.target.path);
}

struct item *egress_log_item(struct approvals *ap, const struct attempt *a)
{
	struct item *item = egress_log_lookup(ap, &a->query);

	if (!item)
		item = make(ap, &a->query);
	egress_log_show(ap, item, a);
	return item;
}

void egress_log_record(struct approvals *ap, struct item *item, const struct attempt *a,
		       enum outcome how, const char *reason)
{
	json_t *fields = egress_log_fields(ap, a);

	item->outcomes[how]++;
	if (item->state != ITEM_PENDING && how != OUTCOME_MISSED) {
		item->state = how == OUTCOME_ALLOWED ? ITEM_ALLOWED : ITEM_DENIED;
		egress_log_set(&item->reason, reason);
	}
	js_set_text(fields, "verdict", outcomes[how]);
	put_text(fields, "reason", a->query.target.path ? approvals_screen(ap, reason) : reason);
	item->unlogged[how] += !egress_log_journal(ap, journal_type(&a->query), fields);
}

void egress_log_announce(struct approvals *ap, struct item *item, const char *fmt, ...)
{
	va_list args;

	if (item->announced || ap->notices > NOTICES_MAX)
		return;
	item->announced = true;
	if (ap->notices++ == NOTICES_MAX) {
		session_notice(ap->s, "further denials are in `bellglass log %s` alone",
			       ap->s->name);
		return;
	}
	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);
	session_notice(ap->s, "%s", text);
}

json_t *egress_log_describe_item(const struct item *item)
{
	const struct query *q = &item->query;
	json_t *out = json_pack("{sIssss}", "id", (json_int_t)item->id, "kind", q->kind, "verdict",
				states[item->state]);

	js_set_text(out, "subject", item->subject);
	put_query(out, q);
	js_set_text(out, "secret", names_secret(q) ? q->subject : NULL);
	put_text(out, "domain", q->target.host ? hints_domain(q->target.host) : NULL);
	js_set_int(out, "count", item->count);
	if (*item->by.name) {
		js_set_text(out, "program", item->by.name);
		js_set_text(out, "command", item->by.command);
		js_set_int(out, "pid", item->by.pid);
	}
	put_text(out, "method", item->method);
	put_text(out, "path", item->path);
	put_text(out, "action", item->action);
	js_set_int(out, "sent", item->sent);
	js_set_int(out, "received", item->received);
	put_text(out, "warning", item->warning);
	put_text(out, "reason", item->reason);
	js_set_bool(out, "quiet", item->quiet && item->state == ITEM_DENIED);
	js_set_text(out, "time", clock_stamp(item->time).text);
	return out;
}

json_t *egress_log_describe(const struct approvals *ap)
{
	json_t *out = json_object(), *rows = json_array();
	int64_t counts[COUNT(states)] = { 0 };
	const struct item *item;

	TAILQ_FOREACH (item, &ap->items, link) {
		json_array_append_new(rows, egress_log_describe_item(item));
		counts[item->state]++;
	}
	json_object_set_new(out, "rows", rows);
	for (size_t state = ITEM_PENDING; state < COUNT(states); state++)
		js_set_int(out, states[state], counts[state]);
	return out;
}

static void tally(json_t *totals, const struct query *q, const char *verdict, int64_t count)
{
	AUTO_FREE char *key = xasprintf("%s %d %s", q->target.host, q->target.port, verdict);
	json_t *total = json_object_get(totals, key);

	if (!total) {
		total = json_pack("{sssiss}", "host", q->target.host, "port", q->target.port,
				  "verdict", verdict);
		json_object_set_new(totals, key, total);
	}
	js_set_int(total, "count", js_int(total, "count", 0) + count);
}

void egress_log_summarise(struct approvals *ap, json_t *summary)
{
	AUTO_JSON json_t *totals = json_object();
	json_t *hosts = json_array(), *secrets = json_array(), *total;
	const struct item *item;
	const char *key;

	journal_backlog(ap);
	TAILQ_FOREACH (item, &ap->items, link) {
		const struct query *q = &item->query;
		json_int_t uses = item->outcomes[OUTCOME_ALLOWED];

		for (size_t how = 0; how < OUTCOMES; how++)
			if (item->outcomes[how] && !strcmp(journal_type(q), "net"))
				tally(totals, q,
				      item->state == ITEM_BYPASSED ? "bypassed" : outcomes[how],
				      item->outcomes[how]);
		if (uses && is_kind(q, "secret"))
			json_array_append_new(secrets,
					      json_pack("{sssssI}", "name", q->subject, "host",
							q->target.host, "count", uses));
	}
	json_object_foreach (totals, key, total)
		json_array_append(hosts, total);
	json_object_set_new(summary, "hosts", hosts);
	json_object_set_new(summary, "secrets", secrets);
}
