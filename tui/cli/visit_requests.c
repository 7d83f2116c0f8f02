/*
 * pending, approve and publish for a session on another machine. A request's id means whatever that
 * machine says, so an answer releases a secret or opens a port only if this machine has shown that
 * it would: in its last listing, or else in a question now.
 */
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/config/schema.h"
#include "session/records/registry.h"
#include "tui/cli/cmd_egress.h"
#include "tui/cli/cmd_remote.h"
#include "tui/cli/print.h"
#include "tui/remote/hosts.h"
#include "tui/remote/lending.h"
#include "tui/remote/wire.h"

enum { SESSIONS_MAX = 2000 };

static int failed(const struct client *c, struct err *e)
{
	remote_client_explain(c, e);
	AUTO_FREE char *text =
		c ? print_with_host(e->text, remote_host(remote_client_host(c))) : NULL;

	if (text)
		text_copy(e->text, sizeof e->text, text);
	return -1;
}

static const char *name_of(const struct client *c)
{
	return strrchr(client_name(c), ':') + 1;
}

static struct client *open_session(struct visit *v, const char *name, bool ended, struct err *e)
{
	if ((name && registry_check_name(name, e) < 0) || (!v->remote && visit_connect(v, e) < 0))
		return NULL;
	if (name)
		return remote_client_open(v->remote, name, ended);
	AUTO_CLIENT struct client *latest = remote_client_open(v->remote, NULL, ended);
	AUTO_JSON json_t *session = client_get(latest, "session", e);

	if (!session) {
		failed(latest, e);
		return NULL;
	}
	name = js_str(session, "name", "");
	return registry_check_name(name, e) < 0 ? NULL : remote_client_open(v->remote, name, ended);
}

static json_t *list_requests(const struct visit *v, struct client *c, struct err *e)
{
	AUTO_JSON json_t *list = client_get(c, "pending", e);

	if (!json_is_array(list)) {
		failed(c, e);
		return NULL;
	}
	return hosts_note_shown(v->host, name_of(c), list, e) < 0 ? NULL : mem_take(&list);
}

static void keep_sessions(void *kept, const char *event, json_t *data)
{
	if (strcmp(event, "sessions") == 0 && !*(json_t **)kept)
		*(json_t **)kept = json_incref(data);
}

static json_t *list_all_requests(struct visit *v, struct err *e)
{
	if (visit_connect(v, e) < 0)
		return NULL;
	AUTO_CLIENT struct client *roster = remote_client_over(
		v->remote, "", remote_stream(v->remote, WIRE_ROSTER, json_object()));
	AUTO_JSON json_t *records = NULL;
	json_t *all, *record, *request;
	size_t i, k;

	client_listen(roster, keep_sessions, NULL, &records);
	while (!records && client_wait(roster) == 0)
		continue;
	if (!records) {
		err_set(e, 0, "%s did not list its sessions", v->host);
		failed(roster, e);
		return NULL;
	}
	all = json_array();
	json_array_foreach (records, i, record) {
		const char *name = js_str(record, "name", "");
		struct err ignored;

		if (i >= SESSIONS_MAX || !js_is(record, "state", "running") ||
		    registry_check_name(name, &ignored) < 0)
			continue;
		AUTO_CLIENT struct client *c = remote_client_open(v->remote, name, false);
		AUTO_JSON json_t *list = list_requests(v, c, &ignored);

		json_array_foreach (list, k, request)
			js_set_text(request, "session", name);
		json_array_extend(all, list);
	}
	return all;
}

int visit_pending(struct visit *v, const struct args *args, struct err *e)
{
	bool all = args_has(args, "all");

	if (all && args_session(args))
		return args_misuse(args, e, "--all takes no name");
	AUTO_CLIENT struct client *c = all ? NULL : open_session(v, args_session(args), true, e);
	AUTO_JSON json_t *list = all ? list_all_requests(v, e) : c ? list_requests(v, c, e) : NULL;

	return list ? egress_print_pending(args, list, e) : -1;
}

