/* Subcommands about other machines, hosts and serve; and choosing where a command line runs. */
#include "tui/cli/cmd_remote.h"

#include <event2/event.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/config/schema.h"
#include "tui/app/app.h"
#include "tui/cli/print.h"
#include "tui/remote/hosts.h"
#include "tui/remote/serving.h"
#include "tui/serve/server.h"

enum { LINK_NAME_MAX = 64 };

int visit_connect(struct visit *v, struct err *e)
{
	/* Otherwise the terminal is another program's, such as the window that started this one. */
	bool asks = isatty(STDIN_FILENO) || isatty(STDOUT_FILENO) || isatty(STDERR_FILENO);

	v->remote = remote_open(v->host, v->settings, asks, v->loop, e);
	return v->remote ? 0 : -1;
}

static void visit_free(struct visit *v)
{
	for (struct granted *g = v->granted, *next; g; g = next) {
		next = g->next;
		json_decref(g->description);
		secret_free(g->value);
		free(g);
	}
	remote_release(v->remote);
	strv_free(&v->argv);
	strv_free(&v->offered);
	strv_free(&v->ports);
	json_decref(v->recording);
	settings_free(v->settings);
	event_base_free(v->loop);
}

static int take_keys(struct visit *v, const struct args *args, struct err *e)
{
	return args_setting(args, "prefix", v->settings, "ui.prefix", e) < 0 ||
			       args_setting(args, "keymap", v->settings, "ui.keymap", e) < 0
		       ? -1
		       : 0;
}

static int visit_attach(struct visit *v, const struct args *args, struct err *e)
{
	if (take_keys(v, args, e) < 0)
		return EXIT_USAGE;
	strv_add(&v->argv, "attach");
	if (args_word(args, 0))
		strv_add(&v->argv, args_word(args, 0));
	return visit_run(v, "attach", e);
}

/* The board has every host. This one may ask for a password first. */
static int visit_board(struct visit *v, const struct args *args, struct err *e)
{
	AUTO_CLIENT struct client *client = NULL;
	AUTO_JSON json_t *ending = NULL;
	unsigned short rows, cols;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return err_set(
			e, 0,
			"the board needs a terminal; a script can use ls --json and pending --all");
	if (take_keys(v, args, e) < 0)
		return EXIT_USAGE;
	if (app_check(v->settings, &rows, &cols, e) < 0 || visit_connect(v, e) < 0 ||
	    remote_await(v->remote, e) < 0 || hosts_note(v->host, NULL, e) < 0)
		return -1;
	return app_run_beside(v->remote, &client, v->loop, v->settings, &ending, e);
}

/* A subcommand's own flags and help, with another handler. */
struct stand_in {
	struct command command;
	int (*run)(struct visit *v, const struct args *args, struct err *e);
	struct visit *visit;
};

static int run_stand_in(const struct args *args, struct err *e)
{
	const struct stand_in *s = (const struct stand_in *)args->command;

	return s->run(s->visit, args, e);
}

static int run_visit(struct visit *v, char *const words[], struct err *e)
{
	static const struct {
		const char *name;
		int (*run)(struct visit *v, const struct args *args, struct err *e);
	} own[] = { { "attach", visit_attach },
		    { "board", visit_board },
		    { "pending", visit_pending },
		    { "approve", visit_approve },
		    { "publish", visit_publish } };
	AUTO_STRV struct strv members = { 0 };
	size_t used;
	const struct command *command = command_find(words, &used);

	if (!command && words[0])
		command_group(words[0], &members);
	bool other = members.count || (words[0] && strcmp(words[0], "--version") == 0);
	const char *name = command ? command->name : other ? "" : "run";

	v->starts = strcmp(name, "run") == 0 || strcmp(name, "resume") == 0;
	if (settings_load(v->settings, NULL, NULL, e) < 0)
		return -1;
	for (size_t i = 0; command && i < COUNT(own); i++) {
		struct stand_in s = { *command, own[i].run, v };

		s.command.run = run_stand_in;
		if (strcmp(name, own[i].name) == 0)
			return command_run(&s.command, words + used, e);
	}
	if (!v->starts && strcmp(name, "fork") != 0) {
		strv_add_all(&v->argv, words);
	} else {
		if (command)
			strv_add(&v->argv, name);
		if (visit_read_options(v, name, words + used, e) < 0)
			return -1;
	}
	return visit_run(v, name, e);
}

/* They are about the vault, the keys and the manual, which are this machine's. */
static bool stays_here(char *const words[])
{
	static const char *const first[] = { "vault", "keys", "hosts", "help", "--help", "-h" };

	for (size_t i = 0; words[0] && i < COUNT(first); i++)
		if (strcmp(words[0], first[i]) == 0)
			return true;
	return false;
}

static int visit(const char *host, bool by_name, char *const words[], struct err *e)
{
	__attribute__((cleanup(visit_free))) struct visit v = { .host = host,
								.by_name = by_name,
								.loop = event_base_new(),
								.settings = session_settings() };
	int status = run_visit(&v, words, e);

	return status >= 0 ? status : v.starts ? EXIT_BELLGLASS : EXIT_FAILURE;
}

