/* What other subcommands need of a hibernated session. */
#pragma once

#include "session/protocol/wake.h"

/* As wake_open, with notices and the passphrase on this terminal. `resuming` may be NULL. */
struct client *hibernate_wake(const char *name, struct event_base *loop, struct settings *resuming,
			      struct err *e);

/* The session's record once it has ended for good. It stays awake for as long as it runs. */
json_t *hibernate_await_end(const char *name, struct err *e);

/* Ends a hibernated session for good. */
int hibernate_stop(const json_t *record, struct err *e);

void hibernate_report(const char *name, const json_t *mark);
