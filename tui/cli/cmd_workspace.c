/* The subcommands for checkpoints. */
#include <inttypes.h>
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/units.h"
#include "session/config/schema.h"
#include "session/protocol/client.h"
#include "session/records/memories.h"
#include "session/upkeep/upkeep.h"
#include "tui/cli/cmd_workspace.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"

int workspace_set_number(const struct args *args, size_t index, json_t *request, const char *key,
			 struct err *e)
{
	const char *word = args_word(args, index);
	int64_t number;

	if (!word)
		return 0;
	if (units_number(word + (*word == '#'), 0, INT32_MAX, &number, e) < 0)
		return args_misuse(args, e,
				   "'%s' is no checkpoint number; `bellglass checkpoints` "
				   "lists them",
				   word);
	js_set_int(request, key, number);
	return 0;
}

static int cmd_checkpoint(const struct args *args, struct err *e)
{
	json_t *request = json_pack("{so sb}", "label", js_text(args_value(args, "m")), "memory",
				    args_has(args, "memory"));
	AUTO_JSON json_t *reply = client_call_once(args_session(args), "checkpoint", request, e);

	if (!reply)
		return -1;
	print_line("%" PRId64, js_int(reply, "id", 0));
	return 0;
}

static void add_checkpoint(struct strv *cells, const json_t *item)
{
	strv_addf(cells, "%" PRId64, js_int(item, "id", 0));
	strv_add(cells, print_age(item, "time").text);
	strv_addf(cells, "%s%s", js_str(item, "kind", ""),
		  json_object_get(item, "memory") ? "+memory" : "");
	strv_addf(cells, "%" PRId64, js_int(item, "files", 0));
	strv_add(cells, js_str(item, "label", ""));
}

static int cmd_checkpoints(const struct args *args, struct err *e)
{
	static const struct list_format format = { "N AGE KIND FILES LABEL", add_checkpoint, NULL };
	AUTO_JSON json_t *reply = client_call_once(args_session(args), "checkpoints", NULL, e);
	const json_t *data = json_object_get(reply, "data");

	if (!data)
		return -1;
	print_list(json_object_get(data, "checkpoints"), &format, args_has(args, "json"));
	if (args_has(args, "json"))
		return 0;
	print_line("This workspace's store takes %s.",
		   units_show_size(js_int(data, "size", 0)).text);
	if (js_str(data, "error", NULL))
		print_notice("%s", js_str(data, "error", ""));
	return 0;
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

static int cmd_gc(const struct args *args, struct err *e)
{
	AUTO_SETTINGS struct settings *settings = session_settings();
	bool misused = args_setting(args, "keep", settings, "checkpoint.keep", e) < 0 ||
		       args_setting(args, "max-size", settings, "checkpoint.max-store", e) < 0;
	AUTO_JSON json_t *results = NULL;

	if (!misused && settings_load(settings, NULL, NULL, e) == 0)
		results = upkeep_collect(settings_number(settings, "checkpoint.keep"),
					 settings_number(settings, "checkpoint.max-store"), e);
	if (!results)
		return misused ? EXIT_USAGE : -1;
	int64_t freed = memories_collect(settings_number(settings, "checkpoint.keep"),
					 settings_number(settings, "checkpoint.max-store"));

	if (freed)
		print_notice("removed %s of saved memory", units_show_size(freed).text);
	if (args_has(args, "json"))
		print_json(results);
	return print_collected(results, args_has(args, "json"), e);
}

static const struct flag checkpoint_flags[] = {
	{ "m", "TEXT", "Its label" },
	{ "memory", NULL, "Save the running processes too, on a row that can" },
	{ 0 },
};
static const struct flag rollback_flags[] = {
	{ "keep-git", NULL, "Leave .git alone, so that no branch moves" },
	{ "everything", NULL, "Take back your own edits too" },
	{ "keep-outside", NULL, "With no guard, keep files known to be changed from outside" },
	{ "yes", NULL, "Do not ask" },
	{ "dry-run", NULL, "Only show what would change" },
	{ "json", NULL, "Print the report as an object" },
	{ 0 },
};
static const struct flag apply_flags[] = {
	{ "branch", "NAME", "Make a branch instead, and leave the files and the index alone" },
	{ "hooks", NULL,
	  "Write hooks and settings that git on the host uses, without showing them" },
	{ "keep-git", NULL, "Change only the files, and no branch or index" },
	{ "markers", NULL, "Write lines that you changed too with conflict markers" },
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
	{ "diff", "[S] [N [M]] [-- PATH...]",
	  "Print a patch from checkpoint N (default 0) to M (default now)",
	  "bellglass diff shop-api 2 > since-2.patch", workspace_diff_flags, .most = 3,
	  .takes_rest = true, .run = workspace_diff },
	{ "checkpoint", "[S]", "Save the workspace as it is, and print the new number",
	  "bellglass checkpoint -m 'tests pass'", checkpoint_flags, .most = 1,
	  .run = cmd_checkpoint },
	{ "checkpoints", "[S]", "List a session's checkpoints", "bellglass checkpoints shop-api",
	  json_flags, .most = 1, .run = cmd_checkpoints },
	{ "rollback", "[S] N [-- PATH...]", "Take back the agent's changes since checkpoint N",
	  "bellglass rollback shop-api 0 -- src/login.ts", rollback_flags, .least = 1, .most = 2,
	  .takes_rest = true, .run = workspace_rollback },
	{ "undo", "[S]", "Take back the last rollback or apply", "bellglass undo shop-api --yes",
	  apply_flags + 2, .most = 1, .run = workspace_restore },
	{ "apply", "[S] [-- PATH...]", "Merge a --staged session's changes into the real workspace",
	  "bellglass apply shop-api -- src", apply_flags, .most = 1, .takes_rest = true,
	  .run = workspace_restore },
	{ "discard", "[S] [-- PATH...]", "Drop a --staged session's changes",
	  "bellglass discard shop-api", apply_flags + 4, .most = 1, .takes_rest = true,
	  .run = workspace_restore },
	{ "gc", "", "Expire old checkpoints and free their space", "bellglass gc --keep 7d",
	  gc_flags, .run = cmd_gc },
	{ 0 },
};
