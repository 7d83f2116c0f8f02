#include "tui/remote/remote_client.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "secrets/vault.h"
#include "tui/remote/wire.h"

enum { REQUESTS_MAX = 100000, ROWS_MAX = 4000 };

struct checker {
	struct client_adapter adapter;
	struct remote *remote;
	json_t *meanings; /* By id: what each request would have this machine do. */
	struct err refusal;
};

const char *remote_client_secret(const json_t *request)
{
	const char *secret = js_str(request, "secret", "");

	return js_is(request, "kind", "secret") && vault_check_name(secret, &(struct err){ 0 }) == 0
		       ? secret
		       : NULL;
}

static unsigned short port_of(const json_t *request)
{
	int64_t port = js_int(request, "port", 0);

	return js_is(request, "kind", "publish") && port > 0 && port <= UINT16_MAX
		       ? (unsigned short)port
		       : 0;
}

unsigned short remote_client_port(const json_t *request)
{
	return js_str(request, "here", NULL) && js_is(request, "verdict", "pending")
		       ? port_of(request)
		       : 0;
}

/*
 * Otherwise the other machine could swap a request just before the user's key. An id that has
 * changed once means nothing here again, or it could change back.
 */
static bool keeps_meaning(struct checker *k, const json_t *request, const char *meaning)
{
	char id[32];

	snprintf(id, sizeof id, "%lld", (long long)js_int(request, "id", 0));
	if (!json_object_get(k->meanings, id) && json_object_size(k->meanings) < REQUESTS_MAX)
		js_set_text(k->meanings, id, meaning);
	if (json_object_get(k->meanings, id) && !js_is(k->meanings, id, meaning))
		js_set_text(k->meanings, id, "");
	return !*meaning || js_is(k->meanings, id, meaning);
}

static void check_request(struct checker *k, json_t *request)
{
	const char *secret = remote_client_secret(request), *host = remote_host(k->remote);
	unsigned short port = port_of(request);
	AUTO_FREE char *meaning =
		secret ? xasprintf("release the secret %s to %s", secret, host)
		: port ? xasprintf("publish port %u of %s on this machine", port, host)
		       : xstrdup("");

	if (!keeps_meaning(k, request, meaning)) {
		js_set_text(request, "kind", "changed");
		return;
	}
	if (!*meaning)
		return;
	AUTO_FREE char *text =
		secret ? xasprintf("%s, for %.300s?", meaning, js_str(request, "subject", ""))
		       : xasprintf("%s?", meaning);

	js_set_text(request, "here", meaning);
	js_set_text(request, "text", text);
	if (port)
		js_set_text(request, "subject", meaning);
}

/* The window shows every row of these topics, so each needs an id to keep its meaning by. */
static void check_topic(struct checker *k, json_t *rows)
{
	for (size_t i = json_array_size(rows); i--;)
		if (i < ROWS_MAX && js_int(json_array_get(rows, i), "id", 0) > 0)
			check_request(k, json_array_get(rows, i));
		else
			json_array_remove(rows, i);
}

static void check_requests(struct checker *k, const json_t *message)
{
	json_t *data = json_object_get(message, "data"), *row;
	json_t *rows = json_is_array(data) ? data : json_object_get(data, "rows");
	size_t i;

	json_array_foreach (rows, i, row)
		json_object_del(row, "here");
	if (js_is(message, "event", "pending") || js_is(message, "event", "egress"))
		check_topic(k, rows);
	else if (json_object_get(message, "call")) /* A reply does not name its topic. */
		json_array_foreach (rows, i, row)
			if (js_int(row, "id", 0) > 0 && json_object_get(row, "verdict"))
				check_request(k, row);
}

