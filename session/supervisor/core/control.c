#include "session/supervisor/core/control.h"

#include <event2/event.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/timer.h"
#include "base/unix.h"
#include "session/protocol/jsonl.h"

enum {
	PEERS_MAX = 256,
	CALLS_MAX = 1024,      /* Unanswered, from one client. */
	PUBLISH_GAP_MS = 15,   /* Changes that come closer together than this are sent as one. */
	LOSSY_ABOVE = 4 << 20, /* A client this far behind misses journal entries. */
	GOODBYE_MS = 2000,
};

struct peer {
	LIST_ENTRY(peer) link;
	struct session *session;
	struct jsonl *channel;
	struct strv watched, stale; /* Topics; and those whose latest value it has not been sent. */
	size_t calls;
	bool attends;
};

struct call {
	LIST_ENTRY(call) link;
	struct control *control;
	struct peer *peer; /* NULL once it has gone, and for the supervisor's own calls. */
	json_t *number;
	struct jsonl_message request;
	void (*done)(void *arg, json_t *reply);
	void (*abandoned)(void *arg);
	void *arg;
};

struct control {
	struct session *session;
	LIST_HEAD(, peer) peers;
	LIST_HEAD(, call) calls;
	size_t peer_count;
	char *path;
	struct event *listening, *publishing;
	int64_t published;
};

static void leave_if_done(struct control *c)
{
	if (!c->path && LIST_EMPTY(&c->peers) && LIST_EMPTY(&c->calls))
		event_base_loopexit(c->session->loop, NULL);
}

static struct call *call_new(struct control *c, struct peer *peer, json_t *number)
{
	struct call *call = xcalloc(1, sizeof *call);

	*call = (struct call){ .control = c, .peer = peer, .number = number };
	jsonl_message_init(&call->request);
	LIST_INSERT_HEAD(&c->calls, call, link);
	if (peer)
		peer->calls++;
	return call;
}

static void call_free(struct call *call)
{
	LIST_REMOVE(call, link);
	if (call->peer)
		call->peer->calls--;
	leave_if_done(call->control);
	json_decref(call->number);
	jsonl_message_free(&call->request);
	free(call);
}

void call_reply_fds(struct call *call, json_t *result, const int *fds, size_t count)
{
	AUTO_JSON json_t *given = result;
	AUTO_JSON json_t *reply = json_pack("{sO*}", "call", call->number);

	json_object_update_missing(reply, given);
	if (call->peer)
		jsonl_send_fds(call->peer->channel, json_incref(reply), fds, count);
	if (call->done)
		call->done(call->arg, reply);
	call_free(call);
}

void call_reply(struct call *call, json_t *result)
{
	call_reply_fds(call, result, NULL, 0);
}

void call_need(struct call *call, const char *need, const struct err *e)
{
	call_reply(call, json_pack("{so ss*}", "error", js_text(e->text), "need", need));
}

void call_fail(struct call *call, const struct err *e)
{
	call_need(call, NULL, e);
}

void call_refuse(struct call *call, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *why = xvasprintf(fmt, args);
	va_end(args);
	call_reply(call, json_pack("{so}", "error", js_text(why)));
}

int call_take_fd(struct call *call, size_t index)
{
	return index < JSONL_FDS ? fd_take(&call->request.fds[index]) : -1;
}

void call_when_abandoned(struct call *call, void (*abandoned)(void *arg), void *arg)
{
	if (call->done)
		return;
	call->abandoned = abandoned;
	call->arg = arg;
}

void call_attend(struct call *call)
{
	if (call->peer)
		call->peer->attends = true;
}

bool control_attended(const struct session *s)
{
	const struct peer *peer;

	LIST_FOREACH (peer, &s->control->peers, link)
		if (peer->attends)
			return true;
	return false;
}

static const struct topic *find_topic(const struct session *s, const char *name)
{
	FOREACH_MODULE (module, s)
		for (const struct topic *topic = module->topics; topic && topic->name; topic++)
			if (strcmp(topic->name, name) == 0)
				return topic;
	return NULL;
}

static bool is_served(const struct session *s, const struct topic *topic)
{
	return topic && (s->box || topic->when_ended);
}

static void send_event(struct peer *peer, const char *name, json_t *data)
{
	jsonl_send(peer->channel, json_pack("{ss sO?}", "event", name, "data", data));
}

static void send_stale(struct peer *peer, json_t *described)
{
	AUTO_STRV struct strv stale = peer->stale;

	peer->stale = (struct strv){ 0 };
	for (size_t i = 0; i < stale.count; i++) {
		const struct topic *topic = find_topic(peer->session, stale.items[i]);

		if (!is_served(peer->session, topic))
			continue;
		if (!json_object_get(described, topic->name))
			json_object_set_new(described, topic->name, topic->describe(peer->session));
		/* One that has to ask the sandbox may know nothing yet, and changes when it does.
		 */
		if (json_object_get(described, topic->name) || !topic->get)
			send_event(peer, topic->name, json_object_get(described, topic->name));
	}
}

