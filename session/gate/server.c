#include "session/gate/server.h"

#include <malloc.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/jail.h"
#include "base/jsonl.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/gate/connection.h"
#include "session/gate/intake.h"

#ifndef __has_feature
#define __has_feature(name) 0
#endif

enum {
	CONNECTIONS_MAX = 8192,
	SPARE_FDS = 192,
	BACKLOG_MAX = 4 << 20,
	MEMORY_MAX_MB = 2048,
	NOTICE_GAP_MS = 1000,
	FAREWELL_MS = 1000,
};

void server_tell(struct server *s, const char *type, json_t *body)
{
	js_set_text(body, "type", type);
	jsonl_send(s->channel, body);
}

bool server_congested(const struct server *s)
{
	return jsonl_backlog(s->channel) > BACKLOG_MAX;
}

void server_mention(struct server *s, const char *subject, const char *type, json_t *body)
{
	unsigned char digest[crypto_shorthash_BYTES];
	bool skip = server_congested(s);
	int64_t now = clock_ms();

	crypto_shorthash(digest, (const unsigned char *)subject, strlen(subject),
			 s->plan.identity->seal_public);
	for (size_t i = 0; i < RECENT_NOTICES; i++)
		skip |= s->recent[i].until > now &&
			memcmp(s->recent[i].digest, digest, sizeof digest) == 0;
	if (skip) {
		json_decref(body);
		return;
	}
	size_t slot = s->notices++ % RECENT_NOTICES;
	memcpy(s->recent[slot].digest, digest, sizeof digest);
	s->recent[slot].until = now + NOTICE_GAP_MS;
	server_tell(s, type, body);
}

void server_ask(struct server *s, struct question *q, struct event *owner, const char *type,
		json_t *body)
{
	server_forget(s, q);
	*q = (struct question){ .id = ++s->plan.legacy->questions,
				.waiting = true,
				.owner = owner };
	LIST_INSERT_HEAD(&s->questions[(uint64_t)q->id % QUESTION_BUCKETS], q, bucket);
	js_set_int(body, "id", q->id);
	server_tell(s, type, body);
}

void server_forget(struct server *s, struct question *q)
{
	if (q->waiting) {
		LIST_REMOVE(q, bucket);
		server_tell(s, "missed", json_pack("{sI}", "id", (json_int_t)q->id));
	}
	json_decref(q->answer);
	*q = (struct question){ 0 };
}

const char *server_objection(const struct question *q)
{
	return js_bool(q->answer, "allow") ? NULL
					   : js_str(q->answer, "reason", "it is not allowed");
}

json_t *server_address(const union address *a)
{
	return json_pack("{sssi}", "address", address_show(a).text, "port", address_port(a));
}

static struct question *find_question(struct server *s, const json_t *body)
{
	int64_t id = js_int(body, "id", 0);
	struct question *q;

	LIST_FOREACH (q, &s->questions[(uint64_t)id % QUESTION_BUCKETS], bucket)
		if (q->id == id)
			return q;
	return NULL;
}

static void take_answer(struct server *s, struct jsonl_message *m)
{
	struct question *q = find_question(s, m->body);

	if (!q)
		return;
	LIST_REMOVE(q, bucket);
	q->waiting = false;
	q->answer = json_incref(m->body);
	bufsock_wake(q->owner);
}

static void take_hold(struct server *s, struct jsonl_message *m)
{
	struct question *q = find_question(s, m->body);

	if (!q)
		return;
	q->held = true;
	bufsock_wake(q->owner);
}

static void take_ca(struct server *s, UNUSED struct jsonl_message *m)
{
	AUTO_BUF struct buf pem = { 0 };

	if (!tls_ca(&s->tls)) {
		server_tell(s, "fatal",
			    json_pack("{ss}", "why", "OpenSSL cannot make a certificate"));
		event_base_loopbreak(s->loop);
		return;
	}
	ca_pem(s->tls.ca, &pem);
	s->plan.trusted = true;
	server_tell(s, "ca", json_pack("{ss}", "pem", buf_text(&pem)));
}

static void take_secret(struct server *s, struct jsonl_message *m)
{
	keyring_put(&s->keys, s->plan.identity, m->body);
}

static void take_listener(struct server *s, struct jsonl_message *m)
{
	if (m->fds[0] >= 0)
		intake_open(s, (enum listener_kind)js_int(m->body, "kind", 0), fd_take(&m->fds[0]));
}

