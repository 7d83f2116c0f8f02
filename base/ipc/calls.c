/* Hands messages to their handlers, and replies to their callers. */
#include "base/ipc/private.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/mem.h"

struct open_call {
	LIST_ENTRY(open_call) entry;
	uint32_t id;
	int64_t deadline;
	layout_fn *reply;
	channel_done *done;
	void *arg;
};

static void set_timer(struct channel *c)
{
	int64_t next = INT64_MAX;
	const struct open_call *call;

	LIST_FOREACH (call, &c->calls, entry)
		next = call->deadline < next ? call->deadline : next;
	channel_wake_at(c, next);
}

void channel_send(struct channel *c, struct message m)
{
	channel_message(c, FRAME_MESSAGE, 0, m);
}

void channel_call(struct channel *c, struct message m, layout_fn *reply, int timeout_ms,
		  channel_done *done, void *arg)
{
	struct open_call *call = xcalloc(1, sizeof *call);

	c->last_call += c->last_call == UINT32_MAX ? 2 : 1;
	*call = (struct open_call){ .id = c->last_call, .reply = reply, .done = done, .arg = arg };
	call->deadline = timeout_ms < 0 ? INT64_MAX : clock_ms() + timeout_ms;
	LIST_INSERT_HEAD(&c->calls, call, entry);
	channel_message(c, FRAME_MESSAGE, call->id, m);
	/* A closed channel wakes once more, to fail the call. */
	channel_watch(c, &c->timer, EPOLLIN, (uint32_t)KEY_TIMER);
	if (timeout_ms >= 0)
		set_timer(c);
}

void channel_reply(struct channel *c, uint32_t call, struct message m)
{
	channel_message(c, FRAME_REPLY, call, m);
}

void channel_refuse(struct channel *c, uint32_t call, const struct err *e)
{
	channel_reply(c, call, MESSAGE_AT(err, e));
}

bool channel_has_calls(const struct channel *c)
{
	return !LIST_EMPTY(&c->calls);
}

static void finish(struct channel *c, struct open_call *call, struct message *reply,
		   const struct err *why)
{
	LIST_REMOVE(call, entry);
	if (call->deadline != INT64_MAX)
		set_timer(c);
	if (reply || why)
		call->done(call->arg, reply, why);
	free(call);
}

void channel_forget(struct channel *c, const void *arg)
{
	for (struct open_call *call = LIST_FIRST(&c->calls), *next; call; call = next) {
		next = LIST_NEXT(call, entry);
		if (call->arg == arg)
			finish(c, call, NULL, NULL);
	}
}

/* The oldest whose deadline is not after `time`. */
static struct open_call *oldest(const struct channel *c, int64_t time)
{
	struct open_call *call, *found = NULL;

	LIST_FOREACH (call, &c->calls, entry)
		found = call->deadline <= time ? call : found;
	return found;
}

void calls_expire(struct channel *c)
{
	static const struct err late = { ETIMEDOUT, "it did not answer in time" };
	int64_t now = clock_ms();

	for (struct open_call *call; (call = oldest(c, now));)
		finish(c, call, NULL, &late);
	set_timer(c);
}

void calls_fail(struct channel *c, const struct err *why)
{
	for (struct open_call *call; (call = oldest(c, INT64_MAX));)
		finish(c, call, NULL, why);
}

static bool decode(struct frame *frame, const char *name, layout_fn *layout, struct message *out)
{
	if (strcmp(name, layout()->name) == 0)
		*out = (struct message){ layout(),
					 message_decode(layout(), frame->body, &frame->fds),
					 frame->id };
	return out->body != NULL;
}

/* A reply that nobody waits for may be to a call that has timed out. */
static bool take_reply(struct channel *c, struct frame *frame, const char *name, struct message *m)
{
	struct open_call *call;

	LIST_FOREACH (call, &c->calls, entry)
		if (call->id == frame->id)
			break;
	if (call && decode(frame, name, err_layout, m))
		finish(c, call, NULL, m->body);
	else if (call && decode(frame, name, call->reply, m))
		finish(c, call, m, NULL);
	else
		return !call;
	return true;
}

static bool take_message(struct channel *c, struct frame *frame, const char *name,
			 struct message *m)
{
	for (const struct handler *h = c->owner->handlers; h && h->layout; h++) {
		if (decode(frame, name, h->layout, m)) {
			h->run(c->arg, m);
			return true;
		}
	}
	return false;
}

void calls_frame(struct channel *c, struct frame *frame)
{
	const char *name = message_name(&frame->body);
	struct message m = { 0 };

	if (!(frame->kind == FRAME_REPLY ? take_reply : take_message)(c, frame, name, &m))
		channel_break(c, EPROTO, "it sent nonsense");
	message_free(m.body);
}