static void publish(UNUSED int fd, UNUSED short what, void *arg)
{
	struct control *c = arg;
	AUTO_JSON json_t *described = json_object();
	struct peer *peer;

	c->published = clock_ms();
	LIST_FOREACH (peer, &c->peers, link)
		if (jsonl_backlog(peer->channel) == 0)
			send_stale(peer, described);
}

static void publish_soon(struct control *c)
{
	if (!evtimer_pending(c->publishing, NULL))
		timer_start(c->publishing, clock_left(c->published + PUBLISH_GAP_MS));
}

static void mark_stale(struct peer *peer, const char *topic)
{
	if (strv_has(&peer->stale, topic))
		return;
	strv_add(&peer->stale, topic);
	publish_soon(peer->session->control);
}

void control_changed(struct session *s, const char *topic)
{
	struct peer *peer;

	LIST_FOREACH (peer, &s->control->peers, link)
		if (strv_has(&peer->watched, topic))
			mark_stale(peer, topic);
}

bool control_watched(const struct session *s, const char *topic)
{
	const struct peer *peer;

	LIST_FOREACH (peer, &s->control->peers, link)
		if (strv_has(&peer->watched, topic))
			return true;
	return false;
}

void control_event(struct session *s, const char *name, json_t *data)
{
	struct peer *peer;

	LIST_FOREACH (peer, &s->control->peers, link)
		if (strv_has(&peer->watched, name) &&
		    (jsonl_backlog(peer->channel) < LOSSY_ABOVE || strcmp(name, "exit") == 0))
			send_event(peer, name, data);
}

static void op_get(struct session *s, struct call *call, json_t *args)
{
	const char *name = js_str(args, "topic", "");
	const struct topic *topic = find_topic(s, name);

	if (is_served(s, topic) && topic->get)
		topic->get(s, call);
	else if (is_served(s, topic))
		call_reply(call, json_pack("{so?}", "data", topic->describe(s)));
	else if (s->box)
		call_refuse(call, "there is no topic '%.80s'", name);
	else
		call_refuse(call, "session %s has ended, and has no '%.80s'", s->name, name);
}

static bool can_watch(const struct session *s, const char *name)
{
	static const char *const events[] = { "exit", "journal", "notice", "progress" };

	for (size_t i = 0; i < COUNT(events); i++)
		if (strcmp(name, events[i]) == 0)
			return true;
	return find_topic(s, name) != NULL;
}

/* The topics that exist are watched, even if the call fails for one that does not. */
static void op_watch(struct session *s, struct call *call, json_t *args)
{
	const json_t *topics = json_object_get(args, "topics");
	struct peer *peer = call->peer;
	const char *unknown = NULL;

	if (!peer || !json_is_array(topics) || json_array_size(topics) > 64) {
		call_refuse(call, "`topics` must be an array of at most 64 names");
		return;
	}
	for (size_t i = 0; i < json_array_size(topics); i++) {
		const char *name = json_string_value(json_array_get(topics, i));

		if (!name || !can_watch(s, name)) {
			unknown = name ? name : "";
			continue;
		}
		for (size_t at = peer->watched.count; at-- > 0;)
			if (strcmp(peer->watched.items[at], name) == 0)
				strv_remove(&peer->watched, at);
		if (js_is(args, "op", "watch")) {
			strv_add(&peer->watched, name);
			mark_stale(peer, name);
		}
	}
	if (unknown)
		call_refuse(call, "there is no topic '%.80s'", unknown);
	else
		call_reply(call, NULL);
}

static const struct op *find_in(const struct op *ops, const char *name)
{
	for (; ops && ops->name; ops++)
		if (strcmp(ops->name, name) == 0)
			return ops;
	return NULL;
}

static void dispatch(struct session *s, struct call *call, const char *name)
{
	static const struct op own[] = {
		{ "get", op_get, true },
		{ "watch", op_watch, true },
		{ "unwatch", op_watch, true },
		{ 0 },
	};
	AUTO_JSON json_t *args = json_incref(call->request.body); /* Outlives the answer. */
	const struct op *op = find_in(own, name);

	FOREACH_MODULE (module, s)
		op = op ? op : find_in(module->ops, name);
	s->uses += op && !op->when_ended && call->peer;
	if (!op)
		call_refuse(call, "there is no operation '%.80s'", name);
	else if (!s->box && !op->when_ended)
		call_refuse(call, "session %s %s with: bellglass resume %s", s->name,
			    json_object_get(s->record, "hibernated") ? "is hibernated; wake it"
								     : "has ended; start it again",
			    s->name);
	else if (call->peer && call->peer->calls > CALLS_MAX)
		call_refuse(call, "more than %d calls are unanswered; wait for some", CALLS_MAX);
	else
		op->run(s, call, args);
}

