/*
 * OAuth logins. A token endpoint's responses are captured: the tokens go to the vault, or without
 * one are sealed with the local key, and the agent gets placeholders. A refresh token may be good
 * for one use, so a session refreshes only while it holds the login's lock, and with the token that
 * is stored then.
 */
#pragma once

#include "backends/linux/program.h"
#include "session/supervisor/modules/broker/offers.h"

/* Offers each configured login, as NAME-login and NAME-refresh. */
int logins_open(struct broker *b, struct err *e);
void logins_close(struct broker *b);

/* Keeps a copy of the vault's key, to read what other sessions store. */
int logins_unlock(struct broker *b, const struct secret *key, struct err *e);

/* Takes in what other sessions have stored. */
void logins_refresh(struct broker *b);

/* Whether a program may be one that makes this login or, once it is made, uses it. An unknown one
 * may. */
bool login_concerns(const struct login *l, const struct sandbox_program *by);

/* The login whose token endpoint that program's request may be for. */
struct login *logins_at(const struct broker *b, const struct target *t,
			const struct sandbox_program *by);

enum login_turn {
	LOGIN_GO,
	LOGIN_WAIT,   /* Someone else is refreshing: the hook `ready` follows. */
	LOGIN_LOCKED, /* Someone else has refreshed, and the vault is needed to go on. */
};
enum login_turn login_begin_refresh(struct login *l, int64_t request);

/* That request has ended, however it went. */
void login_end_refresh(struct login *l, int64_t request);

/* Adds the placeholders and the issuer of each login that was made or refreshed here, and stored.
 */
void logins_issued(const struct broker *b, struct strv *texts);

/* What the gate needs to put placeholders in a response. All but the first may be NULL. */
const char *login_name(const struct login *l);
const char *login_token_member(const struct login *l);
const char *login_refresh_placeholder(const struct login *l);

struct login_tokens {
	const struct secret *access, *refresh; /* The second may be NULL. */
	const char *access_placeholder, *refresh_placeholder, *account;
};

/* Keeps the tokens of a request's response, which are the gate's word. False if they are unfit. */
bool login_capture(struct login *l, int64_t request, const struct login_tokens *t);

/* A request that is let through to a token endpoint carries this offer. */
void login_asked_with(struct login *l, int64_t request, const struct offer *o);

/* What tokens that were found in the agent's files do about a stored login. */
enum login_claim {
	LOGIN_YIELDS, /* But a key that differs from the stored one stays in its file. */
	LOGIN_ASKS,
	LOGIN_REPLACES, /* At the session's end, on the user's word. */
};

/* Keeps such tokens. False if they must stay in the file. */
bool logins_take(struct broker *b, const char *name, const struct login_tokens *t,
		 enum login_claim claim);

void logins_names(const struct broker *b, struct strv *names);
