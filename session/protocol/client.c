#include "session/protocol/client.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/unix.h"
#include "session/protocol/start.h"
#include "session/records/registry.h"

#define SUPERVISOR "bellglass-supervisor"

enum { START_MS = 60000, ENDING_MS = 60000, REVIEW_EXIT_MS = 2000 };

struct expected {
	TAILQ_ENTRY(expected) link;
	int64_t number;
	client_reply_fn *done;
	void *arg;
};

struct client {
	char *name;
	struct jsonl *channel;
	struct client_adapter *adapter;
	pid_t reviewer; /* The supervisor that serves an ended session to this client alone. */
	TAILQ_HEAD(, expected) expected;
	int64_t last_number;
	bool gone;
	void (*event)(void *arg, const char *name, json_t *data);
	void (*lost)(void *arg);
	void *arg;
};

static void answer(struct client *c, struct expected *call, struct jsonl_message *reply)
{
	TAILQ_REMOVE(&c->expected, call, link);
	if (call->done)
		call->done(call->arg, reply);
	free(call);
}

static void on_message(void *arg, struct jsonl_message *m)
{
	struct client *c = arg;
	struct expected *call;

	if (c->adapter)
		c->adapter->message(c->adapter, m);
	if (!json_object_get(m->body, "call")) {
		if (c->event)
			c->event(c->arg, js_str(m->body, "event", ""),
				 json_object_get(m->body, "data"));
		return;
	}
	TAILQ_FOREACH (call, &c->expected, link) {
		if (call->number == js_int(m->body, "call", -1)) {
			answer(c, call, m);
			return;
		}
	}
}

static void fail_expected(struct client *c)
{
	while (!TAILQ_EMPTY(&c->expected)) {
		struct jsonl_message reply;

		jsonl_message_init(&reply);
		reply.body = json_pack("{ss}", "error", "the session's supervisor has gone");
		answer(c, TAILQ_FIRST(&c->expected), &reply);
		jsonl_message_free(&reply);
	}
}

static void on_closed(void *arg)
{
	struct client *c = arg;

	c->gone = true;
	fail_expected(c);
	if (c->lost)
		c->lost(c->arg);
}

struct client *client_over(const char *name, int sock, struct event_base *loop,
			   struct client_adapter *adapter)
{
	static const struct jsonl_handlers on = { on_message, on_closed, NULL };
	struct client *c = xcalloc(1, sizeof *c);

	c->name = xstrdup(name ? name : "");
	c->channel = jsonl_new(loop, sock, &on, c);
	c->adapter = adapter;
	TAILQ_INIT(&c->expected);
	return c;
}

struct client_adapter *client_adapter(const struct client *c)
{
	return c ? c->adapter : NULL;
}

int client_socket(const struct client *c)
{
	return jsonl_socket(c->channel);
}

static void expect(struct client *c, int64_t number, client_reply_fn *done, void *arg)
{
	struct expected *call = xcalloc(1, sizeof *call);

	*call = (struct expected){ .number = number, .done = done, .arg = arg };
	TAILQ_INSERT_TAIL(&c->expected, call, link);
	if (c->gone)
		fail_expected(c);
}

void client_send_fd(struct client *c, const char *op, json_t *args, int fd, client_reply_fn *done,
		    void *arg)
{
	AUTO_JSON json_t *given = args;
	json_t *call = json_pack("{sI ss}", "call", (json_int_t)++c->last_number, "op", op);

	json_object_update_missing(call, given);
	jsonl_send_fds(c->channel, call, &fd, fd >= 0);
	expect(c, c->last_number, done, arg);
}

void client_send(struct client *c, const char *op, json_t *args, client_reply_fn *done, void *arg)
{
	client_send_fd(c, op, args, -1, done, arg);
}

void client_cancel(struct client *c, const void *arg)
{
	struct expected *call;

	TAILQ_FOREACH (call, &c->expected, link)
		if (call->arg == arg)
			call->done = NULL;
}

int client_wait(struct client *c)
{
	return c->gone ? -1 : jsonl_pump(c->channel, -1);
}

static void keep_reply(void *kept, struct jsonl_message *reply)
{
	*(struct jsonl_message *)kept = *reply;
	jsonl_message_init(reply);
}

static int await_reply(struct client *c, const struct jsonl_message *reply, struct err *e)
{
	while (!reply->body)
		if (client_wait(c) < 0)
			fail_expected(c);

	AUTO_FREE char *error = js_bytes(json_object_get(reply->body, "error"));
	return error ? err_set(e, 0, "%s", error) : 0;
}

int client_call_fd(struct client *c, const char *op, json_t *args, int fd,
		   struct jsonl_message *reply, struct err *e)
{
	jsonl_message_init(reply);
	client_send_fd(c, op, args, fd, keep_reply, reply);
	return await_reply(c, reply, e);
}

json_t *client_call(struct client *c, const char *op, json_t *args, struct err *e)
{
	struct jsonl_message reply;
	json_t *body =
		client_call_fd(c, op, args, -1, &reply, e) < 0 ? NULL : json_incref(reply.body);

	jsonl_message_free(&reply);
	json_object_del(body, "call");
	return body;
}

json_t *client_get(struct client *c, const char *topic, struct err *e)
{
	AUTO_JSON json_t *reply = client_call(c, "get", json_pack("{ss}", "topic", topic), e);

	return json_incref(json_object_get(reply, "data"));
}

