/*
 * Asking the user. A request is listed in the topic `pending`, journalled, and answered with the
 * operations `approve` and `deny`, or by --unanswered and --hold-for. `--unanswered allow` denies
 * what is asked here. Each request is also a row of the egress pane, under the same id.
 */
#pragma once

#include "session/supervisor/core/session.h"

struct ask_answer {
	bool allowed;
	bool lasting;    /* It holds for the session or for always, and not only for this once. */
	const char *why; /* For a denial: who refused, as a sentence for the sandbox's program. */
	bool unanswered; /* It is denied only because the user has not answered, or was not asked.
			  */
};

/* Everything is copied. */
struct ask {
	const char *kind;    /* "publish", "host-port", "command"... */
	const char *subject; /* What is wanted, in a few words: "port 3000". */
	const char *host;    /* May be NULL. */
	int port;
	const char *text;    /* The question, if "PROGRAM wants SUBJECT" will not do. */
	const char *warning; /* May be NULL. */
	const char *id;      /* If not NULL, tells it from others in place of the subject. */
	const char *action;  /* For a headless denial, if the subject will not do. May be NULL. */
	const char *diff;    /* If not NULL, the subject is a path, and this would happen to it. */
	const char *flag;    /* The option that would allow it, for a headless denial; or NULL. */
	const struct sandbox_program *by; /* May be NULL. */

	/*
	 * If set, an answer for the session or for always settles later requests of the same kind
	 * and subject, and is listed as a grant. Otherwise every answer counts once.
	 */
	bool remember;

	/* Called exactly once unless withdrawn, maybe before ask_user returns. */
	void (*answered)(void *arg, const struct ask_answer *answer);
	void *arg;
};

/* Open requests of one kind and subject are merged, and one answer goes to them all. */
void ask_user(struct session *s, const struct ask *ask);

/* Stops waiting on what was asked with arg (NULL: with any), without calling it back. */
void ask_withdraw(struct session *s, void *arg);
