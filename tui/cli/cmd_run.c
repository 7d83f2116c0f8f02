/* Subcommands that start a session or join one: run, resume, attach and exec. */
#include <event2/event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/config/saved_options.h"
#include "session/config/schema.h"
#include "session/protocol/start.h"
#include "session/records/memories.h"
#include "session/records/registry.h"
#include "session/records/sealed_command.h"
#include "session/records/writable.h"
#include "tui/app/app.h"
#include "tui/cli/cmd_attempts.h"
#include "tui/cli/cmd_hibernate.h"
#include "tui/cli/cmd_vault.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"
#include "tui/cli/relay.h"
#include "tui/cli/summary.h"
#include "tui/remote/serving.h"

/* A session or a task that this process waits for in the foreground. */
struct foreground {
	struct event_base *loop;
	struct settings *settings;
	struct client *client;
	struct jsonl_message started;
	bool progress_shown;
	json_t *ending; /* The `exit` event's data, or an exec's status. */
};

static struct foreground foreground_new(void)
{
	struct foreground fg = { .loop = event_base_new(), .settings = session_settings() };

	jsonl_message_init(&fg.started);
	return fg;
}

static void foreground_free(struct foreground *fg)
{
	client_close(fg->client);
	jsonl_message_free(&fg->started);
	json_decref(fg->ending);
	settings_free(fg->settings);
	event_base_free(fg->loop);
}
#define AUTO_FOREGROUND __attribute__((cleanup(foreground_free)))

static void end_foreground(struct foreground *fg, json_t *ending)
{
	if (!fg->ending)
		fg->ending = json_incref(ending);
	event_base_loopbreak(fg->loop);
}

static void erase_progress(struct foreground *fg)
{
	if (fg->progress_shown)
		print_progress(NULL, 0, 0);
	fg->progress_shown = false;
}

static void on_event(void *arg, const char *name, json_t *data)
{
	struct foreground *fg = arg;

	if (strcmp(name, "progress") == 0 && !fg->started.body) {
		fg->progress_shown = true;
		print_progress(js_str(data, "what", ""), js_int(data, "done", 0),
			       js_int(data, "total", 0));
	} else if (strcmp(name, "notice") == 0) {
		erase_progress(fg);
		print_notice("%s", js_str(data, "text", ""));
	} else if (strcmp(name, "exit") == 0) {
		end_foreground(fg, data);
	}
}

static void on_lost(void *fg)
{
	AUTO_JSON json_t *ending = json_pack(
		"{ss}", "error", "the session's supervisor has gone, and its sandbox with it");

	end_foreground(fg, ending);
}

static int relay_to_end(struct foreground *fg, struct err *e)
{
	struct relay *relay = relay_start(fg->client, fg->loop, &fg->started, e);

	while (relay && !fg->ending)
		event_base_dispatch(fg->loop);
	relay_finish(relay);
	return relay ? 0 : -1;
}

static int conclude(const struct foreground *fg, bool brief)
{
	if (json_object_get(fg->ending, "hibernated")) {
		hibernate_report(client_name(fg->client),
				 json_object_get(fg->ending, "hibernated"));
		return 0;
	}
	summary_print(client_name(fg->client), fg->ending, brief);
	return (int)js_int(fg->ending, "status", EXIT_BELLGLASS);
}

static int show(struct foreground *fg, struct err *e);

static int follow_to_new_pod(struct foreground *fg, struct err *e)
{
	AUTO_FREE char *name = xstrdup(client_name(fg->client));

	print_notice("session %s has lost its pod, and goes on in a new one", name);
	client_close(mem_take(&fg->client));
	js_drop(&fg->ending);
	fg->client = hibernate_wake(name, fg->loop, NULL, e);
	return fg->client ? show(fg, e) : -1;
}

