#include "session/supervisor/modules/approvals/ask.h"

#include <string.h>

#include "base/mem.h"
#include "session/supervisor/modules/approvals/answers.h"
#include "session/supervisor/modules/approvals/requests.h"

struct asker {
	struct asker *next;
	struct egress *g;
	struct item *item;
	struct waiter *waiter;
	struct attempt attempt;
	struct sandbox_program by;
	char *diff;
	void (*answered)(void *arg, const struct ask_answer *answer);
	void *arg;
};

static void release(struct asker *asker)
{
	struct asker **link = &asker->g->askers;

	while (*link != asker)
		link = &(*link)->next;
	*link = asker->next;
	free(asker->diff);
	free(asker);
}

static void conclude(void *arg, const struct ask_answer *answer)
{
	struct asker was = *(struct asker *)arg;

	release(arg);
	egress_log_record(was.g, was.item, &(struct attempt){ was.attempt.query, &was.by, NULL },
			  answer->allowed ? OUTCOME_ALLOWED : OUTCOME_DENIED, answer->why);
	requests_prune(was.g, was.item);
	was.answered(was.arg, answer);
}

static void conclude_by_grant(struct asker *asker, const struct grant *by)
{
	bool allowed = by->verdict == VERDICT_ALLOW;
	AUTO_FREE char *why = allowed ? NULL : requests_denial(by);
	struct ask_answer answer = { allowed, by->scope == SCOPE_ALWAYS ? ASK_ALWAYS : ASK_SESSION,
				     why, false };

	if (by->scope == SCOPE_ONCE)
		answer.scope = ASK_ONCE;
	answers_use(asker->g, by);
	conclude(asker, &answer);
}

static void hold(struct asker *asker, const struct ask *ask)
{
	struct egress *g = asker->g;
	struct item *item = asker->item;
	const char *obstacle = requests_obstacle(g, item);

	if (obstacle && g->s->headless)
		egress_log_announce(g, item, "denied %s: %s%s%s%s",
				    ask->action ? ask->action : item->subject, obstacle,
				    ask->flag ? "; " : "", ask->flag ? ask->flag : "",
				    ask->flag ? " would allow it" : "");
	if (obstacle) {
		conclude(asker, &(struct ask_answer){ .why = obstacle, .unanswered = true });
		return;
	}
	if (item->state != ITEM_PENDING)
		egress_log_set(&item->text, ask->text);
	if (item->state != ITEM_PENDING || ask->warning)
		egress_log_set(&item->warning, ask->warning);
	asker->waiter = requests_hold(g, item, &asker->attempt, conclude, asker);
}

void ask_user(struct session *s, const struct ask *ask)
{
	struct egress *g = s->egress;
	struct attempt attempt = {
		.query = { ask->kind,
			   ask->id ? ask->id : ask->subject,
			   { .host = ask->host,
			     .port = ask->port,
			     .path = ask->diff ? ask->subject : NULL } },
		.by = ask->by,
	};

	answers_refresh(g);
	struct asker *asker = xcalloc(1, sizeof *asker);
	*asker = (struct asker){ .next = g->askers,
				 .g = g,
				 .item = egress_log_item(g, &attempt),
				 .by = ask->by ? *ask->by : (struct sandbox_program){ 0 },
				 .diff = ask->diff ? xstrdup(ask->diff) : NULL,
				 .answered = ask->answered,
				 .arg = ask->arg };
	g->askers = asker;
	/* The item has its key by now, and the id is for nothing else. */
	if (ask->id && strcmp(asker->item->subject, ask->subject) != 0) {
		egress_log_set(&asker->item->subject, ask->subject);
		egress_log_set((char **)&asker->item->query.subject, ask->subject);
	}
	asker->attempt = (struct attempt){ asker->item->query, &asker->by, NULL };
	if (ask->diff)
		asker->attempt.query.target.path = asker->item->subject;
	asker->item->remember = ask->remember;
	asker->item->count++;
	struct decision d = grants_decide(g->grants, &asker->attempt.query);
	if (d.by)
		conclude_by_grant(asker, d.by);
	else
		hold(asker, ask);
}

void ask_describe(const struct egress *g, const struct item *item, json_t *request)
{
	const struct asker *asker = g->askers;

	while (asker && asker->item != item)
		asker = asker->next;
	if (asker && asker->diff)
		js_set_text(request, "diff", asker->diff);
}

void ask_withdraw(struct session *s, void *arg)
{
	for (struct asker *asker = s->egress ? s->egress->askers : NULL, *next; asker;
	     asker = next) {
		next = asker->next;
		if (arg && asker->arg != arg)
			continue;
		egress_log_record(asker->g, asker->item, &asker->attempt, OUTCOME_MISSED, NULL);
		requests_withdraw(asker->g, asker->waiter);
		requests_prune(asker->g, asker->item);
		release(asker);
	}
}
