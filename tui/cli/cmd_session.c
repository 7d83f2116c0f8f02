/* Subcommands about sessions as a whole: ls, stop, wait, rm and log. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/protocol/client.h"
#include "session/records/journal_reader.h"
#include "session/records/memories.h"
#include "session/records/registry.h"
#include "session/records/status_record.h"
#include "tui/cli/cmd_hibernate.h"
#include "tui/cli/cmd_remove.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"
#include "tui/remote/serving.h"
#include "tui/widgets/session_text.h"

enum { TASK_CHARS = 40 };

static void add_task(struct strv *cells, const json_t *record)
{
	const char *task = js_str(record, "task", "");
	size_t size = 0, left = strlen(task);
	uint32_t c;

	for (int n = 0; n < TASK_CHARS; n++)
		size += text_decode(task + size, left - size, &c);
	strv_addf(cells, "%.*s%s", (int)size, task, task[size] ? "…" : "");
}

static void add_row(struct strv *cells, const json_t *record)
{
	strv_add(cells, js_str(record, "name", ""));
	strv_add(cells, session_text_activity(record).text);
	strv_add(cells, js_str(record, "agent", ""));
	strv_add(cells, js_str(record, "branch", ""));
	strv_add(cells, session_text_changes(record).text);
	strv_add(cells, session_text_tokens(record).text);
	strv_add(cells, session_text_check(record).text);
	add_task(cells, record);
	strv_add(cells, js_str(record, "row", ""));
	strv_addf(cells, "%s ago", print_age(record, "started").text);
	strv_addf(cells, "%s%s", js_str(record, "workspace", ""),
		  js_bool(record, "staged") ? " (staged)" : "");
}

static int cmd_ls(const struct args *args, struct err *e)
{
	static const struct list_format format = {
		"NAME ACTIVITY AGENT BRANCH CHANGES TOKENS CHECK TASK ROW STARTED WORKSPACE",
		add_row, "no sessions yet; start one with: bellglass claude"
	};
	AUTO_JSON json_t *list = registry_list(e);
	AUTO_STRV struct strv unreadable = { 0 };
	json_t *record;
	size_t i;

	if (!list)
		return -1;
	registry_unreadable(&unreadable);
	for (i = 0; i < unreadable.count; i++)
		print_notice("%s", unreadable.items[i]);
	json_array_foreach (list, i, record) {
		status_record_add(record);
		js_set_text(record, "host", serving_host());
		json_object_del(json_object_get(record, "check"), "digest");
		json_object_del(record, "options");
		json_object_del(record, "identity");
		if (js_is(record, "state", "ended")) {
			json_object_del(record, "socket");
			json_object_del(record, "pid");
		}
	}
	if (args_has(args, "json") || json_array_size(list) || !unreadable.count)
		print_list(list, &format, args_has(args, "json"));
	return 0;
}

static int cmd_stop(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *record = registry_find(args_word(args, 0), e);
	const char *name = js_str(record, "name", NULL);

	if (memories_mark_of(record))
		return hibernate_stop(record, e);
	if (!js_is(record, "state", "running"))
		return record ? 0 : -1;
	AUTO_CLIENT struct client *client = client_open(name, NULL, e);
	if (!client)
		return -1;
	/* The call fails only if the session has ended first, which is what was wanted. */
	json_decref(client_call(client, "stop", NULL, e));
	AUTO_JSON json_t *ended = registry_wait(name, -1, e);
	if (memories_mark_of(ended))
		return hibernate_stop(ended, e);
	return ended ? 0 : -1;
}

static int cmd_wait(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *record = registry_find(args_word(args, 0), e);
	AUTO_JSON json_t *ended =
		record ? hibernate_await_end(js_str(record, "name", ""), e) : NULL;

	if (!ended)
		return -1;
	if (!json_object_get(ended, "status"))
		err_set(e, 0, "the supervisor of session %s was killed", js_str(ended, "name", ""));
	else if (json_object_get(ended, "error"))
		err_set(e, 0, "%s", js_str(ended, "error", ""));
	return (int)js_int(ended, "status", EXIT_BELLGLASS);
}

