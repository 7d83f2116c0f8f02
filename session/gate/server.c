#include "session/gate/server.h"

#include "base/clock.h"
#include "base/mem.h"

enum { BACKLOG_MAX = 4 << 20, NOTICE_GAP_MS = 1000, RECENT_NOTICES = 32 };

bool server_congested(const struct server *s)
{
	return channel_backlog(s->channel) > BACKLOG_MAX;
}

void server_mention(struct server *s, const char *subject, struct message m)
{
	int64_t now = clock_ms();

	if (server_congested(s) || dict_number(&s->quiet_until, subject) > now)
		return;
	dict_remove(&s->quiet_until, subject);
	if (s->quiet_until.count == RECENT_NOTICES)
		dict_remove(&s->quiet_until, s->quiet_until.first->key);
	dict_add(&s->quiet_until, subject)->number = now + NOTICE_GAP_MS;
	channel_send(s->channel, m);
}

/* A call fails only with the channel, and then the process ends. */
static void on_answer(void *arg, struct message *reply, UNUSED const struct err *why)
{
	struct question *q = arg;

	if (!reply)
		return;
	LIST_REMOVE(q, link);
	q->waiting = false;
	q->answer = mem_take(&reply->body);
	bufsock_wake(q->owner);
}

void server_ask(struct server *s, struct question *q, int64_t id, struct event *owner,
		struct message m)
{
	server_forget(s, q);
	*q = (struct question){ .id = id, .waiting = true, .owner = owner };
	LIST_INSERT_HEAD(&s->questions, q, link);
	channel_call(s->channel, m, gate_answer_layout, -1, on_answer, q);
}

void server_forget(struct server *s, struct question *q)
{
	if (q->waiting) {
		LIST_REMOVE(q, link);
		channel_forget(s->channel, q);
		channel_send(s->channel, MESSAGE(gate_missed, q->id));
	}
	message_free(q->answer);
	*q = (struct question){ 0 };
}

struct endpoint server_destination(const struct server *s, const union address *a)
{
	struct endpoint named = { .port = address_port(a) };

	return synthetic_find(&s->names, a, named.host) ? named : address_as_endpoint(a);
}
