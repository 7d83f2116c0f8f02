/* Subcommands for many sessions at once: board, new and check. */
#include <event2/event.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/config/conversation.h"
#include "session/config/saved_options.h"
#include "session/config/schema.h"
#include "session/records/registry.h"
#include "session/records/status_record.h"
#include "session/records/writable.h"
#include "tui/app/app.h"
#include "tui/cli/cmd_attempts.h"
#include "tui/cli/cmd_vault.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"
#include "tui/term/sanitize.h"
#include "tui/widgets/session_text.h"

enum { OUTPUT_MAX = 1 << 20 };

static int cmd_board(const struct args *args, struct err *e)
{
	AUTO_SETTINGS struct settings *settings = session_settings();
	AUTO_JSON json_t *ending = NULL;
	struct client *client = NULL;
	unsigned short rows, cols;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return err_set(
			e, 0,
			"the board needs a terminal; a script can use ls --json and pending --all");
	if (args_setting(args, "prefix", settings, "ui.prefix", e) < 0 ||
	    args_setting(args, "keymap", settings, "ui.keymap", e) < 0)
		return EXIT_USAGE;
	if (settings_load(settings, NULL, NULL, e) < 0 || app_check(settings, &rows, &cols, e) < 0)
		return -1;
	struct event_base *loop = event_base_new();
	int status = app_run(&client, loop, settings, &ending, e);

	client_close(client);
	event_base_free(loop);
	return status;
}

static int cmd_new(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *record = registry_find(args_session(args), e);
	AUTO_FREE char *workspace = js_bytes(json_object_get(record, "workspace"));
	AUTO_SETTINGS struct settings *settings = session_settings();
	AUTO_STRV struct strv command = { 0 }, names = { 0 };
	const char *task = args_last(args);

	if (!task[strspn(task, " \t\r\n")])
		return args_misuse(args, e, "the task is empty");
	js_to_strv(json_object_get(record, "command"), &command);
	if (!workspace || !command.count)
		return record ? err_set(e, 0, "the session's record is damaged") : -1;
	if (saved_options_load(settings, record, e) < 0 ||
	    saved_options_check(settings, record, e) < 0 ||
	    settings_add(settings, "session.task", task, FROM_OPTION, "the task", e) < 0 ||
	    settings_load(settings, workspace, command.items[0], e) < 0)
		return -1;
	bool given = conversation_set_prompt(settings, &command, task);

	if (attempts_start(settings, (struct start){ .workspace = workspace, .command = command },
			   1, &names, e))
		return -1;
	print_session(names.items[0]);
	AUTO_JSON json_t *sent =
		given ? NULL
		      : client_call_once(names.items[0], "send",
					 json_pack("{so}", "text", js_text(task)), e);

	return given || sent ? 0
			     : err_wrap(e, "session %s has started, but without its task",
					names.items[0]);
}

static void print_output(const struct buf *output)
{
	struct sanitizer *filter = isatty(STDOUT_FILENO) ? sanitize_new(SANITIZE_TEXT) : NULL;
	AUTO_BUF struct buf safe = { 0 };

	if (filter) {
		sanitize_feed(filter, buf_text(output), output->len, &safe);
		sanitize_finish(filter, &safe);
		output = &safe;
	}
	fwrite(buf_text(output), 1, output->len, stdout);
	sanitize_free(filter);
}

/* The last line is the verdict. */
static int show_check(const char *name, json_t *result, struct err *e)
{
	AUTO_JSON json_t *record = registry_find(name, e);
	AUTO_FD int dir = registry_open(record, e);
	AUTO_BUF struct buf output = { 0 };

	if (dir < 0)
		return -1;
	status_record_add(record);
	name = js_str(record, "name", "");

	/* Another run may have begun since. */
	if (result)
		json_object_set(record, "check", result);
	const json_t *check = json_object_get(record, "check");

	if (!json_is_object(check))
		return err_set(e, 0,
			       "no check has run in session %s; run one with: bellglass check %s",
			       name, name);
	if (js_is(check, "result", "running"))
		return err_set(e, 0, "the check of session %s is still running", name);
	if (file_read(dir, STATUS_CHECK_FILE, OUTPUT_MAX, &output, e) < 0 && e->code != ENOENT)
		return -1;
	if (output.len && output.data[output.len - 1] != '\n')
		buf_puts(&output, "\n");
	print_output(&output);
	*e = (struct err){ 0 };
	print_notice("check of %s: %s", name, session_text_check(record).text);
	return js_is(check, "result", "passed") && !js_bool(check, "stale") ? 0 : 1;
}

