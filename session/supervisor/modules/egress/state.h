/* The egress module: it runs the gate, and answers its questions from approvals and the broker. */
#pragma once

#include "session/gate/messages.h"
#include "session/supervisor/modules/broker/login.h"

struct egress {
	struct session *s;
	struct approvals *approvals;
	struct broker *broker;
	LIST_HEAD(, flow) flows;
	void *flows_by_id; /* A tsearch tree. */
	LIST_HEAD(, question) questions;
	LIST_HEAD(, unidentified) unidentified;
	size_t unidentified_count;

	struct helper *gate; /* NULL with no network. */
	const char *lost;    /* What became of the last one. */
	struct err failure;  /* Why there will be no other. */
	bool stopping;

	/* What outlasts a gate. */
	struct secret *seal_pair, *ca_key;
	char *ca; /* The session's certificate, from when the first gate has made it. */
	int names;
	struct routes routes;
	struct buf roots;
	struct listener listeners[LISTENERS_MAX];
	size_t listener_count;
};
