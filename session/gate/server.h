/* The inside of the gate process: its state, and its talk with the supervisor. */
#pragma once

#include <sys/queue.h>

#include "session/config/routes.h"
#include "session/gate/keyring.h"
#include "session/gate/resolver.h"
#include "session/gate/session_keys.h"
#include "session/gate/synthetic.h"
#include "session/gate/tls.h"

enum { QUESTION_BUCKETS = 1024, RECENT_NOTICES = 32 };

/* Shared with later gate processes, through a mapping that the supervisor never reads. */
struct legacy {
	int64_t questions;
	struct name_table names;
};

struct server_plan {
	const struct routes *options;
	const struct session_keys *identity;
	struct legacy *legacy;
	bool trusted; /* The sandbox has been given the CA. */
};

/* Zero is unasked. */
struct question {
	int64_t id;
	json_t *answer;
	bool waiting, held;
	struct event *owner;
	LIST_ENTRY(question) bucket;
};

struct server {
	struct server_plan plan;
	struct event_base *loop;
	struct jsonl *channel;
	struct synthetic names;
	struct keyring keys;
	struct resolver resolver;
	struct tls tls;
	bool ipv6;

	LIST_HEAD(, question) questions[QUESTION_BUCKETS];
	LIST_HEAD(, intake) intakes;
	LIST_HEAD(, connection) connections;
	LIST_HEAD(, connection) unreported; /* Those whose byte counts have moved. */
	size_t connection_count, connection_max;
	struct event *report_timer;

	struct {
		unsigned char digest[crypto_shorthash_BYTES];
		int64_t until;
	} recent[RECENT_NOTICES];
	size_t notices;
};

/* Enters the jail, and serves the channel on sock until it closes. */
_Noreturn void server_run(const struct server_plan *plan, int sock);

/* These take body. */
void server_tell(struct server *s, const char *type, json_t *body);
void server_ask(struct server *s, struct question *q, struct event *owner, const char *type,
		json_t *body);

/* Whether the supervisor is so far behind that no new work should be taken on. */
bool server_congested(const struct server *s);

/* server_tell for what the sandbox can cause without limit: one a second for each `subject`. */
void server_mention(struct server *s, const char *subject, const char *type, json_t *body);

/* Drops the answer, or withdraws the question if there is none yet. */
void server_forget(struct server *s, struct question *q);

/* NULL if the answer allows; otherwise the reason. */
const char *server_objection(const struct question *q);

json_t *server_address(const union address *a);
