
#include "base/mem.h"
#include "session/supervisor/modules/agent/private.h"

enum { CALL_MS = 60000 };

struct answer {
	bool given;
	void *body;
	struct err why;
};

static int on_started(void *arg, UNUSED struct err *e)
{
	struct home_helper *h = arg;

	channel_send(helper_channel(h->helper), MESSAGE(home_setup, h->path));
	return 0;
}

static void on_failed(void *h, const struct err *why)
{
	((struct home_helper *)h)->failure = *why;
}

static void on_answer(void *arg, struct message *reply, const struct err *why)
{
	*(struct answer *)arg = reply ? (struct answer){ true, mem_take(&reply->body), { 0 } }
				      : (struct answer){ true, NULL, *why };
}

void *home_helper_call(struct home_helper *h, struct message m, layout_fn *reply, struct err *e)
{
	static const struct helper_spec spec = { .program = "bellglass-home",
						 .title = "the private home's editor",
						 .started = on_started,
						 .failed = on_failed };
	struct answer answer = { 0 };

	if (!h->helper && helper_start(&h->helper, h->session->loop, &spec, h, e) < 0)
		return NULL;
	channel_call(helper_channel(h->helper), m, reply, CALL_MS, on_answer, &answer);
	while (!answer.given && !h->failure.text[0])
		helper_pump(h->helper, -1);
	channel_forget(helper_channel(h->helper), &answer);
	if (!answer.body)
		*e = h->failure.text[0] ? h->failure : answer.why;
	return answer.body;
}
