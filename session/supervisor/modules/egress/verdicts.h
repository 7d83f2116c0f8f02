/* How a connection, a request and each secret in it come to be allowed, denied or held. */
#pragma once

#include "session/supervisor/modules/approvals/egress_log.h"
#include "session/supervisor/modules/egress/state.h"

/* One of the gate's connections. */
struct flow {
	LIST_ENTRY(flow) link;
	int64_t id;
	struct item *item;
	struct query query; /* For the connection as a whole. */
	struct sandbox_program by;
	const char *action;
	bool admitted;                /* It was allowed, and has not been told to close. */
	bool excused;                 /* For once, or by --unanswered: it needs no grant. */
	bool inspected;               /* Nothing passes but requests that were asked about. */
	struct grant_id relies_on[3]; /* For its address, and its latest request and secret. */
	int64_t sent, received;
	struct login *login; /* Whose token endpoint its latest captured request was for. */
	int64_t refreshing;  /* Its latest request that took that login's lock. */
};
enum { FOR_ADDRESS, FOR_REQUEST, FOR_SECRET };

/* A gate_connect or a gate_request, on its way through its checks. */
struct question {
	LIST_ENTRY(question) link;
	struct egress *g;
	int64_t id;
	uint32_t call;
	struct flow *connection;
	struct gate_request *request; /* NULL for a connection. */
	size_t passed;          /* Checks so far: the host or the path, and then each secret. */
	bool counted;           /* This check is in its item's count. */
	struct attempt attempt; /* The present check. */
	struct item *item;      /* The same, where it has an item. */
	struct waiter *waiter;  /* While the user is asked. */
	bool fetching;          /* While a secret's command runs, or another refreshes a login. */
};

/* Takes a question as far as it goes. It is answered and freed in the end. */
void verdicts_pursue(struct question *q);
void verdicts_refuse(struct question *q, const char *why);
void verdicts_drop(struct question *q); /* Its client has gone. */
void verdicts_address(struct egress *g, struct flow *c, uint32_t call,
		      const union address *address);

/* Whether a connection to that name, on some port, would be allowed with no question. */
bool verdicts_allows_name(const struct egress *g, const char *name);
