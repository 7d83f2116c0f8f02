#include "session/supervisor/modules/approvals/ask.h"

#include <string.h>

#include "base/mem.h"
#include "session/supervisor/modules/approvals/answers.h"
#include "session/supervisor/modules/approvals/requests.h"

struct asker {
	LIST_ENTRY(asker) link;
	struct approvals *ap;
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
	LIST_REMOVE(asker, link);
	free(asker->diff);
	free(asker);
}

static void conclude(void *arg, const struct ask_answer *answer)
{
	struct asker was = *(struct asker *)arg;

	release(arg);
	egress_log_record(was.ap, was.item, &(struct attempt){ was.attempt.query, &was.by, NULL },
			  answer->allowed ? OUTCOME_ALLOWED : OUTCOME_DENIED, answer->why);
	requests_prune(was.ap, was.item);
	was.answered(was.arg, answer);
}

static void conclude_by_grant(struct asker *asker, const struct grant *by)
{
	bool allowed = by->verdict == VERDICT_ALLOW;
	AUTO_FREE char *why = allowed ? NULL : requests_denial(by);
	struct ask_answer answer = { allowed, by->scope != SCOPE_ONCE, why, false };

	answers_use(asker->ap, by);
	conclude(asker, &answer);
}

static void hold(struct asker *asker, const struct ask *ask)
{
	struct approvals *ap = asker->ap;
	struct item *item = asker->item;
	const char *obstacle = requests_obstacle(ap, item);

	if (obstacle && ap->s->headless)
		egress_log_announce(ap, item, "denied %s: %s%s%s%s",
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
	asker->waiter = requests_hold(ap, item, &asker->attempt, conclude, asker);
}

void ask_user(struct session *s, const struct ask *ask)
{
	struct approvals *ap = s->approvals;
	struct attempt attempt = {
		.query = { ask->kind,
			   ask->id ? ask->id : ask->subject,
			   { .host = ask->host,
			     .port = ask->port,
			     .path = ask->diff ? ask->subject : NULL } },
		.by = ask->by,
	};

	answers_refresh(ap);
	struct asker *asker = xcalloc(1, sizeof *asker);
	*asker = (struct asker){ .ap = ap,
				 .item = egress_log_item(ap, &attempt),
				 .by = ask->by ? *ask->by : (struct sandbox_program){ 0 },
				 .diff = ask->diff ? xstrdup(ask->diff) : NULL,
				 .answered = ask->answered,
				 .arg = ask->arg };
	LIST_INSERT_HEAD(&ap->askers, asker, link);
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
	struct decision d = grants_decide(ap->grants, &asker->attempt.query);
	if (d.by)
		conclude_by_grant(asker, d.by);
	else
		hold(asker, ask);
}

void ask_describe(const struct approvals *ap, const struct item *item, json_t *request)
{
	const struct asker *asker = LIST_FIRST(&ap->askers);

	while (asker && asker->item != item)
		asker = LIST_NEXT(asker, link);
	if (asker && asker->diff)
		js_set_text(request, "diff", asker->diff);
}

void ask_withdraw(struct session *s, void *arg)
{
	for (struct asker *asker = s->approvals ? LIST_FIRST(&s->approvals->askers) : NULL, *next;
	     asker; asker = next) {
		next = LIST_NEXT(asker, link);
		if (arg && asker->arg != arg)
			continue;
		egress_log_record(asker->ap, asker->item, &asker->attempt, OUTCOME_MISSED, NULL);
		requests_withdraw(asker->ap, asker->waiter);
		requests_prune(asker->ap, asker->item);
		release(asker);
	}
}
