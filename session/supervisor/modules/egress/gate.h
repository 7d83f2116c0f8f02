/* The gate's process, as the supervisor runs it. session/gate/messages.h has what they say. */
#pragma once

#include "session/supervisor/modules/egress/state.h"

/* Starts it, and returns without waiting. */
int gate_open(struct egress *g, struct err *e);

/* Has this gate and every later one serve the sandbox's listeners, and waits for g->ca. */
int gate_serve(struct egress *g, struct err *e);

/* Ends it, after the last word on each of its connections. */
void gate_stop(struct egress *g);
void gate_remember(struct session *s, json_t *state); /* The module's step. */
void gate_free(struct egress *g);

void gate_hang_up(void *egress); /* Resets every connection, without waiting. */
void gate_send(struct egress *g, struct message m);
void gate_answer(struct egress *g, uint32_t call, struct gate_answer answer);

/* The broker's hook `changed`. */
void gate_tell_secret(struct session *s, const struct offer *o);