static int show(struct foreground *fg, struct err *e)
{
	client_listen(fg->client, NULL, NULL, NULL);
	if (!fg->ending && app_run(&fg->client, fg->loop, fg->settings, &fg->ending, e) < 0)
		return -1;
	if (js_int(json_object_get(fg->ending, "hibernated"), "evictions", 0))
		return follow_to_new_pod(fg, e);
	if (fg->ending)
		return conclude(fg, false);
	if (fg->client)
		print_notice("detached; return with: bellglass attach %s", client_name(fg->client));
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
static int start_and_wait(struct foreground *fg, struct start start, struct err *e)
{
	AUTO_FREE char *workspace = find_workspace(start.workspace, e);
	AUTO_FD int vault_key = -1;
	bool detach = settings_bool(fg->settings, "session.detach");

	if (!workspace || settings_load(fg->settings, workspace, start.command.items[0], e) < 0)
		return -1;
	writable_note(workspace);
	start.workspace = workspace;
	start.headless =
		settings_bool(fg->settings, "session.headless") || (!detach && !has_terminal());
	start.terminal = detach || !start.headless;
	start.rows = 24;
	start.cols = 80;
	if (!detach && start.terminal && app_check(fg->settings, &start.rows, &start.cols, e) < 0)
		return -1;
	if (vault_before_start(fg->settings, &vault_key, e) < 0)
		return -1;
	start.vault_key.fd = vault_key;
	if (!(fg->client = client_start(start, fg->settings, fg->loop, e)))
		return -1;
	fd_drop(&vault_key);
	client_listen(fg->client, on_event, on_lost, fg);
	bool failed = client_started(fg->client, &fg->started, e) < 0;
	erase_progress(fg);
	if (failed)
		return (int)js_int(fg->started.body, "status", -1);
	serving_started(fg->client);
	if (detach) {
		print_session(client_name(fg->client));
		return 0;
	}
	if (start.terminal)
		return show(fg, e);
	return relay_to_end(fg, e) < 0 ? -1 : conclude(fg, true);
}

static int start_several(struct settings *settings, struct start start, struct err *e)
{
	AUTO_FREE char *workspace = find_workspace(start.workspace, e);
	size_t count = (size_t)settings_number(settings, "session.count");
	AUTO_STRV struct strv names = { 0 };

	if (!workspace || settings_load(settings, workspace, start.command.items[0], e) < 0)
		return -1;
	start.workspace = workspace;

	int status = attempts_start(settings, start, count, &names, e);

	for (size_t i = 0; status == 0 && i < names.count; i++)
		print_session(names.items[i]);
	return status;
}

static int or_failed(int status)
{
	return status < 0 ? EXIT_BELLGLASS : status;
}

static int cmd_run(const struct args *args, struct err *e)
{
	AUTO_FOREGROUND struct foreground fg = foreground_new();
	AUTO_STRV struct strv command = { 0 };
	char *shell[] = { getenv("SHELL"), NULL };
	char *const *words = args->words.count > 0 ? args->words.items : shell + 1;
	int first = settings_parse_options(fg.settings, words, e);

	if (first < 0)
		return EXIT_BELLGLASS;
	if (settings_bool(fg.settings, "check.only"))
		return args_misuse(args, e, "--check-only goes with resume");
	if (!shell[0] || !*shell[0])
		shell[0] = "/bin/sh";
	strv_add_all(&command, words[first] ? words + first : shell);

	const char *workspace = settings_text(fg.settings, "session.workspace");
	struct start start = {
		.name = settings_text(fg.settings, "session.name"),
		.workspace = workspace ? workspace : ".",
		.command = command,
	};
	int status = settings_text(fg.settings, "session.count")
			     ? start_several(fg.settings, start, e)
			     : start_and_wait(&fg, start, e);
	AUTO_FREE char *meant = status == 127 && first == 0 && e->text[0]
					? command_guess(start.command.items[0])
					: NULL;
	if (meant)
		err_hint(e, "did you mean `bellglass %s`?", meant);
	return or_failed(status);
}

/* It has a screen, so without a terminal it stays in the background. */
static int wake_and_show(struct foreground *fg, const char *name, struct err *e)
{
	bool stays = settings_bool(fg->settings, "session.detach") ||
		     settings_bool(fg->settings, "session.headless") || !has_terminal();
	unsigned short rows, cols;

	if (!(fg->client = hibernate_wake(name, fg->loop, fg->settings, e)))
		return -1;
	serving_started(fg->client);
	if (!stays)
		return app_check(fg->settings, &rows, &cols, e) < 0 ? -1 : show(fg, e);
	print_session(name);
	return 0;
}

static int cmd_resume(const struct args *args, struct err *e)
{
	AUTO_FOREGROUND struct foreground fg = foreground_new();
	AUTO_STRV struct strv command = { 0 };
	bool named = args->words.count > 0 && args->words.items[0][0] != '-';
	AUTO_JSON json_t *record = registry_find(named ? args->words.items[0] : NULL, e);
	char *const *words = args->words.count > 0 ? args->words.items + named : (char *[]){ NULL };

	/* The earlier options come first, so that those given now win. */
	if (!record || saved_options_load(fg.settings, record, e) < 0)
		return EXIT_BELLGLASS;
	int first = settings_parse_options(fg.settings, words, e);
	if (first < 0)
		return EXIT_BELLGLASS;
	if (settings_text(fg.settings, "session.name") ||
	    settings_text(fg.settings, "session.workspace"))
		return args_misuse(args, e, "a session keeps its name and its workspace");
	if (settings_text(fg.settings, "session.count"))
		return args_misuse(args, e, "-n starts new sessions, and so goes with run");
	if (!words[first] && memories_mark_of(record) && !settings_bool(fg.settings, "check.only"))
		return or_failed(wake_and_show(&fg, js_str(record, "name", ""), e));
	if (words[first] && json_object_get(memories_mark_of(record), "checkpoint"))
		print_notice("the hibernated processes stay behind, with checkpoint %lld",
			     (long long)js_int(memories_mark_of(record), "checkpoint", 0));
	strv_add_all(&command, words + first);
	if (command.count == 0 && command_is_lost(record))
		return or_failed(err_set(e, 0,
					 "the command was sealed with a local key that is lost; "
					 "give it again after --"));
	if (command.count == 0)
		js_to_strv(json_object_get(record, "command"), &command);

	AUTO_FREE char *workspace = js_bytes(json_object_get(record, "workspace"));
	if (!workspace || command.count == 0)
		return or_failed(err_set(e, 0, "the session's record is damaged"));
	struct start start = {
		.mode = START_RESUME,
		.restarts = !words[first],
		.name = js_str(record, "name", ""),
		.workspace = workspace,
		.command = command,
	};
	return or_failed(start_and_wait(&fg, start, e));
}

static int cmd_attach(const struct args *args, struct err *e)
{
	AUTO_FOREGROUND struct foreground fg = foreground_new();
	unsigned short rows, cols;

	AUTO_JSON json_t *record = registry_find(args_word(args, 0), e);
	AUTO_FREE char *workspace = js_bytes(json_object_get(record, "workspace"));
	const char *name = js_str(record, "name", "");
	if (!record)
		return -1;
	if (!js_is(record, "state", "running") && !memories_mark_of(record))
		return err_set(e, 0,
			       "session %s has ended; start it again with: bellglass resume %s",
			       name, name);
	if (!has_terminal())
		return err_set(e, 0,
			       "attach needs a terminal; a script can use exec, pending and log");
	if (saved_options_load(fg.settings, record, e) < 0)
		return -1;
	if (args_setting(args, "prefix", fg.settings, "ui.prefix", e) < 0 ||
	    args_setting(args, "keymap", fg.settings, "ui.keymap", e) < 0)
		return EXIT_USAGE;
	if (settings_load(fg.settings, workspace, NULL, e) < 0 ||
	    app_check(fg.settings, &rows, &cols, e) < 0 ||
	    !(fg.client = hibernate_wake(name, fg.loop, NULL, e)))
		return -1;
	return show(&fg, e);
}

static void on_exec_ended(void *fg, struct jsonl_message *reply)
{
	end_foreground(fg, reply->body);
}

static int cmd_exec(const struct args *args, struct err *e)
{
	AUTO_FOREGROUND struct foreground fg = foreground_new();
	struct winsize size = { 0 };

	if (args->rest.count == 0)
		return args_misuse(args, e, "name the command after --");
	if (!(fg.client = hibernate_wake(args_word(args, 0), fg.loop, NULL, e)))
		return -1;
	bool terminal = has_terminal() && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
	json_t *wanted = json_pack("{so sb si si}", "argv", js_texts(args->rest.items), "terminal",
				   terminal, "rows", size.ws_row, "cols", size.ws_col);
	if (client_call_fd(fg.client, "exec", wanted, -1, &fg.started, e) < 0)
		return -1;
	if (json_object_get(fg.started.body, "why")) {
		err_set(e, 0, "%s", js_str(fg.started.body, "why", ""));
		return (int)js_int(fg.started.body, "status", EXIT_BELLGLASS);
	}
	client_send(fg.client, "task-wait",
		    json_pack("{sO sb}", "task", json_object_get(fg.started.body, "task"), "hangup",
			      true),
		    on_exec_ended, &fg);
	if (relay_to_end(&fg, e) < 0)
		return EXIT_BELLGLASS;
	if (json_object_get(fg.ending, "error"))
		err_set(e, 0, "%s", js_str(fg.ending, "error", ""));
	return (int)js_int(fg.ending, "status", EXIT_BELLGLASS);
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
	  "Wake a hibernated session, or run an ended one again in its conversation",
	  "bellglass resume shop-api --row gvisor -- claude --continue", .raw = true,
	  .run = cmd_resume },
	{ "attach", "[S]", "Show a running session in this terminal", "bellglass attach shop-api",
	  attach_flags, .most = 1, .run = cmd_attach },
	{ "exec", "[S] -- COMMAND [ARG...]", "Run a command in a session's sandbox and environment",
	  "bellglass exec shop-api -- git status", .most = 1, .takes_rest = true, .run = cmd_exec },
	{ 0 },
};
