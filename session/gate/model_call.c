#include "session/gate/model_call.h"

#include <string.h>

#include "base/mem.h"

static void tell(struct exchange *x, int awaited)
{
	struct meter_tokens t = x->meter->concluded;

	if (awaited || t.input || t.output)
		channel_send(x->connection->server->channel,
			     MESSAGE(gate_model, awaited, t.input, t.cached, t.output));
	x->meter->concluded = (struct meter_tokens){ 0 };
}

/* A WebSocket stays open between questions, so that it is open says nothing. */
void model_call_begin(struct exchange *x)
{
	const struct head *h = &x->request.head;
	bool posted = strcmp(h->method, "POST") == 0;

	if (!x->secrets.count || (!posted && !head_lists(h, "Upgrade", "websocket")) ||
	    !meter_applies(h->target))
		return;
	x->meter = xcalloc(1, sizeof *x->meter);
	x->awaited = posted;
	tell(x, posted);
}

void model_call_report(struct exchange *x)
{
	if (x->meter)
		tell(x, 0);
}

void model_call_end(struct exchange *x)
{
	if (!x->meter)
		return;
	meter_conclude(x->meter);
	tell(x, x->awaited ? -1 : 0);
	x->awaited = false;
}
