/* The subcommands for checkpoints. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/units.h"
#include "session/client.h"
#include "session/registry.h"
#include "session/workspace/workspace.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"
#include "tui/cli/workspace_patch.h"

enum { PREVIEW_FILES = 40 };

static bool is_number(const char *word)
{
	return *word && !word[strspn(word, "0123456789")];
}

/* The first word names the session, unless it is a number and no session is called that. */
static const char *session_word(const struct args *args)
{
	const char *word = args_word(args, 0);

	if (!word || !is_number(word))
		return word;
	AUTO_JSON json_t *record = registry_find(word, &(struct err){ 0 });

	return record ? word : NULL;
}

static int set_number(const struct args *args, size_t index, json_t *request, const char *key,
		      struct err *e)
{
	const char *word = args_word(args, index);
	int64_t number;

	if (!word)
		return 0;
	if (units_number(word + (*word == '#'), 0, INT32_MAX, &number, e) < 0)
		return args_misuse(args, e, "'%s' is no checkpoint number; `bellglass checkpoints` "
					    "lists them", word);
	js_set_int(request, key, number);
	return 0;
}

static int cmd_diff(const struct args *args, struct err *e)
{
	const char *name = session_word(args);
	size_t first = name != NULL;
	AUTO_JSON json_t *request = json_pack("{si}", "from", 0);
	__attribute__((cleanup(message_free))) struct message reply;
	AUTO_STRV struct strv left_out = { 0 };

	message_init(&reply);
	if (args->words.count > first + 2)
		return args_misuse(args, e, "a diff is between two checkpoints at most");
	if (set_number(args, first, request, "from", e) || set_number(args, first + 1, request, "to", e))
		return EXIT_USAGE;
	AUTO_CLIENT struct client *client = client_open(name, NULL, e);

	if (!client || client_call_fd(client, "diff", json_incref(request), -1, &reply, e) < 0 ||
	    workspace_print_patch(reply.fds[0], e) < 0)
		return -1;
	js_to_strv(json_object_get(reply.body, "left_out"), &left_out);
	AUTO_FREE char *names = strv_join(&left_out, ", ");

	if (left_out.count)
		print_notice("not in the patch, because checkpoints leave them out: %s", names);
	return 0;
}

static int cmd_checkpoint(const struct args *args, struct err *e)
{
	AUTO_CLIENT struct client *client = client_open(args_word(args, 0), NULL, e);
	AUTO_JSON json_t *request = json_pack("{so sb}", "label", js_text(args_value(args, "m")),
					      "memory", args_has(args, "memory"));
	AUTO_JSON json_t *reply = client ? client_call(client, "checkpoint", json_incref(request), e) : NULL;

	if (!reply)
		return -1;
	print_line("%" PRId64, js_int(reply, "id", 0));
	return 0;
}

static void print_checkpoints(const json_t *data)
{
	const json_t *list = json_object_get(data, "checkpoints");
	AUTO_STRV struct strv cells = { 0 };

	strv_split(&cells, "N AGE KIND FILES LABEL", " ");
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *item = json_array_get(list, i);
		int64_t age = clock_wall_ms() - clock_parse(js_str(item, "time", NULL));

		strv_addf(&cells, "%" PRId64, js_int(item, "id", 0));
		strv_add(&cells, units_show_time(age).text);
		strv_addf(&cells, "%s%s", js_str(item, "kind", ""),
			  json_object_get(item, "memory") ? "+memory" : "");
		strv_addf(&cells, "%" PRId64, js_int(item, "files", 0));
		strv_add(&cells, js_str(item, "label", ""));
	}
	print_table(&cells, 5);
	print_line("This workspace's store takes %s.", units_show_size(js_int(data, "size", 0)).text);
	if (js_str(data, "error", NULL))
		print_notice("%s", js_str(data, "error", ""));
}

static int cmd_checkpoints(const struct args *args, struct err *e)
{
	AUTO_CLIENT struct client *client = client_open(args_word(args, 0), NULL, e);
	AUTO_JSON json_t *data = client ? client_get(client, "checkpoints", e) : NULL;

	if (!data)
		return -1;
	if (args_has(args, "json"))
		print_json(json_object_get(data, "checkpoints"));
	else
		print_checkpoints(data);
	return 0;
}

static void print_notes(const json_t *report)
{
	const json_t *notes = json_object_get(report, "notes");

	for (size_t i = 0; i < json_array_size(notes); i++)
		print_line("note: %s", json_string_value(json_array_get(notes, i)));
}

