/* module.c hibernates a session, idle.c says when, and waking.c takes up an earlier run. */
#pragma once

#include "secrets/secret.h"
#include "session/supervisor/core/session.h"

struct hibernation {
	struct secret
		*environment; /* As the supervisor was given it: strings, each with its NUL. */
	json_t *woke_from;    /* The mark, until what it needed has been removed. */
	struct event *tidying;

	bool saving, frozen, by_itself;
	struct call *call; /* Who asked, if anyone. */
	unsigned uses;     /* s->uses when the saving began. */

	int64_t evictions; /* That the session has come back from, since the user last started it.
			    */

	struct event *tick;
	unsigned quiet_ticks;
	bool gave_up; /* Until the session is next used. */
	struct {
		int64_t cpu_ms;
		size_t bytes;
		unsigned uses;
	} last;
};

/* Saves the memory and ends the session, or else leaves it running. `call` may be NULL. */
void hibernation_begin(struct session *s, struct call *call);

/* Why the session could not hibernate now without cutting something off, or NULL. */
const char *hibernation_obstacle(const struct session *s);

void idle_start(struct session *s);

int waking_save_environment(const struct session *s, struct err *e);
void waking_finish(struct session *s); /* The agent runs. */