static int file_of(const char *base64)
{
	AUTO_FD int fd = memfd_create("bellglass-remote", MFD_CLOEXEC);
	AUTO_BUF struct buf bytes = { 0 };

	if (fd < 0 || !base64_decode(&bytes, base64) ||
	    fd_write_all(fd, bytes.data, bytes.len) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return -1;
	return fd_take(&fd);
}

static void check_reply(const struct checker *k, struct jsonl_message *m)
{
	if (js_str(m->body, "file", NULL))
		m->fds[0] = file_of(js_str(m->body, "file", ""));
	else
		m->fds[0] = remote_take(k->remote, json_object_get(m->body, "stream"));
	/* For a screen. No path here is in its workspace. */
	if (m->fds[0] >= 0) {
		js_set_bool(m->body, "remote", true);
		js_set_bool(m->body, "clipboard",
			    js_bool(m->body, "clipboard") && remote_may_copy(k->remote));
		js_set_text(m->body, "workspace", "/dev/null");
	}
	if (js_is(m->body, "need", "passphrase")) {
		AUTO_FREE char *why = xasprintf("that needs the vault of %s, and no passphrase is "
						"sent there; approve it with "
						"`ssh -t %s bellglass approve`",
						remote_host(k->remote), remote_host(k->remote));

		json_object_del(m->body, "need");
		js_set_text(m->body, "error", why);
	}
}

static void note_refusal(struct checker *k, const json_t *data)
{
	if (js_is(data, "version", WIRE_VERSION))
		err_set(&k->refusal, 0, "%s", js_str(data, "text", "it was refused"));
	else
		err_set(&k->refusal, 0,
			"%s has bellglass %.40s, and this machine has " WIRE_VERSION
			"; install the same version on both",
			remote_host(k->remote), js_str(data, "version", "?"));
}

static void on_message(struct client_adapter *adapter, struct jsonl_message *m)
{
	struct checker *k = (struct checker *)adapter;

	check_requests(k, m->body);
	if (json_object_get(m->body, "call"))
		check_reply(k, m);
	else if (js_is(m->body, "event", "refused"))
		note_refusal(k, json_object_get(m->body, "data"));
}

static void on_close(struct client_adapter *adapter)
{
	AUTO_FREE struct checker *k = (struct checker *)adapter;

	remote_release(k->remote);
	json_decref(k->meanings);
}

struct client *remote_client_over(struct remote *r, const char *name, int sock)
{
	struct checker k = { { on_message, on_close }, remote_hold(r), json_object(), { 0 } };
	AUTO_FREE char *whole = xasprintf("%s:%s", remote_host(r), name);
	AUTO_FD int closed = -1;

	if (sock < 0 && fd_pair(&sock, &closed) < 0)
		abort();
	return client_over(whole, sock, remote_loop(r), xmemdup(&k, sizeof k));
}

char *remote_client_directory(void)
{
	AUTO_FREE char *given = paths_home(&(struct err){ 0 });
	AUTO_FREE char *home = given ? realpath(given, NULL) : NULL;
	AUTO_FREE char *here = realpath(".", NULL);

	if (!home || !here || !paths_within(here, home))
		return NULL;
	return xstrdup(here + strlen(home) + strspn(here + strlen(home), "/"));
}

struct client *remote_client_open(struct remote *r, const char *name, bool ended)
{
	AUTO_FREE char *dir = name ? NULL : remote_client_directory();
	json_t *wanted =
		json_pack("{so so sb}", "name", js_text(name), "dir", js_text(dir), "ended", ended);

	return remote_client_over(r, name ? name : "", remote_stream(r, WIRE_SESSION, wanted));
}

int remote_client_publish(struct client *c, unsigned short *host_port, unsigned short port,
			  bool or_any, struct err *e)
{
	struct remote *r = remote_client_host(c);
	int status = remote_listen(r, host_port, e);

	if (status < 0 && or_any) {
		*host_port = 0;
		status = remote_listen(r, host_port, e);
	}
	if (status < 0)
		return err_hint(e, "choose another with HOSTPORT:%u", port);
	AUTO_FREE char *ports = xasprintf("%u:%u", *host_port, port);

	/* On this connection too, so that it comes before whatever the caller sends next. */
	client_send(c, "publish", json_pack("{ss sb}", "ports", ports, "remote", true), NULL, NULL);
	remote_forward(r, *host_port, strrchr(client_name(c), ':') + 1, port);
	return 0;
}

struct remote *remote_client_host(const struct client *c)
{
	struct checker *k = (struct checker *)client_adapter(c);

	return k ? k->remote : NULL;
}

bool remote_client_explain(const struct client *c, struct err *e)
{
	struct checker *k = (struct checker *)client_adapter(c);

	if (!k)
		return false;
	remote_catch_up(k->remote);
	if (*k->refusal.text)
		*e = k->refusal;
	else if (remote_state(k->remote) == REMOTE_OVER)
		err_set(e, 0, "%s", remote_why(k->remote));
	else
		return false;
	return true;
}
