/*
 * Grants: every rule and answer that is in force, and the decision that they give. Those for the
 * session are stored in its directory, and those for always in a file of the project's own.
 */
#pragma once

#include <sys/queue.h>

#include "base/js.h"
#include "session/policy/rule.h"

#define GRANTS_FILE "grants.json" /* In a session's directory. */

/* What the sandbox calls a base URL's host, when that is the host's own loopback. */
#define HOST_ALIAS "host.bellglass.internal"

enum verdict {
	VERDICT_ASK,
	VERDICT_ALLOW,
	VERDICT_DENY,
	VERDICT_QUIET, /* Denied without a word, unless something allows it. */
};

enum scope { SCOPE_ONCE, SCOPE_SESSION, SCOPE_ALWAYS, SCOPE_CONFIG };

struct grant_id {
	char text[24]; /* Empty for none. */
};

struct grant {
	TAILQ_ENTRY(grant) link;
	struct grant_id id;
	enum verdict verdict;
	enum scope scope;
	const char *kind;    /* "net", "secret", or the kind of another request. */
	const char *subject; /* A secret's name or a request's subject. NULL for net. */
	struct rule rule;    /* With an empty host for the other kinds. */
	const char *origin;
	int64_t expires; /* As clock_wall_ms counts, or 0. */
};

struct query {
	const char *kind, *subject;
	struct target target; /* With a NULL host for kinds that have no rule. */
};

struct decision {
	enum verdict verdict;
	const struct grant *by; /* NULL if it is to ask. Lasts until the grants change. */
	bool inspect;           /* For a connection: each of its requests needs a decision too. */
};

struct grants;

/* session_dir is borrowed, and may be -1. */
struct grants *grants_open(const char *project, int session_dir, struct err *e);
void grants_free(struct grants *g); /* Accepts NULL. */

/* From now on, a change fails with EWOULDBLOCK while another process is storing one. */
void grants_never_wait(struct grants *g);

static inline void grants_drop(struct grants **g)
{
	grants_free(*g);
}
#define AUTO_GRANTS __attribute__((cleanup(grants_drop)))

/* Copies and stores a grant. It takes the place of an answer of its scope about the same thing. */
const struct grant *grants_add(struct grants *g, const struct grant *model, struct err *e);

/* Adds one that settings give, with its rule as text. */
int grants_configure(struct grants *g, struct grant model, const char *rule, struct err *e);

/* Stores or takes back an "always" answer for the sessions that any project starts from now on. */
int grants_set_everywhere(const struct grants *g, const struct grant *model, bool wanted,
			  struct err *e);

/* Also takes it back from every project. */
int grants_remove(struct grants *g, const char *id, struct err *e);

/* Drops what has expired and reads what other processes have stored. Says if anything changed. */
bool grants_refresh(struct grants *g);
int64_t grants_next_expiry(const struct grants *g); /* 0 if none. */

const struct grant *grants_find(const struct grants *g, const char *id);
const struct grant *grants_next(const struct grants *g, const struct grant *previous);
struct decision grants_decide(const struct grants *g, const struct query *q);

bool grant_same_target(const struct grant *a, const struct grant *b);
json_t *grant_describe(const struct grant *grant);
json_t *grants_describe(const struct grants *g);

/* "example.org (--allow)", for messages. The caller frees it. */
char *grant_cite(const struct grant *grant);

const char *scope_name(enum scope scope);
int scope_parse(const char *name, enum scope *out, struct err *e);
