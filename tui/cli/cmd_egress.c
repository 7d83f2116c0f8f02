/* Subcommands that answer requests: pending, approve and deny. And the table for all of egress. */
#include "tui/cli/cmd_egress.h"

#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/units.h"
#include "secrets/passphrase.h"
#include "session/protocol/client.h"
#include "session/records/registry.h"
#include "tui/cli/cmd_egress_grants.h"
#include "tui/cli/cmd_workspace.h"
#include "tui/cli/print.h"

enum { PASSPHRASE_TRIES = 3 };

static void add_request(struct strv *cells, const json_t *request)
{
	const char *method = js_str(request, "method", NULL),
		   *warning = js_str(request, "warning", NULL);
	AUTO_BUF struct buf detail = { 0 };

	if (warning)
		buf_printf(&detail, "! %s; ", warning);
	if (method)
		buf_printf(&detail, "%s %.80s; ", method, js_str(request, "path", ""));
	buf_printf(&detail, "%.120s", js_str(request, "command", ""));
	if (js_str(request, "session", NULL))
		strv_add(cells, js_str(request, "session", ""));
	strv_addf(cells, "%lld", (long long)js_int(request, "id", 0));
	strv_add(cells, js_str(request, "kind", ""));
	strv_addf(cells, "%lld", (long long)js_int(request, "waiting", 0));
	strv_add(cells, js_str(request, "text", ""));
	strv_add(cells, buf_text(&detail));
}

static int print_write(const json_t *request, struct err *e)
{
	const char *session = js_str(request, "session", "");

	print_line("Request %lld%s%s would change %s:", (long long)js_int(request, "id", 0),
		   *session ? " of " : "", session, js_str(request, "path", ""));
	return workspace_print_held(request, e);
}

/* A session that ends meanwhile has no requests. */
static json_t *all_pending(struct err *e)
{
	AUTO_JSON json_t *records = registry_list(e);
	json_t *all = records ? json_array() : NULL, *record, *request;
	size_t i, k;

	json_array_foreach (records, i, record) {
		AUTO_CLIENT struct client *client =
			js_is(record, "state", "running") ? client_connect(record, NULL) : NULL;
		AUTO_JSON json_t *list =
			client ? client_get(client, "pending", &(struct err){ 0 }) : NULL;

		json_array_foreach (list, k, request)
			json_object_set(request, "session", json_object_get(record, "name"));
		json_array_extend(all, list);
	}
	return all;
}

int egress_print_pending(const struct args *args, const json_t *list, struct err *e)
{
	struct list_format format = { args_has(args, "all")
					      ? "SESSION ID KIND WAITING REQUEST DETAIL"
					      : "ID KIND WAITING REQUEST DETAIL",
				      add_request, "no request is waiting" };
	const json_t *request;
	size_t i;

	print_list(list, &format, args_has(args, "json"));
	json_array_foreach (list, i, request) {
		if (args_has(args, "json") || !js_is(request, "kind", "write"))
			continue;
		print_line("%s", "");
		if (print_write(request, e) < 0)
			return -1;
	}
	return 0;
}

static int cmd_pending(const struct args *args, struct err *e)
{
	bool all = args_has(args, "all");

	if (all && args_session(args))
		return args_misuse(args, e, "--all takes no name");
	AUTO_JSON json_t *list =
		all ? all_pending(e) : client_get_once(args_session(args), "pending", e);

	return list ? egress_print_pending(args, list, e) : -1;
}

/* Returns 0, -1, or 1 if the call needs the passphrase. */
static int try_call(struct client *client, const char *op, json_t *fields, int fd, struct err *e)
{
	struct jsonl_message reply;
	int status = client_call_fd(client, op, json_copy(fields), fd, &reply, e);

	if (status < 0 && js_is(reply.body, "need", "passphrase"))
		status = 1;
	jsonl_message_free(&reply);
	return status;
}

static int call_unlocking(struct client *client, const char *op, json_t *fields, struct err *e)
{
	int status = try_call(client, op, fields, -1, e);

	for (int i = 0; status > 0 && i < (passphrase_file() ? 1 : PASSPHRASE_TRIES); i++) {
		AUTO_SECRET struct secret *p =
			passphrase_obtain(i ? PASSPHRASE_AGAIN : PASSPHRASE_PROMPT, e);
		AUTO_FD int fd = p ? secret_pipe(p, e) : -1;

		status = fd < 0 ? err_wrap(e, "unlock the vault")
				: try_call(client, op, fields, fd, e);
	}
	return status > 0 ? err_hint(e, "the request is unchanged") : status;
}

