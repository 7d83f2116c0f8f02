/*
 * The secrets that a session offers as placeholders. The supervisor holds the values of these
 * alone, and the gate gets each when its first use is allowed.
 */
#pragma once

#include "secrets/secret.h"
#include "session/supervisor/modules/broker/state.h"

/* Rules, parsed once, since every request meets them all. */
struct rules {
	struct rule *items;
	size_t count, room;
};
void rules_add(struct rules *rules, const char *text); /* Passes over one that does not parse. */

struct offer {
	struct offer *next;
	struct broker *broker;
	char *name, *placeholder;
	char *header;          /* NULL for the usual one. */
	const char *parameter; /* Of a query, where it is swapped too. From the settings. */
	struct strv also;      /* Further placeholders, from the workspace's files. */
	struct strv variables; /* Each gets the placeholder. */
	struct strv hosts;     /* Rules, as rule_show gives them. See offer_add_host. */
	struct rules rules;    /* The same, parsed. */
	json_t *entry;         /* From the vault, or NULL for a variable of the caller's. */
	struct login *login;   /* If it is one of a login's tokens. */
	bool in_query, in_body;
	bool revealed;  /* The sandbox has the value itself. */
	bool found;     /* In a file of the workspace: see found.h. It has no variables. */
	bool ambiguous; /* Its placeholder stands for another value too, so it is not swapped. */

	struct secret *value;   /* NULL while it is locked, or its command has yet to run. */
	struct secret *command; /* Of a command-valued entry. */
	struct secret_job *job;
	bool delivered; /* The gate has the value. */
};

void offers_close(struct broker *b);
struct offer *offers_add(struct broker *b, const char *name);
struct offer *offers_find(const struct broker *b, const char *name);
void offer_add_host(struct offer *o, const char *rule);
void offer_set_hosts(struct offer *o, const struct strv *rules);

/* The sandbox's text, or NULL if it could hold a secret's value. Accepts NULL. */
const char *offers_screen(const struct session *s, const char *text);

/* Whether a jail's placeholder and value are fit for a header: one line each, and not too long. */
bool offer_is_credential(const char *placeholder, const struct secret *value);

const char *offer_header(const struct offer *o);

/* Whether an offer belongs to a host and port; and, with a method, whether to that request. */
bool offer_covers(const struct offer *o, const struct target *t);

/* Whether q is about a secret that the locked vault holds. Tries the keyring. */
bool offers_locked(struct session *s, const struct query *q);

/* Opens every offered entry. */
int offers_unlock(struct session *s, const struct secret *key, struct err *e);

/* Allows its use at one of its hosts, or at them all, for this session. */
int offer_grant_at(const struct offer *o, const char *rule, const char *origin, struct err *e);
int offer_grant(const struct offer *o, const char *origin, struct err *e);

/* Takes a new value. The gate learns the present placeholder too. */
void offer_set_value(struct offer *o, struct secret *value);

/* Tells the gate of a change to its placeholders. */
void offer_update(const struct offer *o);

/* Tells a new gate process the placeholders, and the values that the last one had. */
void offers_introduce(struct broker *b);

/* Gives the gate a value. Returns 1, or 0 if a command runs first: the hook `ready` follows then.
 */
int offer_deliver(struct offer *o, struct err *e);