static json_t *find_request(struct client *c, int64_t id, struct err *e)
{
	AUTO_JSON json_t *egress = client_get(c, "egress", e);
	json_t *row;
	size_t i;

	json_array_foreach (json_object_get(egress, "rows"), i, row)
		if (js_int(row, "id", -1) == id)
			return json_incref(row);
	return egress ? json_object() : NULL;
}

static int check_consent(const struct visit *v, const struct client *c, const json_t *request,
			 struct err *e)
{
	const char *meaning = js_str(request, "here", "");
	AUTO_FREE char *question = xasprintf("That would %s. Go ahead?", meaning);

	if (hosts_was_shown(v->host, name_of(c), request))
		return 0;
	if (isatty(STDIN_FILENO))
		return print_confirm(question, e);
	return err_set(
		e, 0,
		"nothing was done: that would %s, which `bellglass --host %s pending %s` has "
		"not shown; run that first",
		meaning, v->host, name_of(c));
}

static int release(const struct visit *v, struct client *c, const json_t *request,
		   const json_t *refusal, json_t *fields, struct err *e)
{
	*e = (struct err){ 0 };
	if (lending_check(v->host, request, refusal, e) < 0 || check_consent(v, c, request, e) < 0)
		return -1;
	AUTO_SECRET struct secret *key = visit_unlock(v, e);
	AUTO_FREE char *box = key ? lending_release(refusal, key, e) : NULL;

	if (!box)
		return err_hint(e, "the request is unchanged");
	js_set_text(fields, "box", box);
	AUTO_JSON json_t *reply = client_call(c, "approve", json_copy(fields), e);

	return reply ? 0 : failed(c, e);
}

static int publish_offered(const struct visit *v, struct client *c, const json_t *request,
			   struct err *e)
{
	unsigned short port = remote_client_port(request), host_port = port;

	if (check_consent(v, c, request, e) < 0 ||
	    remote_client_publish(c, &host_port, port, true, e) < 0)
		return -1;
	print_notice("port %u is at http://localhost:%u", port, host_port);
	return 0;
}

int visit_approve(struct visit *v, const struct args *args, struct err *e)
{
	AUTO_JSON json_t *fields = json_object();
	struct jsonl_message reply;

	if (egress_read_answer(args, fields, e) != 0)
		return EXIT_USAGE;
	AUTO_CLIENT struct client *c = open_session(v, args_session(args), false, e);
	AUTO_JSON json_t *request = c ? find_request(c, js_int(fields, "id", 0), e) : NULL;

	if (!request)
		return failed(c, e);
	if (egress_confirm_answer(args, c, fields, e) < 0 ||
	    (remote_client_port(request) && publish_offered(v, c, request, e) < 0))
		return -1;
	int status = client_call_fd(c, "approve", json_copy(fields), -1, &reply, e);

	if (status < 0)
		status = js_is(reply.body, "need", "release")
				 ? release(v, c, request, reply.body, fields, e)
				 : failed(c, e);
	jsonl_message_free(&reply);
	return status;
}

int visit_publish(struct visit *v, const struct args *args, struct err *e)
{
	unsigned short host_port, port;

	if (port_pair_parse(args_last(args), &host_port, &port, e) < 0 || visit_connect(v, e) < 0)
		return -1;
	if (remote_listen(v->remote, &host_port, e) < 0)
		return err_hint(e, "choose another with HOSTPORT:%u", port);
	AUTO_CLIENT struct client *c = open_session(v, args_session(args), false, e);

	if (!c)
		return -1;
	AUTO_JSON json_t *reply = client_call(
		c, "publish", json_pack("{ss sb}", "ports", args_last(args), "remote", true), e);

	if (!reply)
		return failed(c, e);
	remote_forward(v->remote, host_port, name_of(c), port);
	remote_catch_up(v->remote);
	return 0;
}