/* A person may have the id from the agent alone, so they are shown what it stands for. */
static int confirm_write(struct client *client, int64_t id, struct err *e)
{
	AUTO_JSON json_t *list = client_get(client, "pending", e);
	const json_t *request;
	size_t i;

	json_array_foreach (list, i, request)
		if (js_int(request, "id", -1) == id && js_is(request, "kind", "write"))
			return print_write(request, e) < 0 ? -1
							   : print_confirm("Allow this change?", e);
	return list ? 0 : -1;
}

int egress_read_answer(const struct args *args, json_t *fields, struct err *e)
{
	const char *word = args_last(args);
	int64_t id;

	if (units_number(word, 0, INT64_MAX, &id, e) < 0)
		return args_misuse(args, e,
				   "'%s' is no request's id; `bellglass pending` lists them", word);
	if (egress_read_terms(args, fields, e) != 0)
		return EXIT_USAGE;
	js_set_int(fields, "id", id);
	if (args_has(args, "only"))
		js_set_text(fields, "only", args_value(args, "only"));
	return 0;
}

int egress_confirm_answer(const struct args *args, struct client *client, const json_t *fields,
			  struct err *e)
{
	bool asks = strcmp(args->command->name, "approve") == 0 && !args_has(args, "yes") &&
		    isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);

	return asks ? confirm_write(client, js_int(fields, "id", 0), e) : 0;
}

/* approve and deny. The operation has the subcommand's name. */
static int cmd_answer(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *fields = json_object();

	if (egress_read_answer(args, fields, e) != 0)
		return EXIT_USAGE;
	AUTO_CLIENT struct client *client = client_open(args_session(args), NULL, e);

	if (!client || egress_confirm_answer(args, client, fields, e) < 0)
		return -1;
	return call_unlocking(client, args->command->name, fields, e);
}

static const struct flag approve_flags[] = {
	{ "once", NULL, "For those who wait now, or else for the next attempt" },
	{ "always", NULL, "In every session of this project" },
	{ "for", "TIME", "Until TIME has passed" },
	{ "only", "'[METHOD] [/PATH]'", "For those requests alone" },
	{ "yes", NULL, "Do not show a held write and ask, as is done on a terminal" },
	{ 0 },
};
static const struct flag deny_flags[] = {
	{ "once", NULL, "For those who wait now; the next attempt asks again" },
	{ "always", NULL, "In every session of this project" },
	{ "for", "TIME", "Until TIME has passed" },
	{ 0 },
};
static const struct flag grant_flags[] = {
	{ "allow", NULL, "The rule allows, as a new one does by default" },
	{ "deny", NULL, "The rule denies" },
	{ "always", NULL, "In every session of this project" },
	{ "for", "TIME", "Until TIME has passed" },
	{ 0 },
};
static const struct flag check_flags[] = {
	{ "method", "METHOD", "The request's method; by default GET" },
	{ "allow", "RULE", "Try with this rule too" },
	{ "deny", "RULE", "Try with this denial too" },
	{ "json", NULL, "Print JSON" },
	{ 0 },
};

static const struct flag pending_flags[] = {
	{ "all", NULL, "List those of every session" },
	{ "json", NULL, "Print JSON" },
	{ 0 },
};

const struct command egress_commands[] = {
	{ "pending", "[S]", "List the requests that wait for an answer",
	  "bellglass pending shop-api", pending_flags, .most = 1, .run = cmd_pending },
	{ "approve", "[S] ID", "Allow a request, by default for the session",
	  "bellglass approve shop-api 3 --for 10m", approve_flags, .least = 1, .most = 2,
	  .run = cmd_answer },
	{ "deny", "[S] ID", "Deny a request, by default for the session",
	  "bellglass deny shop-api 3", deny_flags, .least = 1, .most = 2, .run = cmd_answer },
	{ "grants", "[S]", "List the rules and answers that are in force", "bellglass grants",
	  json_flags, .most = 1, .run = egress_grants_list },
	{ "grants add", "[S] RULE", "Add a rule", "bellglass grants add --always @npm", grant_flags,
	  .least = 1, .most = 2, .run = egress_grants_add },
	{ "grants edit", "[S] ID RULE", "Put a rule in a grant's place",
	  "bellglass grants edit a2 'GET example.org/docs'", grant_flags, .least = 2, .most = 3,
	  .run = egress_grants_add },
	{ "grants revoke", "[S] ID|RULE",
	  "Remove a grant, and close the connections that it allowed", "bellglass grants revoke a2",
	  .least = 1, .most = 2, .run = egress_grants_revoke },
	{ "policy check", "[S] URL", "Say which rule decides a URL",
	  "bellglass policy check https://example.org/docs", check_flags, .least = 1, .most = 2,
	  .run = egress_policy_check },
	{ "policy suggest", "[S]", "Draft rules from a session's journal",
	  "bellglass policy suggest shop-api >>.bellglass", json_flags, .most = 1,
	  .run = egress_policy_suggest },
	{ 0 },
};
