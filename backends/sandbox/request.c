/* Messages and calls to the guest that are no change of state. */
#include <errno.h>
#include <event2/event.h>

#include "backends/sandbox/private.h"
#include "base/coroutine.h"
#include "base/mem.h"

static struct request *add(struct sandbox *box, const struct request *request)
{
	struct request *r = xmemdup(request, sizeof *r);

	r->box = box;
	TAILQ_INSERT_TAIL(&box->requests, r, entry);
	return r;
}

static void request_finish(struct request *r, void *reply, const struct err *why)
{
	TAILQ_REMOVE(&r->box->requests, r, entry);
	if (r->finish)
		r->finish(r, reply, why);
	coroutine_wake(r->box->coroutine); /* A freeze may be waiting for it. */
	if (r->skipped)
		event_free(r->skipped);
	message_free(r->held.body);
	free(r);
}

static void on_reply(void *arg, struct message *reply, const struct err *cause)
{
	struct request *r = arg;
	struct err why = cause ? *cause : (struct err){ 0 };

	if (!reply)
		guest_channel_explain(r->box, r->timeout_ms, &why);
	request_finish(r, reply ? reply->body : NULL, reply ? NULL : &why);
}

static void transmit(struct request *r, struct message m)
{
	struct channel *channel = r->box->guest_channel->channel;

	if (r->reply) {
		channel_call(channel, m, r->reply, r->timeout_ms, on_reply, r);
	} else {
		channel_send(channel, m);
		request_finish(r, NULL, NULL);
	}
}

/* Of a message with no descriptor. */
static void *copy_body(struct message m)
{
	AUTO_BUF struct buf bytes = { 0 };
	struct message_fds none = { 0 };

	message_encode(&bytes, &none, m);
	struct reader r = { .at = (uint8_t *)bytes.data, .left = bytes.len };

	message_name(&r);
	return message_decode(m.layout, r, &none);
}

void request_call(struct sandbox *box, const struct request *request, struct message m)
{
	struct request *r = add(box, request);

	if (box->freezes || box->ending)
		r->held = (struct message){ .layout = m.layout, .body = copy_body(m) };
	else
		transmit(r, m);
}

void request_send(struct sandbox *box, struct message m)
{
	request_call(box, &(struct request){ 0 }, m);
}

static void on_skipped(UNUSED int fd, UNUSED short what, void *r)
{
	request_finish(r, NULL, NULL);
}

void request_skip(struct sandbox *box, const struct request *request)
{
	struct request *r = add(box, request);

	r->skipped = evtimer_new(box->loop, on_skipped, r);
	event_active(r->skipped, 0, 0);
}

void request_release_held(struct sandbox *box)
{
	for (struct request *r = TAILQ_FIRST(&box->requests), *next; r; r = next) {
		AUTO_MESSAGE void *body = mem_take(&r->held.body);

		next = TAILQ_NEXT(r, entry);
		if (body)
			transmit(r, (struct message){ .layout = r->held.layout, .body = body });
	}
}

void request_end_all(struct sandbox *box)
{
	static const struct err ended = { ECANCELED, "the sandbox has ended" };

	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): request_finish takes it off the list. */
	for (struct request *r; (r = TAILQ_FIRST(&box->requests));) {
		channel_forget(box->guest_channel->channel, r);
		request_finish(r, NULL, &ended);
	}
}
