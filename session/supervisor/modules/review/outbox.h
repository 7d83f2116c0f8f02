/* Messages on their way to the agent. Each is typed, gets its prompt's checkpoint, and is entered.
 */
#pragma once

#include "session/supervisor/core/session.h"

enum { OUTBOX_TEXT_MAX = 1 << 20 };

typedef void outbox_done(void *arg, const struct err *why); /* `why` is NULL once it is entered. */

struct outbox *outbox_new(struct session *s);
void outbox_free(struct outbox *o); /* Fails what is left. */

/* Copies the texts. `label` is for the checkpoint. `done` is called once, and maybe at once. */
void outbox_send(struct outbox *o, const char *text, const char *label, outbox_done *done,
		 void *arg);

/* Whether the session's command is an agent that has a profile, rather than any program. */
bool outbox_has_agent(const struct session *s);