/* A subcommand whose first word is HOST:NAME, for a host that is known, is meant for that host. */
static int visit_by_name(char *const words[], struct err *e)
{
	size_t at;
	const struct command *command = command_find(words, &at);

	if (!command || !command->usage || !text_starts(command->usage, "[S"))
		return -1;
	at += words[at] && strcmp(words[at], "--") == 0 && !command->takes_rest && !command->raw;
	const char *name;
	AUTO_FREE char *host = words[at] ? hosts_split(words[at], &name) : NULL;
	AUTO_STRV struct strv plain = { 0 };

	if (!host || !hosts_is_known(host))
		return -1;
	for (size_t i = 0; words[i]; i++) {
		bool names = i == at || (i > at && (strcmp(command->name, "rm") == 0 ||
						    strcmp(words[i - 1], "--against") == 0));
		AUTO_FREE char *its = names ? hosts_split(words[i], &name) : NULL;

		if (names && *words[i] != '-' && (!its || strcmp(its, host) != 0)) {
			err_set(e, 0, "%s and %s are not on one machine", words[at], words[i]);
			return EXIT_USAGE;
		}
		strv_add(&plain, its ? name : words[i]);
	}
	return plain.items ? visit(host, true, plain.items, e) : -1;
}

int cmd_remote_dispatch(char *const words[], int (*here)(char *const words[], struct err *e),
			struct err *e)
{
	bool joined = words[0] && text_starts(words[0], "--host=");

	if (!joined && (!words[0] || strcmp(words[0], "--host") != 0)) {
		int status = serving_host() ? -1 : visit_by_name(words, e);

		return status >= 0 ? status : here(words, e);
	}
	const char *host = joined ? words[0] + strlen("--host=") : words[1];

	if (!host)
		err_set(e, 0, "--host needs a name after it, as you would give it to ssh");
	else if (serving_host())
		err_set(e, 0, "--host goes first, and only once");
	if (*e->text || hosts_check_name(host, e) < 0)
		return EXIT_USAGE;
	words += joined ? 1 : 2;
	return stays_here(words) ? here(words, e) : visit(host, false, words, e);
}

static void add_host(struct strv *cells, const json_t *host)
{
	AUTO_STRV struct strv secrets = { 0 };

	js_to_strv(json_object_get(host, "secrets"), &secrets);
	AUTO_FREE char *joined = strv_join(&secrets, " ");

	strv_add(cells, js_str(host, "name", ""));
	strv_add(cells, joined);
}

static int cmd_hosts(const struct args *args, struct err *e)
{
	static const struct list_format format = {
		"HOST SECRETS", add_host,
		"no other machine yet; start a session on one with: bellglass --host NAME claude"
	};
	AUTO_JSON json_t *hosts = hosts_load(e), *list = json_array();
	const char *name, *secret;
	json_t *known, *offered;

	json_object_foreach (hosts, name, known) {
		json_t *secrets = json_array();

		json_object_foreach (json_object_get(known, "secrets"), secret, offered)
			json_array_append_new(secrets, json_string(secret));
		json_array_append_new(list, json_pack("{ss so}", "name", name, "secrets", secrets));
	}
	if (hosts)
		print_list(list, &format, args_has(args, "json"));
	return hosts ? 0 : -1;
}

static int cmd_forget(const struct args *args, struct err *e)
{
	return hosts_forget(args_word(args, 0), e);
}

static int cmd_serve(const struct args *args, struct err *e)
{
	const char *link = args_value(args, "link");
	AUTO_FREE char *own = xasprintf("%08x%08x", randombytes_random(), randombytes_random());

	if (!args_has(args, "stdio") || isatty(STDIN_FILENO))
		return args_misuse(args, e,
				   "`bellglass --host` runs this through ssh, with --stdio");
	if (link &&
	    (!*link || strlen(link) > LINK_NAME_MAX || link[strspn(link, "0123456789abcdef")]))
		return args_misuse(args, e, "a link's name is hexadecimal");
	return server_stdio(link ? link : own, args_has(args, "resume"), e);
}

static const struct flag serve_flags[] = {
	{ "stdio", NULL, "Speak over standard input and output" },
	{ "link", "NAME", "The name by which a later run finds this one" },
	{ "resume", NULL, "Carry on with the link of that name" },
	{ 0 },
};

const struct command remote_commands[] = {
	{ "hosts", "", "List the other machines on the board, and the secrets offered to each",
	  "bellglass hosts", json_flags, .run = cmd_hosts },
	{ "hosts rm", "NAME", "Take a machine off the board, and withdraw those offers",
	  "bellglass hosts rm dev", .least = 1, .most = 1, .run = cmd_forget },
	{ "serve", "", "Answer `bellglass --host` on another machine, which runs this through ssh",
	  "bellglass serve --stdio", serve_flags, .run = cmd_serve },
	{ 0 },
};
