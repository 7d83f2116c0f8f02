/*
 * What the supervisor and the gate say to each other. The gate serves the sandbox's listeners and
 * decides nothing: it asks, and whatever has no answer goes nowhere. It parses hostile bytes, so
 * the supervisor checks what it says. A `sealed` text is a box for gate_setup's key pair, as
 * secrets/seal.h makes them, or is empty.
 */
#pragma once

#include "backends/sandbox/sandbox.h"
#include "base/ipc/channel.h"
#include "secrets/tokens.h"
#include "session/config/routes.h"

enum { GATE_CA_KEY_SIZE = 32, GATE_NAMES_SIZE = 9 << 20 };
enum { GATE_PATH_MAX = 256 << 10, GATE_QUERY_MAX = 1024, GATE_TOKENS_MAX = TOKENS_RESPONSE_MAX };

LAYOUT(endpoint, FIELD(host), FIELD(port))
LAYOUT(route, FIELD_STRUCT(from, endpoint), FIELD_STRUCT(to, endpoint))
LAYOUT(proxy, FIELD_STRUCT(at, endpoint), FIELD(credentials), FIELD_STRUCT(fault, err))
LAYOUT(routes, FIELD_LIST(routes, route, 1 << 16), FIELD_STRUCT(secure_proxy, proxy),
       FIELD_STRUCT(plain_proxy, proxy), FIELD(no_proxy))

/* To the gate. */

/* Its first message. Every gate of a session gets the same keys and names. */
struct gate_setup {
	struct descriptor seal_pair, ca_key; /* Pipes. The CA's key is a P-256 scalar. */
	struct descriptor names; /* A memfd for the synthetic addresses, which only gates read. */
	struct routes routes;    /* The proxies' credentials are sealed. */
	const char *roots;       /* PEM, to trust beside the system's. */
	struct strv conversation_headers;
};
LAYOUT(gate_setup, FIELD(seal_pair), FIELD(ca_key), FIELD(names), FIELD_STRUCT(routes, routes),
       FIELD(roots), FIELD(conversation_headers))

struct gate_listen {
	enum listener_kind kind;
	struct descriptor socket;
};
LAYOUT(gate_listen, FIELD(kind), FIELD(socket))

/* Adds or replaces one. A placeholder as long as its value keeps Content-Length. */
struct gate_secret {
	const char *name, *placeholder, *header;
	struct strv also;       /* Further placeholders for it. */
	bool in_query, in_body; /* It may be swapped there too. */
	bool sigv4;         /* An AWS key: what was signed with the placeholder is signed again. */
	const char *sealed; /* The value, once a use of it has been allowed. */
	const char *parameter; /* If not empty, it may be swapped in that one of the query. */
};
LAYOUT(gate_secret, FIELD(name), FIELD(placeholder), FIELD(header), FIELD(also), FIELD(in_query),
       FIELD(in_body), FIELD(sigv4), FIELD(sealed), FIELD(parameter))

/* That question waits for the user. From now on, a client that hangs up is missed. */
struct gate_hold {
	int64_t id;
};
LAYOUT(gate_hold, FIELD(id))

/* Ends a live connection, as when its grant is revoked. */
struct gate_close {
	int64_t connection;
};
LAYOUT(gate_close, FIELD(connection))

/* Resets every connection. */
LAYOUT_EMPTY(gate_reset)

/* A call. It is `done` once the listeners are drained and every connection is closed. */
LAYOUT_EMPTY(gate_stop)

/* Questions: the gate's calls. Each gets a gate_answer, at once or later. */

struct gate_answer {
	bool allow;
	const char *reason; /* If not: one sentence, which the client is shown. */

	/* To gate_connect. */
	bool terminate;      /* Open its TLS, so that its requests are asked about. */
	bool http_only;      /* Refuse whatever cannot be read as requests. */
	struct strv secrets; /* Those that belong to this host, approved or not. */
	/* If set, the server that the name stands for. It is dialled unchecked, and on the loopback
	 * secrets need no TLS. */
	struct endpoint alias;

	/* To gate_request. With a login's name, the response's tokens go to gate_tokens. */
	const char *login;
	const char *token_member;        /* That has the access token, if not the usual one. */
	const char *refresh_placeholder; /* The one that the agent has already, if any. */
};
LAYOUT(gate_answer, FIELD(allow), FIELD(reason), FIELD(terminate), FIELD(http_only), FIELD(secrets),
       FIELD_STRUCT(alias, endpoint), FIELD(login), FIELD(token_member), FIELD(refresh_placeholder))

/* A socket's two addresses, for sandbox_who. `to` is empty if it is not known. */
struct gate_origin {
	struct endpoint from, to;
};
LAYOUT(gate_origin, FIELD_STRUCT(from, endpoint), FIELD_STRUCT(to, endpoint))

