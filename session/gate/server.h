/* The gate's state, and its questions to the supervisor. */
#pragma once

#include <sys/queue.h>

#include "base/dict.h"
#include "session/gate/keyring.h"
#include "session/gate/resolver.h"
#include "session/gate/routing.h"
#include "session/gate/synthetic.h"
#include "session/gate/tls.h"

/* Zero is unasked. */
struct question {
	int64_t id; /* 0 for one that is never held. */
	struct gate_answer *answer;
	bool waiting, held;
	struct event *owner;
	LIST_ENTRY(question) link;
};

struct server {
	struct event_base *loop;
	struct channel *channel;
	struct gate_setup *setup;
	struct secret *seal_pair;
	struct synthetic names;
	struct keyring keys;
	struct resolver resolver;
	struct tls tls;
	bool ipv6;
	int pipe[2]; /* For splicing. */

	int64_t last_id;
	LIST_HEAD(, question) questions; /* Those that wait. */
	LIST_HEAD(, record_job) record_jobs;
	size_t record_job_count;
	LIST_HEAD(, intake) intakes;
	LIST_HEAD(, connection) connections;
	LIST_HEAD(, connection) unreported; /* Those whose byte counts have moved. */
	size_t connection_count, connection_max;
	struct event *report_timer;

	struct dict quiet_until; /* For each subject that was mentioned lately. */
};

/* Wakes owner when q is held, and when it has its answer. */
void server_ask(struct server *s, struct question *q, int64_t id, struct event *owner,
		struct message m);

/* Drops the answer, or withdraws the question if there is none yet. */
void server_forget(struct server *s, struct question *q);

/* Whether the supervisor is so far behind that no new work should be taken on. */
bool server_congested(const struct server *s);

/* Sends what the sandbox can cause without limit: one message a second for each `subject`. */
void server_mention(struct server *s, const char *subject, struct message m);

/* The name that an address stands for, or else the address itself. */
struct endpoint server_destination(const struct server *s, const union address *a);
