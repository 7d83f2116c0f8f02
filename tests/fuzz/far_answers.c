/*
 * What kubectl prints, and what another machine sends to a client. The first byte says which, and
 * the rest is lines of JSON.
 */
#include <string.h>

/* NOLINTBEGIN: the first two are in no library, and each has what is static. */
#define quote quote_errors
#include "backends/rows/pod/driver/kubectl.c"
#undef quote
#include "backends/rows/pod/driver/reasons.c"
#include "tui/remote/remote_client.c"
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
/* clang-format on */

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
	if (data[0] == 'K')
		quote_errors(&input, &(struct err){ 0 });
	for (char *rest = input.data, *line; (line = strsep(&rest, "\n"));) {
		json_t *object = json_loads(line, 0, NULL);

		if (data[0] == 'K')
			as_cluster(object, before);
		else if (json_is_object(object))
			as_machine(&k, object, seen);
		json_decref(before);
		before = object;
	}
	return 0;
}
