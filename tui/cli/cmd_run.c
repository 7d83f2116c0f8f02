/* Subcommands that start a session or stay with one: run, resume, attach and exec. */
#include <event2/event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/config/saved_options.h"
#include "session/config/schema.h"
#include "session/protocol/start.h"
#include "session/records/registry.h"
#include "session/records/writable.h"
#include "tui/app/app.h"
#include "tui/cli/cmd_vault.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"
#include "tui/cli/relay.h"
#include "tui/cli/summary.h"

/* This process's stay with a session. */
struct visit {
	struct event_base *loop;
	struct settings *settings;
	struct client *client;
	struct jsonl_message started;
	bool progress_shown;
	json_t *ending; /* The `exit` event's data, or an exec's status. */
};

static struct visit visit_new(void)
{
	struct visit v = { .loop = event_base_new(), .settings = session_settings() };

	jsonl_message_init(&v.started);
	return v;
}

static void visit_free(struct visit *v)
{
	client_close(v->client);
	jsonl_message_free(&v->started);
	json_decref(v->ending);
	settings_free(v->settings);
	event_base_free(v->loop);
}
#define AUTO_VISIT __attribute__((cleanup(visit_free)))

static void end_visit(struct visit *v, json_t *ending)
{
	if (!v->ending)
		v->ending = json_incref(ending);
	event_base_loopbreak(v->loop);
}

static void erase_progress(struct visit *v)
{
	if (v->progress_shown)
		print_progress(NULL, 0, 0);
	v->progress_shown = false;
}

static void on_event(void *arg, const char *name, json_t *data)
{
	struct visit *v = arg;

	if (strcmp(name, "progress") == 0 && !v->started.body) {
		v->progress_shown = true;
		print_progress(js_str(data, "what", ""), js_int(data, "done", 0),
			       js_int(data, "total", 0));
	} else if (strcmp(name, "notice") == 0) {
		erase_progress(v);
		print_notice("%s", js_str(data, "text", ""));
	} else if (strcmp(name, "exit") == 0) {
		end_visit(v, data);
	}
}

static void on_lost(void *v)
{
	AUTO_JSON json_t *ending = json_pack(
		"{ss}", "error", "the session's supervisor has gone, and its sandbox with it");

	end_visit(v, ending);
}

static int relay_to_end(struct visit *v, struct err *e)
{
	struct relay *relay = relay_start(v->client, v->loop, &v->started, e);

	while (relay && !v->ending)
		event_base_dispatch(v->loop);
	relay_finish(relay);
	return relay ? 0 : -1;
}

static int conclude(const struct visit *v, bool brief)
{
	summary_print(client_name(v->client), v->ending, brief);
	return (int)js_int(v->ending, "status", EXIT_BELLGLASS);
}

static int show(struct visit *v, struct err *e)
{
	client_listen(v->client, NULL, NULL, NULL);
	if (!v->ending && app_run(&v->client, v->loop, v->settings, &v->ending, e) < 0)
		return -1;
	if (v->ending)
		return conclude(v, false);
	print_notice("detached; return with: bellglass attach %s", client_name(v->client));
	return 0;
}

static char *find_workspace(const char *given, struct err *e)
{
	AUTO_FREE char *path = realpath(given, NULL);
	struct stat st;

	if (!path || stat(path, &st) < 0)
		err_set(e, errno, "cannot use %s as the workspace", given);
	else if (!S_ISDIR(st.st_mode))
		err_set(e, ENOTDIR, "cannot use %s as the workspace", given);
	else
		return mem_take(&path);
	return NULL;
}

