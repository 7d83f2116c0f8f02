/* What the sandbox has tried, for the egress pane, the journal and the summary. */
#pragma once

#include "session/supervisor/modules/approvals/state.h"

enum item_state { ITEM_SEEN, ITEM_PENDING, ITEM_ALLOWED, ITEM_DENIED, ITEM_BYPASSED };
enum outcome { OUTCOME_ALLOWED, OUTCOME_DENIED, OUTCOME_MISSED, OUTCOMES };

struct attempt {
	struct query query;
	const struct sandbox_program *by; /* May be NULL. */
	const char *action;               /* "git push". Static, or NULL. */
};

/* Every attempt of one kind at one thing. A request is an item that is pending. */
struct item {
	TAILQ_ENTRY(item) link, queue;
	int64_t id, time;
	char *key;
	char *subject;      /* For display. */
	struct query query; /* Its strings are the item's own. */
	enum item_state state;
	bool quiet, announced;
	bool remember;  /* An answer can become a grant. */
	unsigned users; /* An item that is in use, or pending, is never forgotten. */
	struct waiters waiters;

	/* The latest attempt, or while it is pending the first. */
	struct sandbox_program by;
	char *method, *path;
	const char *action;
	char *text, *warning, *reason;

	int64_t count, outcomes[OUTCOMES], unlogged[OUTCOMES], sent, received;
	int64_t offered; /* What its latest held client has written, and the gate keeps back. */
};

void egress_log_open(struct approvals *ap);
void egress_log_close(struct approvals *ap);

/* The attempt's item, which is made if need be, and now shows this attempt. */
struct item *egress_log_item(struct approvals *ap, const struct attempt *a);
struct item *egress_log_find(const struct approvals *ap, int64_t id);
struct item *egress_log_lookup(const struct approvals *ap, const struct query *q);
bool egress_log_knows_host(const struct approvals *ap,
			   const char *host); /* By a connection to it. */
void egress_log_forget(struct approvals *ap,
		       struct item *item); /* Unless it is in use. Accepts NULL. */
void egress_log_show(struct approvals *ap, struct item *item, const struct attempt *a);
void egress_log_set(char **member, const char *text);
void egress_log_changed(struct approvals *ap);

/* An attempt as the members of a journal entry. */
json_t *egress_log_fields(const struct approvals *ap, const struct attempt *a);

/* Journals fields, which it takes, unless entries come too fast. Says whether it did. */
bool egress_log_journal(struct approvals *ap, const char *type, json_t *fields);

/* Counts and journals how an attempt ended, under the type of its kind. */
void egress_log_record(struct approvals *ap, struct item *item, const struct attempt *a,
		       enum outcome how, const char *reason);

/* Tells the user, once for each item. */
PRINTF(3, 4)
void egress_log_announce(struct approvals *ap, struct item *item, const char *fmt, ...);

json_t *egress_log_describe_item(const struct item *item);
json_t *egress_log_describe(const struct approvals *ap);
void egress_log_summarise(struct approvals *ap, json_t *summary);