static void take_close(struct server *s, struct jsonl_message *m)
{
	struct connection *c;

	LIST_FOREACH (c, &s->connections, all)
		if (c->id == js_int(m->body, "connection", -1)) {
			connection_abort(c);
			return;
		}
}

static void take_stop(struct server *s, UNUSED struct jsonl_message *m)
{
	event_base_loopbreak(s->loop);
}

static void on_message(void *arg, struct jsonl_message *m)
{
	static const struct {
		const char *type;
		void (*take)(struct server *s, struct jsonl_message *m);
	} commands[] = {
		{ "answer", take_answer }, { "hold", take_hold },       { "ca", take_ca },
		{ "secret", take_secret }, { "listen", take_listener }, { "close", take_close },
		{ "stop", take_stop },
	};

	for (size_t i = 0; i < COUNT(commands); i++)
		if (js_is(m->body, "type", commands[i].type))
			commands[i].take(arg, m);
}

static void on_closed(void *arg)
{
	take_stop(arg, NULL);
}

/* Each connection needs two descriptors. */
static size_t claim_descriptors(void)
{
	struct rlimit files = { 0 };

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	getrlimit(RLIMIT_NOFILE, &files);
	size_t room = files.rlim_cur > SPARE_FDS ? (files.rlim_cur - SPARE_FDS) / 2 : 1;
	return room < CONNECTIONS_MAX ? room : CONNECTIONS_MAX;
}

/* Landlock follows inodes, and resolv.conf is replaced by rename: hence whole folders. */
static int enter_jail(struct err *e)
{
	AUTO_STRV struct strv readable = { 0 };
	AUTO_FREE char *resolv = realpath("/etc/resolv.conf", NULL);
	AUTO_FREE char *folder = resolv ? paths_parent(resolv) : NULL;

	strv_add(&readable, "/etc");
	if (folder && strcmp(folder, "/") != 0)
		strv_add(&readable, folder);
	strv_add_all(&readable, (char *const *)tls_root_paths);
	return jail_enter(&(struct jail){ .grants = JAIL_NETWORK,
					  .read = (const char *const *)readable.items },
			  e);
}

static void quiet(UNUSED int severity, UNUSED const char *text)
{
}

static void *must_reallocate(void *old, size_t size)
{
	return xreallocarray(old, 1, size);
}

static void *must_allocate(size_t size)
{
	void *block = malloc(size);

	if (!block)
		abort();
	return block;
}

/*
 * An agent that fills every buffer ends this process, and not the user's others. To end is the
 * point: libevent would otherwise drop bytes from a stream. ASan's own mappings would pass any such
 * limit.
 */
static void limit_memory(void)
{
#if !defined(__SANITIZE_ADDRESS__) && !__has_feature(address_sanitizer)
	const rlim_t most = (rlim_t)MEMORY_MAX_MB << 20;

	setrlimit(RLIMIT_DATA, &(struct rlimit){ most, most });
#endif
	event_set_mem_functions(must_allocate, must_reallocate, free);
	/* Otherwise a busy stream's buffers go back to the kernel after every write. */
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	mallopt(M_TRIM_THRESHOLD, 2 << 20);
}

static void serve(struct server *s)
{
	limit_memory();
	tls_init();
	synthetic_open(&s->names, &s->plan.legacy->names);
	event_base_dispatch(s->loop);
	intake_close_all(s);
	while (!LIST_EMPTY(&s->connections))
		connection_abort(LIST_FIRST(&s->connections));
	keyring_free(&s->keys);
}

_Noreturn void server_run(const struct server_plan *plan, int sock)
{
	static const struct jsonl_handlers handlers = { .message = on_message,
							.closed = on_closed };
	struct server *s = xcalloc(1, sizeof *s);
	struct err e;

	jail_forget_environment();
	event_set_log_callback(quiet);
	s->plan = *plan;
	s->connection_max = claim_descriptors();
	s->loop = s->resolver.loop = event_base_new();
	if (!s->loop)
		abort();
	s->tls = (struct tls){ plan->identity->ca_key, .roots = buf_text(&plan->options->roots) };
	s->report_timer = evtimer_new(s->loop, connection_report, s);
	s->channel = jsonl_new(s->loop, sock, &handlers, s);

	int status = enter_jail(&e) < 0;
	if (status == 0)
		serve(s);
	else
		server_tell(s, "fatal", json_pack("{so}", "why", js_text(e.text)));
	jsonl_flush(s->channel, FAREWELL_MS);
	_exit(status);
}
