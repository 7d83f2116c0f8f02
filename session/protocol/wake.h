/* Connecting to a session for something that needs its agent, which wakes a hibernated one. */
#pragma once

#include "session/protocol/client.h"

enum { WAKE_RECHECK_MS = 20 };

/* Any member may be NULL. */
struct wake {
	/* With the record's options, and any that are given now. The files are loaded into it. */
	struct settings *settings;
	bool asked; /* By `resume`: the command may be run anew, if nothing better can be done. */
	int (*unlock)(struct settings *settings, int *vault_key, struct err *e);
	void (*notice)(const char *text);
};

/* As client_open. The session does not hibernate by itself while the connection lasts. */
struct client *wake_open(const char *name, struct event_base *loop, const struct wake *how,
			 struct err *e);

/* The same if it is running and answers; otherwise NULL. */
struct client *wake_join(const json_t *record, struct event_base *loop);
