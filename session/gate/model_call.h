/* Tells the supervisor of exchanges that ask a model: that one is under way, and its tokens. */
#pragma once

#include "session/gate/exchange.h"

/* Gives a cleared exchange a meter, if it has a secret and asks a model. The rest need none. */
void model_call_begin(struct exchange *x);

/* Sends what is concluded, as each message of a WebSocket is. */
void model_call_report(struct exchange *x);

/* The response is over, whole or not. May be repeated. */
void model_call_end(struct exchange *x);
