#include "session/supervisor/modules/approvals/requests.h"

#include <event2/event.h>
#include <string.h>

#include "base/mem.h"
#include "base/timer.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/approvals/hints.h"
#include "session/supervisor/modules/status/status.h"

/* No one program or domain can fill the queue, and secrets are never crowded out by hosts. */
enum { PER_KIND_MAX = 128, PER_PROGRAM_MAX = 64, PER_DOMAIN_MAX = 16 };

struct waiter {
	TAILQ_ENTRY(waiter) link;
	struct waiters *list; /* Its item's, or once it is decided the ready ones. */
	struct approvals *ap;
	struct item *item;
	const struct query *query;
	struct event *patience;
	void (*answered)(void *arg, const struct ask_answer *answer);
	void *arg;
	struct ask_answer answer;
	char *why;
};

static bool is_crowded(const struct approvals *ap, const struct item *item)
{
	const char *host = item->query.target.host, *domain = host ? hints_domain(host) : NULL;
	size_t kind = 0, program = 0, neighbours = 0;
	const struct item *other;

	TAILQ_FOREACH (other, &ap->queue, queue) {
		if (strcmp(other->query.kind, item->query.kind) != 0)
			continue;
		host = other->query.target.host;
		kind++;
		program += !strcmp(other->by.name, item->by.name);
		neighbours += domain && host && !strcmp(hints_domain(host), domain);
	}
	return kind >= PER_KIND_MAX || program >= PER_PROGRAM_MAX || neighbours >= PER_DOMAIN_MAX;
}

const char *requests_unanswered(const struct approvals *ap)
{
	const char *chosen = settings_text(ap->s->settings, "egress.unanswered");

	if (chosen)
		return chosen;
	return ap->s->headless && !settings_text(ap->s->settings, "egress.hold-for") ? "deny"
										     : "hold";
}

const char *requests_obstacle(const struct approvals *ap, const struct item *item)
{
	if (strcmp(requests_unanswered(ap), "hold") != 0)
		return "no rule allows it, and this session does not ask";
	if (item->state != ITEM_PENDING && is_crowded(ap, item))
		return "too many requests are waiting for an answer";
	return NULL;
}

static char *question_of(const struct item *item)
{
	const char *who = *item->by.name ? item->by.name : "the sandbox";

	if (!strcmp(item->query.kind, "secret"))
		return xasprintf("%s wants to use the secret %s at %s", who, item->query.subject,
				 item->subject);
	return xasprintf("%s wants %s", item->action ? item->action : who, item->subject);
}

static void queue_changed(struct approvals *ap)
{
	const struct item *item;
	json_int_t count = 0;

	TAILQ_FOREACH (item, &ap->queue, queue)
		count++;
	status_set(ap->s, "requests", json_integer(count));
	control_changed(ap->s, "pending");
}

static void enqueue(struct approvals *ap, struct item *item, const struct attempt *a)
{
	json_t *fields = egress_log_fields(ap, a);

	if (!item->text)
		item->text = question_of(item);
	const char *text = approvals_screen(ap, item->text);
	item->state = ITEM_PENDING;
	egress_log_set(&item->reason, NULL);
	TAILQ_INSERT_TAIL(&ap->queue, item, queue);
	js_set_int(fields, "id", item->id);
	js_set_text(fields, "kind", item->query.kind);
	js_set_text(fields, "text", text ? text : "a request waits");
	journal_add(ap->s, "request", fields);
	if (ap->s->headless)
		session_notice(ap->s, "%s; answer with `bellglass approve %s %lld`, or deny",
			       text ? text : "a request waits", ap->s->name, (long long)item->id);
	queue_changed(ap);
}

static void dequeue(struct approvals *ap, struct item *item, bool allowed, const char *reason)
{
	TAILQ_REMOVE(&ap->queue, item, queue);
	item->state = allowed ? ITEM_ALLOWED : ITEM_DENIED;
	egress_log_set(&item->text, NULL);
	egress_log_set(&item->reason, reason);
	queue_changed(ap);
	egress_log_changed(ap);
}

void requests_withdraw(struct approvals *ap, struct waiter *w)
{
	TAILQ_REMOVE(w->list, w, link);
	w->item->users--;
	if (w->patience)
		event_free(w->patience);
	free(w->why);
	free(w);
	egress_log_changed(ap);
}

/* Callbacks may hold and withdraw, so they run only after every list has been walked. */
static void decide(struct waiter *w, const char *denial, bool lasting)
{
	TAILQ_REMOVE(w->list, w, link);
	w->list = &w->ap->ready;
	TAILQ_INSERT_TAIL(w->list, w, link);
	w->why = denial ? xstrdup(denial) : NULL;
	w->answer = (struct ask_answer){ .allowed = !denial, .lasting = lasting, .why = w->why };
}

