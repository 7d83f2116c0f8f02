/*
 * The approvals module: the grants in force, the requests that wait for the user, and the log of
 * what the sandbox has tried. The broker and egress use it, and it knows them by two hooks alone.
 */
#pragma once

#include "secrets/secret.h"
#include "session/grants/grants.h"
#include "session/supervisor/core/session.h"

TAILQ_HEAD(waiters, waiter);

struct approvals_secrets {
	/* The sandbox's text, or NULL if it could hold a secret's value. Accepts NULL. */
	const char *(*screen)(const struct session *s, const char *text);
	/* Whether q is about a secret that the locked vault holds. */
	bool (*locked)(struct session *s, const struct query *q);
	int (*unlock)(struct session *s, const struct secret *key, struct err *e);
	/* The reply to an `approve` that has to bring a value from another machine, or NULL. */
	json_t *(*await_loan)(struct session *s, const struct query *q, const json_t *args);
};

struct approvals {
	struct session *s;
	struct strv writable; /* Host paths that the sandbox can change. */
	struct grants *grants;
	const struct approvals_secrets *secrets;   /* The broker's. */
	void (*grants_changed)(struct session *s); /* Egress's. */

	/* egress_log.c */
	TAILQ_HEAD(, item) items;
	size_t item_count;
	int64_t last_id;
	unsigned notices;
	struct event *beat; /* Pending only just after a change. */
	bool changed;
	unsigned entries; /* Journalled in this beat. */
	int64_t dropped;

	/* requests.c and ask.c */
	TAILQ_HEAD(, item) queue;
	struct waiters ready;
	LIST_HEAD(, asker) askers;

	/* answers.c */
	struct event *expiry;
	LIST_HEAD(, change) changes;
};

/* Without the broker, nothing can be told from a secret. */
static inline const char *approvals_screen(const struct approvals *ap, const char *text)
{
	return ap->secrets ? ap->secrets->screen(ap->s, text) : NULL;
}
