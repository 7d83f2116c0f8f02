/*
 * The gate, as the supervisor sees it: a forked, jailed process that serves the sandbox's
 * listeners. It decides nothing. It asks, and whatever has no answer goes nowhere. It parses
 * hostile bytes, so what it says is untrusted text. Messages are JSON objects with a "type".
 *
 * QUESTIONS have an `id`, never reused in a session, and get one gate_answer each, at once or
 * later. Every answer has `allow`, and if false a `reason`: one sentence, which the client is
 * shown. `host` is a lower-case ASCII name with no last dot, or an address without brackets.
 *
 *   connect  {host, port, from, to?, literal, private?, proxied?}   A new connection, whose number
 * is this id. For a literal address, `private` says which kind it is, if it is one. `proxied`: it
 * would go through the upstream proxy, whose job the address check is. Answer: {terminate?,
 * http_only?, secrets?, alias?} terminate  Open its TLS, so that its requests are asked about.
 *              http_only  Refuse whatever cannot be read as requests. For method and path rules.
 *              secrets    The names of the secrets that belong to this host, approved or not.
 *              alias      {host, port}: the name stands for that server, which is dialled
 * unchecked, verified and named in Host. If it is on loopback, secrets need no TLS. address
 * {connection, host, port, address, private}   An allowed name has only private addresses. May this
 * one be dialled? Not asked for --connect-to or for a literal. request  {connection, host, port,
 * tls, method, path, query, secrets, stray}   Asked for every request that is visible, plain HTTP
 * included. `path` is normalised (path.h); `query` may hold the agent's own tokens. `secrets` names
 * those of this host whose placeholders stand where they may be swapped: allowing the request swaps
 * them all, so send their values first. `stray` names placeholders that were seen and will not be
 * swapped. `ambiguous` is true if servers differ on which path is meant (%2F, backslash, "..;").
 *            Answer: {capture?, respond?}
 *              capture    Hold the response back, and ask `response`.
 *              respond    {status, body}: answer with this JSON text, and send nothing upstream.
 *   response {connection, request, status, sealed}   A captured body, decompressed, for
 *            gate_unseal. Answer: {body?}, the text that the client gets in its place.
 *
 * EVENTS need no answer.
 *
 *   ca       {pem}   The session's CA certificate, in reply to `ca`.
 *   lookup   {name, record, protocol, from}   A DNS query, answered locally, over "udp" or "tcp".
 *   seen     {connection, protocol, method?, path?, query?, sent}   A held client has spoken.
 *            `protocol` is "tls", "http", "ssh", "postgres" or "tcp".
 *   missed   {id}   That question is void: its client gave up, or its connection was closed.
 *   refused  {connection?, host, port, why, reason}   The gate's own refusal, after an allow or
 * with no question. `why`: "sni", "host", "protocol", "certificate", "unreachable", "limit".
 *   traffic  {connection, sent, received}   Totals so far, at most twice a second.
 *   closed   {connection, sent, received}   The last word on every connection that was asked about.
 *   udp      {host, port, from, to}   A datagram that went nowhere. Repeats are thinned out.
 *
 * COMMANDS go through gate_send.
 *
 *   ca       {}   Make the CA certificate: a few ms, the only eager use of OpenSSL. It holds for
 *            every later process. From then on a denied TLS client gets a 403 with the reason
 *            rather than a bare alert.
 *   hold     {id}   That question waits for the user. From now on, a client that hangs up is
 * missed. secret   {name, placeholder, also?, header?, query?, body?, sigv4?, sealed?}   Adds or
 * replaces one. `also` lists further placeholders for it. `header` defaults to Authorization.
 * `query` and `body` opt in to those places. `sigv4` marks an AWS secret key: what was signed with
 * the placeholder is signed again. `sealed` is from gate_seal. A placeholder as long as its value
 * keeps Content-Length. close    {connection}   Ends a live connection, as when its grant is
 * revoked.
 */
#pragma once

#include "backends/sandbox/sandbox.h"
#include "session/config/settings.h"

struct gate;

struct gate_handlers {
	void (*message)(void *arg, const char *type, json_t *body); /* Borrowed. */
	/* The process is gone with its connections and questions. gate_start makes another. */
	void (*died)(void *arg, const char *why);
};

/* Holds what outlasts a process: the CA, the sealing key, synthetic addresses and listeners. */
struct gate *gate_new(struct event_base *loop, const struct settings *settings,
		      const struct gate_handlers *on, void *arg, struct err *e);

/*
 * Forks the process and returns without waiting. It knows no secret yet. It gets a copy of the
 * supervisor's memory, so keep keys in pages marked MADV_WIPEONFORK.
 */
int gate_start(struct gate *g, struct err *e);

/* Has this process and every later one serve the listeners, which must outlive them. */
void gate_listen(struct gate *g, const struct listener *listeners, size_t count);

/* Take body, which may be NULL. Do nothing while there is no process. */
void gate_send(struct gate *g, const char *type, json_t *body);
void gate_answer(struct gate *g, int64_t id, json_t *body);

/* Runs the handlers for what arrives next, outside the loop. -1 on timeout or with no process. */
int gate_pump(struct gate *g, int timeout_ms);

/* Ends the process, after the handlers have had the `closed` of each connection. */
void gate_stop(struct gate *g);
void gate_free(struct gate *g); /* Accepts NULL. */

/* A value sealed to the session's key, as a JSON string. */
json_t *gate_seal(const struct gate *g, const void *value, size_t size);

/* The reverse, NUL-ended and for sodium_free. NULL if it does not open. */
char *gate_unseal(const struct gate *g, const json_t *sealed, size_t *size);

/* A message's `from` and `to`, for sandbox_who. */
bool gate_from(const json_t *body, struct sockaddr_storage *out);
bool gate_to(const json_t *body, struct sockaddr_storage *out);

/* The PEM text of every --upstream-ca and of the caller's own CA variables, for the bundle. */
const char *gate_extra_roots(const struct gate *g);