static void print_preview(const json_t *report, size_t most)
{
	const json_t *files = json_object_get(report, "files");
	int64_t count = js_int(report, "file_count", 0), shown = 0;
	bool outside = false;

	print_line("Going back to checkpoint %" PRId64 " changes %" PRId64 " file%s.",
		   js_int(report, "id", 0), count, units_plural(count));
	for (size_t i = 0; i < json_array_size(files); i++) {
		const json_t *file = json_array_get(files, i);

		outside |= js_bool(file, "outside");
		if (i >= most && !js_bool(file, "outside"))
			continue;
		print_line("  %-7s  %s%s", js_str(file, "action", ""), js_str(file, "path", ""),
			   js_bool(file, "outside") ? "  (changed from outside the sandbox)" : "");
		shown++;
	}
	if (count > shown)
		print_line("  and %" PRId64 " more", count - shown);
	print_notes(report);
	if (outside)
		print_line("note: `rollback --keep-outside` keeps the files that were changed from outside");
}

static int print_outcome(const struct args *args, const struct client *client, const json_t *report,
			 struct err *e)
{
	int64_t failed = js_int(report, "failed", 0), count = js_int(report, "file_count", 0);

	if (args_has(args, "json")) {
		print_json(report);
	} else {
		if (args_has(args, "yes") || failed)
			print_notes(report);
		print_line("Back at checkpoint %" PRId64 ": %" PRId64 " file%s changed. The state before "
			   "is checkpoint %" PRId64 ".", js_int(report, "id", 0), count, units_plural(count),
			   js_int(report, "saved", 0));
		if (strcmp(args->command->name, "rollback") == 0)
			print_line("To take this back: bellglass undo %s", client_name(client));
	}
	return failed ? err_set(e, 0, "%" PRId64 " file%s could not be restored", failed,
				units_plural(failed))
		      : 0;
}

/* Previews, asks, and runs the operation that the subcommand is named after. */
static int go_back(const struct args *args, struct client *client, json_t *request, struct err *e)
{
	const char *op = args->command->name;
	bool dry = args_has(args, "dry-run");

	if (dry || !args_has(args, "yes")) {
		js_set_bool(request, "dry_run", true);
		AUTO_JSON json_t *preview = client_call(client, op, json_copy(request), e);

		if (!preview)
			return -1;
		if (args_has(args, "json") && dry)
			print_json(preview);
		else if (!args_has(args, "json"))
			print_preview(preview, dry ? SIZE_MAX : PREVIEW_FILES);
		if (dry || print_confirm(strcmp(op, "undo") ? "Roll back?" : "Undo the rollback?", e) != 0)
			return dry ? 0 : -1;
	}
	js_set_bool(request, "dry_run", false);
	AUTO_JSON json_t *report = client_call(client, op, json_copy(request), e);

	return report ? print_outcome(args, client, report, e) : -1;
}

/* By its words alone: the path need not exist, and a link in it is the agent's. */
static char *absolute(const char *from, const char *path)
{
	AUTO_STRV struct strv parts = { 0 }, kept = { 0 };

	strv_split(&parts, *path == '/' ? "" : from, "/");
	strv_split(&parts, path, "/");
	for (size_t i = 0; i < parts.count; i++)
		if (strcmp(parts.items[i], "..") == 0 && kept.count)
			strv_remove(&kept, kept.count - 1);
		else if (strcmp(parts.items[i], ".") != 0)
			strv_add(&kept, parts.items[i]);
	AUTO_FREE char *joined = strv_join(&kept, "/");

	return xasprintf("/%s", joined);
}

/* As in git, paths start from the current directory; from the workspace if that lies outside it. */
static int add_paths(const struct args *args, struct client *client, json_t *request, struct err *e)
{
	AUTO_JSON json_t *session = args->rest.count ? client_get(client, "session", e) : NULL;
	AUTO_FREE char *workspace = js_bytes(json_object_get(session, "workspace"));
	AUTO_FREE char *here = realpath(".", NULL);

	if (!workspace)
		return args->rest.count ? -1 : 0;
	json_object_set_new(request, "paths", json_array());
	for (size_t i = 0; i < args->rest.count; i++) {
		const char *given = args->rest.items[i];
		AUTO_FREE char *path = absolute(here && paths_within(here, workspace) ? here : workspace, given);
		const char *below = path + strlen(workspace);

		if (!*given || !paths_within(path, workspace))
			return err_set(e, 0, "'%s' is not in the workspace, %s", given, workspace);
		json_array_append_new(json_object_get(request, "paths"), js_text(*below ? below + 1 : "."));
	}
	return 0;
}

static int cmd_rollback(const struct args *args, struct err *e)
{
	const char *name = args->words.count > 1 ? args_word(args, 0) : NULL;
	AUTO_JSON json_t *request = json_pack("{sb sb}", "keep_git", args_has(args, "keep-git"),
					      "keep_outside", args_has(args, "keep-outside"));

	if (set_number(args, name != NULL, request, "id", e))
		return EXIT_USAGE;
	AUTO_CLIENT struct client *client = client_open(name, NULL, e);

	return !client || add_paths(args, client, request, e) < 0 ? -1 : go_back(args, client, request, e);
}

