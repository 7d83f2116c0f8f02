/* What login.c, login_store.c and login_refresh.c share. */
#pragma once

#include "session/supervisor/modules/broker/login.h"

enum { LOGIN_RETRY_MS = 50 };

struct login {
	struct login *next;
	struct broker *broker;
	char *name;
	const char *origin;
	/* As configured. Stored tokens keep those that they came with, and gain a profile's. */
	struct strv hosts, endpoints, profile_hosts;
	struct rules watched; /* The endpoints, configured and stored. */
	struct strv clients;  /* The programs that use it besides those that make it. */
	bool for_all;         /* The user has named it for this session. */
	struct strv programs; /* Those that make this login. With none, any program does. */
	const char *member;   /* With one, the endpoint issues a key that is never refreshed. */
	const char *from; /* The login whose token gets a new key there, which needs no leave. */
	struct offer *access, *refresh;
	json_t *entry;  /* Describes the tokens in use, and is the stored one unless they are apart.
			 */
	bool local;     /* They are stored under the local key, and not in the vault. */
	bool apart;     /* They are this session's alone. */
	bool unstored;  /* They wait for another process to finish writing the vault. */
	bool captured;  /* Tokens have been taken in during this session. */
	unsigned count; /* Of new logins in this session. */
	int lock;
	int64_t refreshing; /* The request that holds the lock, or 0. */
	int64_t vouched;    /* A request for a key that a stored login has made, or 0. */
	struct event *retry, *overdue;
};

/* login_store.c */
void login_watch_endpoints(struct login *l);
void login_set_placeholder(struct offer *o, const char *placeholder); /* NULL changes nothing. */
void login_adopt(struct login *l, json_t *entry); /* Takes it. The offers then have no values. */

/* e->code is ENOENT if there is none. One that the local key cannot open counts as none. */
json_t *login_find_stored(const struct login *l, struct err *e);
void login_follow(struct login *l, json_t *stored);
void login_follow_stored(struct login *l); /* If another session has changed it. */
void login_store(struct login *l, bool may_wait);

/* login_refresh.c */
void login_add_timers(struct login *l);
void login_let_go(struct login *l); /* Of the lock. */