static void deliver(struct approvals *ap)
{
	struct waiter *w;

	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): withdrawing takes it off the list. */
	while ((w = TAILQ_FIRST(&ap->ready))) {
		struct waiter was = *w;
		AUTO_FREE char *why = mem_take(&w->why);

		requests_withdraw(ap, w);
		was.answer.why = why;
		was.answered(was.arg, &was.answer);
	}
}

static void on_impatient(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
	struct waiter *w = arg;

	decide(w, "nobody answered in time; the request is still listed", false);
	w->answer.unanswered = true;
	deliver(w->ap);
}

struct waiter *requests_hold(struct approvals *ap, struct item *item, const struct attempt *a,
			     void (*answered)(void *arg, const struct ask_answer *answer),
			     void *arg)
{
	struct waiter *w = xcalloc(1, sizeof *w);

	*w = (struct waiter){ .list = &item->waiters,
			      .ap = ap,
			      .item = item,
			      .query = &a->query,
			      .answered = answered,
			      .arg = arg };
	TAILQ_INSERT_TAIL(w->list, w, link);
	item->users++;
	if (item->state != ITEM_PENDING)
		enqueue(ap, item, a);
	if (settings_text(ap->s->settings, "egress.hold-for")) {
		w->patience = evtimer_new(ap->s->loop, on_impatient, w);
		timer_start(w->patience, settings_number(ap->s->settings, "egress.hold-for"));
	}
	return w;
}

void requests_settle(struct approvals *ap, struct item *item, bool allowed)
{
	const char *denial = allowed ? NULL : "the user denied it";

	while (!TAILQ_EMPTY(&item->waiters))
		decide(TAILQ_FIRST(&item->waiters), denial, false);
	dequeue(ap, item, allowed, allowed ? "allowed once" : denial);
	deliver(ap);
}

void requests_prune(struct approvals *ap, struct item *item)
{
	if (item->state == ITEM_PENDING && !item->remember && TAILQ_EMPTY(&item->waiters))
		dequeue(ap, item, false, "it ended before the answer");
}

char *requests_denial(const struct grant *by)
{
	AUTO_FREE char *cited = grant_cite(by);

	if (by->scope != SCOPE_CONFIG)
		return xstrdup("the user denied it");
	return xasprintf("the rule %s denies it", cited);
}

static const struct grant *deciding(struct approvals *ap, const struct item *item,
				    const struct query *q)
{
	struct decision d = grants_decide(ap->grants, q);

	if (!item->remember || (d.verdict == VERDICT_ALLOW && ap->secrets->locked(ap->s, q)))
		return NULL;
	return d.by;
}

static void review(struct approvals *ap, struct item *item)
{
	const struct grant *by = deciding(ap, item, &item->query);

	for (struct waiter *w = TAILQ_FIRST(&item->waiters), *next; w; w = next) {
		next = TAILQ_NEXT(w, link);
		by = deciding(ap, item, w->query);
		AUTO_FREE char *denial =
			by && by->verdict != VERDICT_ALLOW ? requests_denial(by) : NULL;
		if (by)
			decide(w, denial, true);
	}
	if (by && TAILQ_EMPTY(&item->waiters)) {
		AUTO_FREE char *cited = grant_cite(by);

		dequeue(ap, item, by->verdict == VERDICT_ALLOW, cited);
	}
}

void requests_review(struct approvals *ap)
{
	for (struct item *item = TAILQ_FIRST(&ap->queue), *next; item; item = next) {
		next = TAILQ_NEXT(item, queue);
		review(ap, item);
	}
	deliver(ap);
}

/* What has gone to the host so far bears on a request for a secret or a path there. */
static void add_host_totals(const struct approvals *ap, const struct item *item, json_t *request)
{
	const struct target *t = &item->query.target;
	const struct item *host = egress_log_lookup(
		ap, &(struct query){ "net", NULL, { .host = t->host, .port = t->port } });

	if (!host)
		return;
	js_set_int(request, "sent", host->sent);
	js_set_int(request, "received", host->received);
}

static json_t *scopes_of(const struct item *item)
{
	if (!strcmp(item->query.kind, "path"))
		return json_pack("[ss]", "session", "always");
	return item->remember ? json_pack("[sss]", "once", "session", "always")
			      : json_pack("[s]", "once");
}

json_t *requests_describe(const struct approvals *ap)
{
	json_t *list = json_array();
	const struct item *item;

	TAILQ_FOREACH (item, &ap->queue, queue) {
		json_t *request = egress_log_describe_item(item);
		const struct waiter *w;
		int64_t waiting = 0;

		TAILQ_FOREACH (w, &item->waiters, link)
			waiting++;
		js_set_int(request, "waiting", waiting);
		js_set_int(request, "offered", item->offered);
		add_host_totals(ap, item, request);
		ask_describe(ap, item, request);
		js_set_text(request, "text", item->text);
		json_object_set_new(request, "scopes", scopes_of(item));
		json_array_append_new(list, request);
	}
	return list;
}
