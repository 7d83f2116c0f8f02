/* Keeps a message of the gate's until the sandbox has said which program it is about. */
#pragma once

#include "session/supervisor/modules/egress/state.h"

/* *by is zero if that cannot be told. */
typedef void identified_fn(struct egress *g, struct message *m, const struct sandbox_program *by);

/* Takes m's body, which holds origin. `connection` is the one that m opens, or 0. */
void identify(struct egress *g, struct message *m, int64_t connection, int protocol,
	      const struct gate_origin *origin, identified_fn *then);

/* Goes on without the program: for one connection, or with 0 for every message. */
void identify_give_up(struct egress *g, int64_t connection);
