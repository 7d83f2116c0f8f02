#include "base/ipc/await.h"

#include <poll.h>

#include "base/coroutine.h"
#include "base/ipc/private.h"
#include "base/mem.h"

struct awaited {
	struct coroutine *waiter;
	bool answered;
	void *body;
	struct err *why;
};

static void on_answer(void *arg, struct message *reply, const struct err *why)
{
	struct awaited *a = arg;

	a->answered = true;
	if (reply)
		a->body = mem_take(&reply->body);
	else
		*a->why = *why;
	coroutine_wake(a->waiter);
}

void *channel_await(struct channel *c, struct message m, layout_fn *reply, int timeout_ms,
		    struct err *e)
{
	struct awaited a = { .waiter = coroutine_self(), .why = e };

	channel_call(c, m, reply, timeout_ms, on_answer, &a);
	while (!a.answered) {
		if (c->event && coroutine_self()) {
			coroutine_sleep(-1);
		} else {
			coroutine_wait(channel_fd(c), POLLIN, -1);
			channel_pump(c, 0);
		}
	}
	return a.body;
}