/* It has the caller's environment and directory, from which it plans the agent's. */
static pid_t spawn_supervisor(int sock, struct err *e)
{
	AUTO_FREE char *program = paths_program(SUPERVISOR, e);
	pid_t pid = program ? child_fork(SUPERVISOR, &sock, 1, e) : -1;

	if (pid != 0)
		return pid;
	if (dup2(sock, JAILED_SOCKET) >= 0 && fcntl(JAILED_SOCKET, F_SETFD, 0) == 0)
		execv(program, (char *[]){ SUPERVISOR, NULL });
	perror(program);
	_exit(127);
}

/* If it does not arrive, the control connection closes, which is how the caller hears of it. */
static void send_start(int sock, struct start start, const struct settings *settings)
{
	static const struct channel_owner owner = { 0 };
	struct channel *channel = channel_new(sock, &owner, NULL);
	AUTO_FREE struct start_setting *list = NULL;
	size_t room = 0;

	for (const struct setting *it = NULL;
	     settings && (it = settings_next(settings, NULL, it));) {
		list = xgrow(list, &room, start.setting_count, sizeof *list);
		list[start.setting_count++] =
			(struct start_setting){ it->key, it->value, it->origin, it->source };
	}
	start.settings = list;
	channel_send(channel, MESSAGE_AT(start, &start));
	channel_flush(channel, START_MS);
	channel_free(channel);
}

struct client *client_start(struct start start, const struct settings *settings,
			    struct event_base *loop, struct err *e)
{
	AUTO_FD int ours = -1, theirs = -1, control = -1, served = -1;

	if (fd_pair(&ours, &theirs) < 0 || fd_pair(&control, &served) < 0) {
		err_set(e, errno, "make a socket pair");
		return NULL;
	}
	pid_t pid = spawn_supervisor(theirs, e);

	if (pid < 0)
		return NULL;
	fd_drop(&theirs);
	start.control.fd = served;
	send_start(fd_take(&ours), start, settings);

	struct client *c = client_over(start.name, fd_take(&control), loop, NULL);
	c->reviewer = start.mode == START_REVIEW ? pid : 0;
	return c;
}

int client_started(struct client *c, struct jsonl_message *reply, struct err *e)
{
	jsonl_message_init(reply);
	expect(c, 0, keep_reply, reply);
	if (await_reply(c, reply, e) < 0)
		return -1;

	AUTO_FREE char *why = js_bytes(json_object_get(reply->body, "why"));
	if (why)
		return err_set(e, 0, "%s", why);
	free(c->name);
	c->name = xstrdup(js_str(reply->body, "name", ""));
	return 0;
}

static struct client *open_ended(const char *name, struct event_base *loop, struct err *e)
{
	struct start start = { .mode = START_REVIEW, .name = name, .vault_key = { -1 } };
	AUTO_CLIENT struct client *c = client_start(start, NULL, loop, e);
	struct jsonl_message reply;

	if (!c)
		return NULL;
	int result = client_started(c, &reply, e);
	jsonl_message_free(&reply);
	return result < 0 ? NULL : mem_take(&c);
}

struct client *client_connect(const json_t *record, struct event_base *loop)
{
	AUTO_FREE char *path = js_bytes(json_object_get(record, "socket"));
	int sock = path ? unix_connect(path) : -1;

	return sock < 0 ? NULL : client_over(js_str(record, "name", ""), sock, loop, NULL);
}

struct client *client_open(const char *name, struct event_base *loop, struct err *e)
{
	AUTO_JSON json_t *record = registry_find(name, e);

	if (!record)
		return NULL;
	name = js_str(record, "name", "");
	if (js_is(record, "state", "running")) {
		struct client *c = client_connect(record, loop);

		if (c)
			return c;
		/* It stops listening a moment before it lets go of its lock. */
		AUTO_JSON json_t *ended = registry_wait(name, ENDING_MS, e);
		if (!ended)
			return NULL;
	}
	return open_ended(name, loop, e);
}

json_t *client_call_once(const char *name, const char *op, json_t *args, struct err *e)
{
	AUTO_JSON json_t *given = args;
	AUTO_CLIENT struct client *c = client_open(name, NULL, e);

	return c ? client_call(c, op, mem_take(&given), e) : NULL;
}

json_t *client_get_once(const char *name, const char *topic, struct err *e)
{
	AUTO_CLIENT struct client *c = client_open(name, NULL, e);
	json_t *data = c ? client_get(c, topic, e) : NULL;

	if (data || !c || !c->gone || c->reviewer)
		return data;
	/* The session has ended since it was connected to. */
	AUTO_CLIENT struct client *ended = client_open(c->name, NULL, e);

	return ended ? client_get(ended, topic, e) : NULL;
}

void client_close(struct client *c)
{
	if (!c)
		return;
	jsonl_free(c->channel);
	for (struct expected *call = TAILQ_FIRST(&c->expected), *next; call; call = next) {
		next = TAILQ_NEXT(call, link);
		free(call);
	}
	if (c->adapter)
		c->adapter->close(c->adapter);
	if (c->reviewer > 0)
		child_wait(c->reviewer, REVIEW_EXIT_MS);
	free(c->name);
	free(c);
}

const char *client_name(const struct client *c)
{
	return c->name;
}

void client_listen(struct client *c, void (*event)(void *arg, const char *name, json_t *data),
		   void (*lost)(void *arg), void *arg)
{
	c->event = event;
	c->lost = lost;
	c->arg = arg;
}
