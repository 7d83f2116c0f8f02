/* Where the workspace's repository is, what it had at the start, and what the worker says of it. */
#pragma once

#include "base/dict.h"
#include "session/supervisor/core/session.h"
#include "session/worker/messages.h"

struct git_state {
	json_t *start; /* As in git.json, or NULL. */
	char *start_text;
	bool started;        /* The agent may have run. */
	json_t *topic;       /* NULL until the worker has looked. */
	struct dict commits; /* Those that need no entry in the journal any more. */

	struct operation *waiting; /* The one that waits for git on the host, or NULL. */
	bool stopped;              /* The event loop will not run again for another. */
};

/* Fills in the worker's set-up: once, and then the part that each new worker may get differently.
 */
void git_state_open(struct session *s, struct git_place *place);
void git_state_update(struct session *s, struct git_place *place);
void git_state_close(struct session *s, struct git_place *place);

/* A module's `start`: the branches count as the host's only if they are read before that. */
int git_state_await(struct session *s, struct err *e);

/* For WORKER_GIT_START and WORKER_GIT. */
void git_state_started(struct session *s, const char *json);
void git_state_changed(struct session *s, const char *json);

json_t *git_state_describe(struct session *s); /* The topic. */