void control_call(struct session *s, const char *op, json_t *args,
		  void (*done)(void *arg, json_t *reply), void *arg)
{
	struct call *call = call_new(s->control, NULL, NULL);

	call->request.body = args ? args : json_object();
	js_set_text(call->request.body, "op", op);
	call->done = done;
	call->arg = arg;
	dispatch(s, call, op);
}

void control_forget(struct session *s, const void *arg)
{
	struct call *call;

	LIST_FOREACH (call, &s->control->calls, link)
		if (call->arg == arg)
			call->done = NULL;
}

static void on_message(void *arg, struct jsonl_message *m)
{
	struct peer *peer = arg;
	json_t *number = json_incref(json_object_get(m->body, "call"));
	struct call *call = call_new(peer->session->control, peer, number);

	call->request = *m;
	jsonl_message_init(m);
	dispatch(peer->session, call, js_str(call->request.body, "op", ""));
}

static struct call *first_call_of(const struct peer *peer)
{
	struct call *call;

	LIST_FOREACH (call, &peer->session->control->calls, link)
		if (call->peer == peer)
			break;
	return call;
}

static void peer_free(void *arg)
{
	struct peer *peer = arg;
	struct control *c = peer->session->control;
	struct call *call;

	/* From the top each time, since a callback may answer any call. */
	while ((call = first_call_of(peer))) {
		call->peer = NULL;
		if (call->abandoned)
			call->abandoned(call->arg);
	}
	LIST_REMOVE(peer, link);
	c->peer_count--;
	jsonl_free(peer->channel);
	strv_free(&peer->watched);
	strv_free(&peer->stale);
	free(peer);
	leave_if_done(c);
}

static void on_drained(void *arg)
{
	struct peer *peer = arg;

	if (peer->stale.count > 0)
		publish_soon(peer->session->control);
}

static struct peer *peer_new(struct session *s, int sock)
{
	static const struct jsonl_handlers on = { on_message, peer_free, on_drained };
	struct peer *peer = xcalloc(1, sizeof *peer);

	peer->session = s;
	peer->channel = jsonl_new(s->loop, sock, &on, peer);
	LIST_INSERT_HEAD(&s->control->peers, peer, link);
	s->control->peer_count++;
	return peer;
}

static void on_connection(int listener, UNUSED short what, void *arg)
{
	struct session *s = arg;
	AUTO_FD int sock = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	struct ucred who;
	socklen_t size = sizeof who;

	if (sock >= 0 && getsockopt(sock, SOL_SOCKET, SO_PEERCRED, &who, &size) == 0 &&
	    who.uid == geteuid() && s->control->peer_count < PEERS_MAX)
		peer_new(s, fd_take(&sock));
}

struct call *control_open(struct session *s, int starter)
{
	s->control = xcalloc(1, sizeof *s->control);
	s->control->session = s;
	s->control->publishing = evtimer_new(s->loop, publish, s->control);

	struct peer *peer = peer_new(s, starter);
	strv_add(&peer->watched, "notice");
	strv_add(&peer->watched, "progress");
	strv_add(&peer->watched, "exit");
	return call_new(s->control, peer, json_integer(0));
}

int control_listen(struct session *s, const char *path, struct err *e)
{
	int listener = unix_listen(path);

	if (listener < 0)
		return err_set(e, errno, "listen on %s", path);
	s->control->path = xstrdup(path);
	s->control->listening =
		event_new(s->loop, listener, EV_READ | EV_PERSIST, on_connection, s);
	return 0;
}

void control_serve(struct session *s)
{
	event_add(s->control->listening, NULL);
}

void control_unlisten(struct session *s)
{
	struct control *c = s->control;

	if (!c->path)
		return;
	int listener = event_get_fd(c->listening);
	event_free(c->listening);
	close(listener);
	unlink(c->path);
	free(mem_take(&c->path));
}

void control_close(struct session *s)
{
	struct control *c = s->control;
	int64_t deadline = clock_ms() + GOODBYE_MS;

	control_unlisten(s);
	for (struct call *call = LIST_FIRST(&c->calls), *next; call; call = next) {
		next = LIST_NEXT(call, link);
		call->done = NULL;
		call_refuse(call, "session %s has ended", s->name);
	}
	for (struct peer *peer = LIST_FIRST(&c->peers), *next; peer; peer = next) {
		next = LIST_NEXT(peer, link);
		jsonl_flush(peer->channel, clock_left(deadline));
		peer_free(peer);
	}
	event_free(c->publishing);
	free(mem_take(&s->control));
}
