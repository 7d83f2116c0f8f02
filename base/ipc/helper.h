/*
 * The life of a helper: one of bellglass's jailed programs, as the process that runs it sees it.
 * It is executed afresh, with no environment and no descriptor but its channel, so it knows only
 * what it is sent. If it dies, hangs or sends nonsense, another takes its place. jailed.h is the
 * helper's own side.
 *
 * A helper is pinged a second after it was last given work or heard from, and has five seconds to
 * answer. So an idle one costs no wake-up.
 */
#pragma once

#include "base/ipc/channel.h"

struct helper_spec {
	const char *program; /* Such as "bellglass-gate". */
	const char *title;   /* For errors: "the gate". */
	const struct handler *handlers;
	/* It is given up after dying this often, each time within a second. 0 is no limit. */
	int deaths_max;

	/* A new process needs its first messages. Those come before the last one's calls fail. */
	int (*started)(void *arg, struct err *e);
	/* The process is gone. `why` is "died" or "hung". May be NULL. */
	void (*lost)(void *arg, const char *why);
	/* No other will come, so calls fail from now on. */
	void (*failed)(void *arg, const struct err *why);
	void (*drained)(void *arg); /* As for a channel. May be NULL. */
};

struct helper;
struct spares;

/* Sets *out before `started` is called, and returns without waiting. On failure *out is NULL. */
int helper_start(struct helper **out, struct event_base *loop, const struct helper_spec *spec,
		 void *arg, struct err *e);

/* The same, but its first process is one of the spares, if they have its program. */
int helper_start_from(struct spares **spares, struct helper **out, struct event_base *loop,
		      const struct helper_spec *spec, void *arg, struct err *e);

/* Kills it without waiting, and fails its calls. Accepts NULL. Not from `started` or `lost`. */
void helper_free(struct helper *h);

/* The present process's channel, which is never NULL. Asking for it counts as giving it work. */
struct channel *helper_channel(struct helper *h);

/* Work also reaches it when this descriptor is readable. Borrows fd; -1 forgets them all. */
void helper_watch(struct helper *h, int fd);

/* From now on, its end is expected: `lost` is called, and it is not replaced. */
void helper_retire(struct helper *h);
bool helper_running(const struct helper *h);

/*
 * For before the event loop runs, and after: waits for one message or reply, or for the helper to
 * be lost. Returns -1 on timeout, and when it is not running.
 */
int helper_pump(struct helper *h, int timeout_ms);