struct gate_connect {
	int64_t id; /* Of the question, and from then on of the connection. */
	struct endpoint wanted;
	struct gate_origin origin;
	bool proxied; /* It would go through the upstream proxy, whose job the address check is. */
};
LAYOUT(gate_connect, FIELD(id), FIELD_STRUCT(wanted, endpoint), FIELD_STRUCT(origin, gate_origin),
       FIELD(proxied))

/* An allowed name has only private addresses. May this one be dialled? */
struct gate_address {
	int64_t connection;
	struct endpoint address;
};
LAYOUT(gate_address, FIELD(connection), FIELD_STRUCT(address, endpoint))

/* May a name server be asked for this host's SRV, TXT or MX records? It is never held. */
struct gate_records {
	struct endpoint owner;
};
LAYOUT(gate_records, FIELD_STRUCT(owner, endpoint))

struct request_line {
	const char *method;
	char *path;                 /* Normalised: see session/policy/url.h. */
	char query[GATE_QUERY_MAX]; /* Its start. It may hold the agent's own tokens. */
	bool ambiguous;             /* Servers differ on which method or path is meant. */
};
LAYOUT(request_line, FIELD_MAX(method, GATE_PATH_MAX), FIELD_MAX(path, GATE_PATH_MAX), FIELD(query),
       FIELD(ambiguous))

/* Asked for every request that is visible, plain HTTP included. */
struct gate_request {
	int64_t id, connection;
	struct request_line line;
	struct strv secrets; /* Allowing it swaps them all, so their values must be sent first. */
	struct strv stray;   /* Those whose placeholders were seen, and will not be swapped. */
	char conversation[128]; /* From the first of gate_setup's headers that it has. */
};
LAYOUT(gate_request, FIELD(id), FIELD(connection), FIELD_STRUCT(line, request_line),
       FIELD_MAX(secrets, 4096), FIELD_MAX(stray, 4096), FIELD(conversation))

/* A login's response waits for the answer. The texts are empty for what it does not hold. */
struct gate_tokens {
	int64_t connection, request;
	char *sealed_access, *sealed_refresh;
	char *access_placeholder, *refresh_placeholder; /* What the client gets in their place. */
	char *account;
};
LAYOUT(gate_tokens, FIELD(connection), FIELD(request), FIELD_MAX(sealed_access, GATE_TOKENS_MAX),
       FIELD_MAX(sealed_refresh, GATE_TOKENS_MAX), FIELD_MAX(access_placeholder, GATE_TOKENS_MAX),
       FIELD_MAX(refresh_placeholder, GATE_TOKENS_MAX), FIELD_MAX(account, GATE_TOKENS_MAX))

/* From the gate, with no answer. What the sandbox can cause without limit is thinned out. */

/* The session's CA certificate, after gate_setup. */
struct gate_ca {
	const char *pem;
};
LAYOUT(gate_ca, FIELD_MAX(pem, 8192))

/* A DNS query, which the gate has answered itself. */
struct gate_lookup {
	struct endpoint name;
	struct gate_origin origin;
	const char *record;
	bool tcp;
};
LAYOUT(gate_lookup, FIELD_STRUCT(name, endpoint), FIELD_STRUCT(origin, gate_origin),
       FIELD_MAX(record, 16), FIELD(tcp))

/* A datagram that went nowhere. */
struct gate_udp {
	struct endpoint wanted;
	struct gate_origin origin;
};
LAYOUT(gate_udp, FIELD_STRUCT(wanted, endpoint), FIELD_STRUCT(origin, gate_origin))

/* A held client has written this many bytes. The line is empty unless they are HTTP/1. */
struct gate_seen {
	int64_t connection, sent;
	struct request_line line;
};
LAYOUT(gate_seen, FIELD(connection), FIELD(sent), FIELD_STRUCT(line, request_line))

/* That question is void: its client gave up, or its connection was closed. */
struct gate_missed {
	int64_t id;
};
LAYOUT(gate_missed, FIELD(id))

/* The gate's own refusal, after an allow or, with no connection, before any question. */
struct gate_refused {
	int64_t connection;
	struct endpoint wanted;
	bool unreachable; /* The server is at fault, and nothing was denied. */
	char reason[512];
};
LAYOUT(gate_refused, FIELD(connection), FIELD_STRUCT(wanted, endpoint), FIELD(unreachable),
       FIELD(reason))

/* Totals so far, at most twice a second, and once more when it is closed. */
struct gate_traffic {
	int64_t connection, sent, received;
	bool closed;
};
LAYOUT(gate_traffic, FIELD(connection), FIELD(sent), FIELD(received), FIELD(closed))

/* A model was asked (1) or has answered (-1), and its server has reported these tokens. */
struct gate_model {
	int awaited;
	int64_t input, cached, output;
};
LAYOUT(gate_model, FIELD(awaited), FIELD(input), FIELD(cached), FIELD(output))
