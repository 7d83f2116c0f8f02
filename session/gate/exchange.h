/*
 * One request and its response, whatever the version of HTTP: the Host check, the question, the
 * swap and the swap back. A codec fills `request` and `arriving`, and writes out `request` once it
 * is cleared, and `response` once it has begun.
 */
#pragma once

#include "session/gate/body_filter.h"
#include "session/gate/connection.h"
#include "session/gate/head.h"

/* The most of a body that is held to be searched, signed or captured. */
enum { EXCHANGE_HELD_MAX = 1 << 20 };

struct http_message {
	struct head head, trailers;
	struct evbuffer *body;
	bool begun, ended;
};

enum exchange_state {
	EXCHANGE_GATHERING, /* The body is needed before the question can be put. */
	EXCHANGE_ASKING,
	EXCHANGE_CLEARED,
	EXCHANGE_SETTLED, /* The response is the gate's own. The server has no more part in it. */
	EXCHANGE_BROKEN,  /* The response was cut short, which the client must notice. */
};

struct exchange {
	struct connection *connection;
	enum exchange_state state;
	struct http_message request, arriving, response;
	bool bodiless;      /* The response has no body, whatever its head says. */
	bool owes_continue; /* The codec is to send a 100 itself, and clear this. */
	bool whole;         /* The request's body is all here. */
	bool capture;       /* The response is a login's, whose tokens are for the supervisor. */

	struct question question;
	int64_t asked;
	struct gate_answer *terms; /* Once it is cleared. */
	struct strv secrets;
	struct echoes echoes;
	struct body_filter *filter;
	struct meter *meter; /* If it asks a model. */
	bool awaited;        /* The supervisor knows that the model is at work. */
};

struct exchange *exchange_new(struct connection *c);
void exchange_free(struct exchange *x); /* Accepts NULL. */

/* Call it once request.head is whole. `length` is the body's: -1 if that is not known. */
void exchange_begin(struct exchange *x, int64_t length);

/* Dials if need be. True once the server is there. A failure settles the exchange. */
bool exchange_reach(struct exchange *x);
/* Goes as far as it can. */
void exchange_step(struct exchange *x);

/* Whether more of the request's body, or of the server's, should be read now. */
bool exchange_wants_request(const struct exchange *x);
bool exchange_wants_response(const struct exchange *x);

/* Settles it with a refusal, or breaks it if a response has begun. */
void exchange_refuse(struct exchange *x, enum report report, int status, const char *reason);