struct log_reader {
	bool json, ended;
	int64_t seq; /* The highest that was printed. */
};

static void add_member(struct buf *line, const char *key, const json_t *value)
{
	if (json_is_null(value))
		return;
	buf_printf(line, " %s=", key);
	if (json_is_string(value)) {
		text_quote(line, json_string_value(value));
	} else {
		js_line(line, value);
		buf_resize(line, line->len - 1);
	}
}

static void print_readable(json_t *entry)
{
	static const char *const shown_apart[] = { "seq", "time", "type", "summary" };
	time_t seconds = clock_parse(js_str(entry, "time", NULL)) / 1000;
	AUTO_JSON json_t *rest = json_copy(entry);
	AUTO_BUF struct buf line = { 0 };
	char when[32] = "";
	struct tm local;
	const char *key;
	json_t *value;

	if (localtime_r(&seconds, &local))
		strftime(when, sizeof when, "%F %T", &local);
	for (size_t i = 0; i < COUNT(shown_apart); i++)
		json_object_del(rest, shown_apart[i]);
	json_object_foreach (rest, key, value)
		add_member(&line, key, value);
	print_line("%s %-10s%s", when, js_str(entry, "type", ""), buf_text(&line));
}

static bool print_entry(void *arg, json_t *entry)
{
	struct log_reader *reader = arg;

	reader->seq = MAX(reader->seq, js_int(entry, "seq", 0));
	if (reader->json)
		print_json(entry);
	else
		print_readable(entry);
	return !ferror(stdout);
}

static void on_entry(void *arg, const char *name, json_t *entry)
{
	struct log_reader *reader = arg;

	if (strcmp(name, "journal") == 0 && js_int(entry, "seq", 0) > reader->seq)
		print_entry(reader, entry);
}

static int cmd_log(const struct args *args, struct err *e)
{
	struct log_reader reader = { .json = args_has(args, "json") };
	AUTO_JSON json_t *record = registry_find(args_word(args, 0), e);
	AUTO_FD int dir = registry_open(record, e);
	AUTO_CLIENT struct client *client = NULL;

	if (dir < 0)
		return -1;
	/* Watch first, so that no entry falls between the file and the events. */
	if (args_has(args, "follow") && js_is(record, "state", "running")) {
		if (!(client = client_open(js_str(record, "name", ""), NULL, e)))
			return -1;
		json_decref(
			client_call(client, "watch", json_pack("{s[s]}", "topics", "journal"), e));
		AUTO_JSON json_t *now = client_get(client, "session", e);
		reader.ended = !js_is(now, "state", "running");
		client_listen(client, on_entry, NULL, &reader);
	}
	if (journal_read(dir, print_entry, &reader, e) < 0)
		return -1;
	while (client && !reader.ended && fflush(stdout) == 0 && client_wait(client) == 0)
		continue;
	return 0;
}

static const struct flag rm_flags[] = {
	{ "ended", NULL, "Remove every session that has ended" },
	{ "yes", NULL, "Do not ask before dropping work that has not reached the workspace" },
	{ 0 },
};
static const struct flag log_flags[] = {
	{ "json", NULL, "Print JSON Lines" },
	{ "follow", NULL, "Go on printing until the session ends" },
	{ 0 },
};

const struct command session_commands[] = {
	{ "ls", "", "List sessions", "bellglass ls --json", json_flags, .run = cmd_ls },
	{ "stop", "[S]", "End a session", "bellglass stop shop-api", .most = 1, .run = cmd_stop },
	{ "wait", "[S]", "Wait for a session to end, and exit with its command's status",
	  "bellglass wait shop-api", .most = 1, .run = cmd_wait },
	{ "rm", "[S...]", "Forget an ended session, with its journal, checkpoints and staged copy",
	  "bellglass rm shop-api", rm_flags, .most = SIZE_MAX, .run = remove_run },
	{ "log", "[S]", "Print a session's journal", "bellglass log shop-api --json", log_flags,
	  .most = 1, .run = cmd_log },
	{ 0 },
};