static bool has_terminal(void)
{
	return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

/* Returns the status to exit with, or -1 if bellglass failed. */
static int start_and_stay(struct visit *v, struct start start, struct err *e)
{
	AUTO_FREE char *workspace = find_workspace(start.workspace, e);
	AUTO_FD int vault_key = -1;
	bool detach = settings_bool(v->settings, "session.detach");

	if (!workspace || settings_load(v->settings, workspace, start.command.items[0], e) < 0)
		return -1;
	writable_note(workspace);
	start.workspace = workspace;
	start.headless =
		settings_bool(v->settings, "session.headless") || (!detach && !has_terminal());
	start.terminal = detach || !start.headless;
	start.rows = 24;
	start.cols = 80;
	if (!detach && start.terminal && app_check(v->settings, &start.rows, &start.cols, e) < 0)
		return -1;
	if (vault_before_start(v->settings, &vault_key, e) < 0)
		return -1;
	start.vault_key.fd = vault_key;
	if (!(v->client = client_start(start, v->settings, v->loop, e)))
		return -1;
	fd_drop(&vault_key);
	client_listen(v->client, on_event, on_lost, v);
	bool failed = client_started(v->client, &v->started, e) < 0;
	erase_progress(v);
	if (failed)
		return (int)js_int(v->started.body, "status", -1);
	if (detach) {
		print_line("%s", client_name(v->client));
		return 0;
	}
	if (start.terminal)
		return show(v, e);
	return relay_to_end(v, e) < 0 ? -1 : conclude(v, true);
}

static int or_failed(int status)
{
	return status < 0 ? EXIT_BELLGLASS : status;
}

static int cmd_run(const struct args *args, struct err *e)
{
	AUTO_VISIT struct visit v = visit_new();
	AUTO_STRV struct strv command = { 0 };
	char *shell[] = { getenv("SHELL"), NULL };
	char *const *words = args->words.count > 0 ? args->words.items : shell + 1;
	int first = settings_parse_options(v.settings, words, e);

	if (first < 0)
		return EXIT_BELLGLASS;
	if (!shell[0] || !*shell[0])
		shell[0] = "/bin/sh";
	strv_add_all(&command, words[first] ? words + first : shell);

	const char *workspace = settings_text(v.settings, "session.workspace");
	struct start start = {
		.name = settings_text(v.settings, "session.name"),
		.workspace = workspace ? workspace : ".",
		.command = command,
	};
	int status = start_and_stay(&v, start, e);
	AUTO_FREE char *meant = status == 127 && first == 0 && e->text[0]
					? command_guess(start.command.items[0])
					: NULL;
	if (meant)
		err_hint(e, "did you mean `bellglass %s`?", meant);
	return or_failed(status);
}

static int cmd_resume(const struct args *args, struct err *e)
{
	AUTO_VISIT struct visit v = visit_new();
	AUTO_STRV struct strv command = { 0 };
	bool named = args->words.count > 0 && args->words.items[0][0] != '-';
	AUTO_JSON json_t *record = registry_find(named ? args->words.items[0] : NULL, e);
	char *const *words = args->words.count > 0 ? args->words.items + named : (char *[]){ NULL };

	/* The earlier options come first, so that those given now win. */
	if (!record || saved_options_load(v.settings, record, e) < 0)
		return EXIT_BELLGLASS;
	int first = settings_parse_options(v.settings, words, e);
	if (first < 0)
		return EXIT_BELLGLASS;
	if (settings_text(v.settings, "session.name") ||
	    settings_text(v.settings, "session.workspace"))
		return args_misuse(args, e, "a session keeps its name and its workspace");
	strv_add_all(&command, words + first);
	if (command.count == 0)
		js_to_strv(json_object_get(record, "command"), &command);

	AUTO_FREE char *workspace = js_bytes(json_object_get(record, "workspace"));
	if (!workspace || command.count == 0)
		return or_failed(err_set(e, 0, "the session's record is damaged"));
	struct start start = {
		.mode = START_RESUME,
		.name = js_str(record, "name", ""),
		.workspace = workspace,
		.command = command,
	};
	return or_failed(start_and_stay(&v, start, e));
}

static int cmd_attach(const struct args *args, struct err *e)
{
	AUTO_VISIT struct visit v = visit_new();
	unsigned short rows, cols;

	AUTO_JSON json_t *record = registry_find(args_word(args, 0), e);
	AUTO_FREE char *workspace = js_bytes(json_object_get(record, "workspace"));
	const char *name = js_str(record, "name", "");
	if (!record)
		return -1;
	if (!js_is(record, "state", "running"))
		return err_set(e, 0,
			       "session %s has ended; start it again with: bellglass resume %s",
			       name, name);
	if (!has_terminal())
		return err_set(e, 0,
			       "attach needs a terminal; a script can use exec, pending and log");
	if (saved_options_load(v.settings, record, e) < 0)
		return -1;
	if (args_setting(args, "prefix", v.settings, "ui.prefix", e) < 0 ||
	    args_setting(args, "keymap", v.settings, "ui.keymap", e) < 0)
		return EXIT_USAGE;
	if (settings_load(v.settings, workspace, NULL, e) < 0 ||
	    app_check(v.settings, &rows, &cols, e) < 0 ||
	    !(v.client = client_open(name, v.loop, e)))
		return -1;
	return show(&v, e);
}

static void on_exec_ended(void *v, struct jsonl_message *reply)
{
	end_visit(v, reply->body);
}

static int cmd_exec(const struct args *args, struct err *e)
{
	AUTO_VISIT struct visit v = visit_new();
	struct winsize size = { 0 };

	if (args->rest.count == 0)
		return args_misuse(args, e, "name the command after --");
	if (!(v.client = client_open(args_word(args, 0), v.loop, e)))
		return -1;
	bool terminal = has_terminal() && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
	json_t *wanted = json_pack("{so sb si si}", "argv", js_texts(args->rest.items), "terminal",
				   terminal, "rows", size.ws_row, "cols", size.ws_col);
	if (client_call_fd(v.client, "exec", wanted, -1, &v.started, e) < 0)
		return -1;
	if (json_object_get(v.started.body, "why")) {
		err_set(e, 0, "%s", js_str(v.started.body, "why", ""));
		return (int)js_int(v.started.body, "status", EXIT_BELLGLASS);
	}
	client_send(v.client, "task-wait",
		    json_pack("{sO sb}", "task", json_object_get(v.started.body, "task"), "hangup",
			      true),
		    on_exec_ended, &v);
	if (relay_to_end(&v, e) < 0)
		return EXIT_BELLGLASS;
	if (json_object_get(v.ending, "error"))
		err_set(e, 0, "%s", js_str(v.ending, "error", ""));
	return (int)js_int(v.ending, "status", EXIT_BELLGLASS);
}

static const struct flag attach_flags[] = {
	{ "prefix", "KEY", "The prefix key" },
	{ "keymap", "NAME", "The keymap" },
	{ 0 },
};

const struct command run_commands[] = {
	{ "run", "[OPTION...] [--] [COMMAND [ARG...]]", "Run a command in a new session",
	  "bellglass claude", .raw = true, .run = cmd_run },
	{ "resume", "[S] [OPTION...] [--] [COMMAND [ARG...]]",
	  "Run an ended session again, with its options, home, grants and checkpoints",
	  "bellglass resume shop-api --row gvisor -- claude --continue", .raw = true,
	  .run = cmd_resume },
	{ "attach", "[S]", "Show a running session in this terminal", "bellglass attach shop-api",
	  attach_flags, .most = 1, .run = cmd_attach },
	{ "exec", "[S] -- COMMAND [ARG...]", "Run a command in a session's sandbox and environment",
	  "bellglass exec shop-api -- git status", .most = 1, .takes_rest = true, .run = cmd_exec },
	{ 0 },
};
