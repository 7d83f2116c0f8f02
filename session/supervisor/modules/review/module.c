/* The module that sends messages to the agent. */
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/review/state.h"

static void on_sent(void *call, const struct err *why)
{
	if (why)
		call_fail(call, why);
	else
		call_reply(call, NULL);
}

static void op_send(struct session *s, struct call *call, json_t *args)
{
	AUTO_FREE char *given = js_bytes(json_object_get(args, "text"));
	AUTO_BUF struct buf clean = { 0 };

	buf_puts(&clean, given ? given : "");
	text_normalise(&clean);

	const char *text = clean.len ? text_trim(clean.data) : "";

	if (!*text || clean.len > OUTBOX_TEXT_MAX)
		call_refuse(call, "send needs a text that is not empty, of at most 1 MiB");
	else
		outbox_send(s->review->outbox, text, text, on_sent, call);
}

static int prepare(struct session *s, UNUSED struct err *e)
{
	s->review = xcalloc(1, sizeof *s->review);
	s->review->outbox = outbox_new(s);
	return 0;
}

static void close_outbox(struct session *s)
{
	if (s->review && s->review->outbox)
		outbox_free(mem_take(&s->review->outbox));
}

static void close_review(struct session *s)
{
	close_outbox(s);
	free(mem_take(&s->review));
}

static const struct op ops[] = { { .name = "send", .run = op_send }, { 0 } };

const struct module review_module = {
	.ops = ops,
	.prepare = prepare,
	.sandbox_gone = close_outbox,
	.close = close_review,
};
