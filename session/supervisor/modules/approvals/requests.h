/* The queue of requests that wait for the user, and those who wait on each. */
#pragma once

#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/approvals/egress_log.h"

/* "hold", "deny" or "allow". */
const char *requests_unanswered(const struct approvals *ap);

/* Why the user cannot be asked about an item now, as a static sentence. NULL if they can. */
const char *requests_obstacle(const struct approvals *ap, const struct item *item);

/*
 * Makes item a request, if it is not one. `answered` is called once, later, with a denial, with
 * leave for this once, or to say that a grant now allows a->query, which must last until then.
 */
struct waiter *requests_hold(struct approvals *ap, struct item *item, const struct attempt *a,
			     void (*answered)(void *arg, const struct ask_answer *answer),
			     void *arg);
void requests_withdraw(struct approvals *ap, struct waiter *w); /* The request stays listed. */

/* Ends a request, answering those who wait on it for this once. */
void requests_settle(struct approvals *ap, struct item *item, bool allowed);

/* Takes a request off the list if nobody waits on it and no answer could outlast them. */
void requests_prune(struct approvals *ap, struct item *item);

/* Answers whatever the grants now decide. */
void requests_review(struct approvals *ap);

/* The sentence that tells a client which grant refused it. The caller frees it. */
char *requests_denial(const struct grant *by);

/* In ask.c: adds to a request what only those who asked know of it. */
void ask_describe(const struct approvals *ap, const struct item *item, json_t *request);

json_t *requests_describe(const struct approvals *ap);