static int cmd_undo(const struct args *args, struct err *e)
{
	AUTO_CLIENT struct client *client = client_open(args_word(args, 0), NULL, e);
	AUTO_JSON json_t *request = json_object();

	return client ? go_back(args, client, request, e) : -1;
}

static int print_collected(const json_t *results, bool quiet, struct err *e)
{
	AUTO_STRV struct strv cells = { 0 };
	int status = 0;

	strv_split(&cells, "STORE EXPIRED FREED SIZE", " ");
	for (size_t i = 0; i < json_array_size(results); i++) {
		const json_t *result = json_array_get(results, i);

		if (js_str(result, "error", NULL)) {
			status = err_set(e, 0, "%s", js_str(result, "error", ""));
			continue;
		}
		strv_add(&cells, paths_last(js_str(result, "store", "")));
		strv_addf(&cells, "%" PRId64, js_int(result, "removed", 0));
		strv_add(&cells, units_show_size(js_int(result, "freed", 0)).text);
		strv_add(&cells, units_show_size(js_int(result, "size", 0)).text);
	}
	if (!quiet)
		print_table(&cells, 4);
	return status;
}

static int take_limit(const struct args *args, struct settings *settings, const char *flag,
		      const char *key, struct err *e)
{
	AUTO_FREE char *origin = xasprintf("--%s", flag);
	const char *value = args_value(args, flag);

	return value ? settings_add(settings, key, value, FROM_OPTION, origin, e) : 0;
}

static int cmd_gc(const struct args *args, struct err *e)
{
	struct settings *settings = session_settings();
	bool misused = take_limit(args, settings, "keep", "checkpoint.keep", e) < 0 ||
		       take_limit(args, settings, "max-size", "checkpoint.max-store", e) < 0;
	AUTO_JSON json_t *results = NULL;

	if (!misused && settings_load(settings, NULL, NULL, e) == 0)
		results = workspace_collect(settings_number(settings, "checkpoint.keep"),
					    settings_number(settings, "checkpoint.max-store"), e);
	settings_free(settings);
	if (!results)
		return misused ? EXIT_USAGE : -1;
	if (args_has(args, "json"))
		print_json(results);
	return print_collected(results, args_has(args, "json"), e);
}

static const struct flag checkpoint_flags[] = {
	{ "m", "TEXT", "Its label" },
	{ "memory", NULL, "Save the running processes too, on a row that can" },
	{ 0 },
};
static const struct flag list_flags[] = { { "json", NULL, "Print an array of objects" }, { 0 } };
static const struct flag rollback_flags[] = {
	{ "keep-git", NULL, "Leave .git alone, so that no branch moves" },
	{ "keep-outside", NULL, "Keep files known to have been changed from outside the sandbox" },
	{ "yes", NULL, "Do not ask" },
	{ "dry-run", NULL, "Only show what would change" },
	{ "json", NULL, "Print the report as an object" },
	{ 0 },
};
static const struct flag gc_flags[] = {
	{ "keep", "TIME", "Expire what is older than this, instead of checkpoint.keep" },
	{ "max-size", "SIZE", "Shrink each store to this, instead of checkpoint.max-store" },
	{ "json", NULL, "Print an array of objects" },
	{ 0 },
};

const struct command workspace_commands[] = {
	{ "diff", "[S] [N [M]]", "Print a patch from checkpoint N (default 0) to M (default now)",
	  "bellglass diff shop-api 2 > since-2.patch", .most = 3, .run = cmd_diff },
	{ "checkpoint", "[S]", "Save the workspace as it is, and print the new number",
	  "bellglass checkpoint -m 'tests pass'", checkpoint_flags, .most = 1, .run = cmd_checkpoint },
	{ "checkpoints", "[S]", "List a session's checkpoints", "bellglass checkpoints shop-api",
	  list_flags, .most = 1, .run = cmd_checkpoints },
	{ "rollback", "[S] N [-- PATH...]", "Put the workspace back as it was at checkpoint N",
	  "bellglass rollback shop-api 0 -- src/login.ts", rollback_flags, .least = 1, .most = 2,
	  .takes_rest = true, .run = cmd_rollback },
	{ "undo", "[S]", "Take back the last rollback", "bellglass undo shop-api --yes",
	  rollback_flags + 2, .most = 1, .run = cmd_undo },
	{ "gc", "", "Expire old checkpoints and free their space", "bellglass gc --keep 7d", gc_flags,
	  .run = cmd_gc },
	{ 0 },
};