/* It is resumed for as long as the check takes, without its agent. */
static int check_ended(const json_t *record, const char *given, struct err *e)
{
	AUTO_FREE char *workspace = js_bytes(json_object_get(record, "workspace"));
	AUTO_SETTINGS struct settings *settings = session_settings();
	AUTO_STRV struct strv command = { 0 };
	AUTO_FD int vault_key = -1;
	struct jsonl_message reply;

	js_to_strv(json_object_get(record, "command"), &command);
	if (!workspace || !command.count)
		return err_set(e, 0, "the session's record is damaged");
	if (saved_options_load(settings, record, e) < 0 ||
	    settings_add(settings, "check.only", "true", FROM_OPTION, "check", e) < 0 ||
	    (given &&
	     settings_add(settings, "check.command", given, FROM_OPTION, "check", e) < 0) ||
	    settings_load(settings, workspace, command.items[0], e) < 0 ||
	    vault_before_start(settings, &vault_key, e) < 0)
		return -1;
	writable_note(workspace);

	struct start start = { .mode = START_RESUME,
			       .name = js_str(record, "name", ""),
			       .workspace = workspace,
			       .command = command,
			       .headless = true,
			       .vault_key = { vault_key } };
	AUTO_CLIENT struct client *client = client_start(start, settings, NULL, e);

	if (!client)
		return -1;
	int status = client_started(client, &reply, e);

	jsonl_message_free(&reply);
	while (status == 0 && client_wait(client) == 0)
		continue;
	return status;
}

/* One word is a line for the shell. Several are a command's words. */
static char *command_line(const struct strv *words)
{
	struct buf line = { 0 };

	if (words->count < 2)
		return words->count ? xstrdup(words->items[0]) : NULL;
	for (size_t i = 0; i < words->count; i++) {
		buf_puts(&line, i ? " " : "");
		text_quote(&line, words->items[i]);
	}
	return buf_take(&line);
}

static int cmd_check(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *record = registry_find(args_word(args, 0), e);
	AUTO_FREE char *given = command_line(&args->rest);
	const char *name = js_str(record, "name", "");

	if (!record)
		return -1;
	if (args_has(args, "show"))
		return given ? args_misuse(args, e, "--show runs no command")
			     : show_check(name, NULL, e);
	if (js_is(record, "state", "ended") && !json_object_get(record, "hibernated"))
		return check_ended(record, given, e) < 0 ? -1 : show_check(name, NULL, e);
	AUTO_JSON json_t *result =
		client_call_once(name, "check", json_pack("{so}", "command", js_text(given)), e);

	return result ? show_check(name, result, e) : -1;
}

static const struct flag board_flags[] = {
	{ "prefix", "KEY", "The prefix key" },
	{ "keymap", "NAME", "The keymap" },
	{ 0 },
};
static const struct flag check_flags[] = {
	{ "show", NULL, "Print the last run's output and result, and run nothing" },
	{ 0 },
};

const struct command board_commands[] = {
	{ "board", "", "Show every session and every request in this terminal", "bellglass board",
	  board_flags, .run = cmd_board },
	{ "new", "[S] TASK", "Start a staged session like another, on a task, and print its name",
	  "bellglass new shop-api 'add a health check'", .least = 1, .most = 2, .run = cmd_new },
	{ "check", "[S] [-- COMMAND [ARG...]]", "Run a session's check command in its sandbox",
	  "bellglass check shop-api -- make test", check_flags, .most = 1, .takes_rest = true,
	  .run = cmd_check },
	{ 0 },
};
