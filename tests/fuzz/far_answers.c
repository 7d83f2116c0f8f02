/*
 * What kubectl and the host's git print, and what another machine sends to a client or to the
 * board. The first byte says which, and but for git the rest is lines of JSON.
 */
#include <string.h>

#include "base/child.h"
#include "tui/widgets/session_text.h"

static pid_t print_input(const char *name, const int *stdio, size_t count, struct err *e);

/* NOLINTBEGIN: the first two are in no library, and each has what is static. */
#define quote quote_errors
#include "backends/rows/pod/driver/kubectl.c"
#undef quote
#include "backends/rows/pod/driver/reasons.c"
#include "tui/remote/remote_client.c"
#define layout window_layout
#define on_event on_roster_event
#define on_lost on_roster_lost
#include "tui/board/roster_remote.c"
#define OUTPUT_MAX GIT_OUTPUT_MAX
#define child_fork print_input
#define child_wait(pid, ms) 0
#include "session/hostgit/hostgit.c"
#include "session/hostgit/hostgit_commit.c"
/* NOLINTEND */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* There is no link, and so no stream or port. */
/* clang-format off */
const char *remote_host(UNUSED const struct remote *r) { return "dev"; }
const char *remote_why(UNUSED const struct remote *r) { return ""; }
enum remote_state remote_state(UNUSED const struct remote *r) { return REMOTE_UP; }
bool remote_may_copy(UNUSED const struct remote *r) { return false; }
struct remote *remote_hold(struct remote *r) { return r; }
void remote_release(UNUSED struct remote *r) {}
void remote_catch_up(UNUSED struct remote *r) {}
struct event_base *remote_loop(UNUSED const struct remote *r) { return NULL; }
int remote_take(UNUSED struct remote *r, UNUSED const json_t *stream) { return -1; }
int remote_stream(UNUSED struct remote *r, UNUSED const char *label, UNUSED json_t *wanted)
{ return -1; }
int remote_listen(UNUSED struct remote *r, UNUSED unsigned short *port, UNUSED struct err *e)
{ return -1; }
void remote_forward(UNUSED struct remote *r, UNUSED unsigned short host_port,
		    UNUSED const char *name, UNUSED unsigned short port) {}
struct client *client_over(UNUSED const char *name, UNUSED int sock, UNUSED struct event_base *loop,
			   UNUSED struct client_adapter *adapter) { return NULL; }
struct client_adapter *client_adapter(UNUSED const struct client *c) { return NULL; }
const char *client_name(UNUSED const struct client *c) { return "dev:s"; }
void client_send(UNUSED struct client *c, UNUSED const char *op, UNUSED json_t *args,
		 UNUSED client_reply_fn *done, UNUSED void *arg) {}
void client_listen(UNUSED struct client *c, UNUSED void (*event)(void *, const char *, json_t *),
		   UNUSED void (*lost)(void *arg), UNUSED void *arg) {}
void client_close(UNUSED struct client *c) {}
struct remote *remotes_get(UNUSED struct app *app, UNUSED const char *host, UNUSED struct err *e)
{ return NULL; }
void driver_wait(UNUSED struct driver *d, UNUSED struct pollfd *fds, UNUSED size_t count,
		 UNUSED int timeout_ms) {}
/* clang-format on */

static const struct buf *printed;

/* No git is started. */
static pid_t print_input(UNUSED const char *name, const int *stdio, UNUSED size_t count,
			 UNUSED struct err *e)
{
	fd_write_all(stdio[STDOUT_FILENO], printed->data, printed->len);
	return getpid();
}

static void as_git(const struct buf *input)
{
	struct hostgit g = { .program = "git", .prefix = "", .filters = json_object() };
	AUTO_JSON json_t *request = json_pack("{ss}", "path", "f"), *status = json_object();
	struct err e;

	printed = input;
	find_filters(&g, &e);
	json_decref(hostgit_entries(&g, request, &e));
	set_author(&g, status, &e);
	json_decref(g.filters);
}

/* No record may pass for a session of this machine's or a third one's, or for a request. */
void roster_set_remote(UNUSED struct roster *r, UNUSED struct remote *remote, json_t *records)
{
	const char *name;
	json_t *record;

	json_object_foreach (records, name, record) {
		if (!text_starts(name, "dev:") || strchr(name + strlen("dev:"), ':') ||
		    !js_is(record, "name", name) || !js_is(record, "host", "dev") ||
		    json_object_get(record, "id"))
			abort();
		session_text_activity(record);
		session_text_changes(record);
		session_text_tokens(record);
		session_text_check(record);
	}
}

static void as_cluster(const json_t *object, const json_t *before)
{
	const char *closing;
	struct err e = { 0 };

	if (reasons_of_pod(object, &e) == OUTLOOK_RUNNING && reasons_ended(object, &e))
		abort();
	reasons_evicted(object);
	reasons_of_event(object, &e);
	reasons_of_policies(object, before, &closing, &e);
}

/* What a request would do here is what this machine says, and never changes under its id. */
static void check_row(json_t *row, json_t *seen)
{
	const char *here = js_str(row, "here", NULL), *secret = remote_client_secret(row);
	AUTO_FREE char *id = xasprintf("%lld", (long long)js_int(row, "id", 0));
	AUTO_FREE char *meant =
		secret ? xasprintf("release the secret %s to dev", secret)
		       : xasprintf("publish port %u of dev on this machine", port_of(row));

	if (!here)
		return;
	if (strcmp(here, meant) != 0 || !text_starts(js_str(row, "text", ""), here) ||
	    strcmp(js_str(seen, id, here), here) != 0)
		abort();
	js_set_text(seen, id, here);
}

static void as_machine(struct checker *k, json_t *body, json_t *seen)
{
	struct jsonl_message m;
	json_t *data = json_object_get(body, "data"), *row;
	json_t *rows = json_is_array(data) ? data : json_object_get(data, "rows");
	size_t i;

	jsonl_message_init(&m);
	m.body = json_incref(body);
	on_message(&k->adapter, &m);
	json_array_foreach (rows, i, row)
		check_row(row, seen);
	if (json_object_get(body, "call") && js_is(body, "need", "passphrase"))
		abort();
	if (m.fds[0] >= 0 && (js_bool(body, "clipboard") || !js_is(body, "workspace", "/dev/null")))
		abort();
	jsonl_message_free(&m);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_JSON json_t *before = NULL, *seen = json_object(), *meanings = json_object();
	AUTO_BUF struct buf input = { 0 };
	struct checker k = { .meanings = meanings };

	if (size < 2)
		return 0;
	buf_add(&input, data + 1, size - 1);
	if (data[0] == 'G') {
		as_git(&input);
		return 0;
	}
	if (data[0] == 'K')
		quote_errors(&input, &(struct err){ 0 });
	for (char *rest = input.data, *line; (line = strsep(&rest, "\n"));) {
		json_t *object = json_loads(line, 0, NULL);

		if (data[0] == 'K')
			as_cluster(object, before);
		else if (data[0] == 'B')
			on_roster_event(&(struct source){ 0 }, "sessions", object);
		else if (json_is_object(object))
			as_machine(&k, object, seen);
		json_decref(before);
		before = object;
	}
	return 0;
}
