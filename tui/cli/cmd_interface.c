/* Subcommands about the TUI. */
#include "base/mem.h"
#include "session/config/schema.h"
#include "tui/app/app.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"

static json_t *key_list(const struct keymap *map, enum action action, bool direct)
{
	AUTO_FREE char *keys = keymap_keys(map, action, direct);
	AUTO_STRV struct strv names = { 0 };

	strv_split(&names, keys, " ");
	return js_texts(names.items);
}

static void print_as_json(const struct keymap *map)
{
	AUTO_JSON json_t *all =
		json_pack("{sss[]}", "prefix", key_long(map->prefix).text, "actions");

	for (enum action a = ACTION_NONE + 1; a < ACTIONS; a++) {
		const struct action_spec *spec = action_spec(a);

		json_array_append_new(json_object_get(all, "actions"),
				      json_pack("{sssssssoso}", "name", spec->name, "context",
						action_context(spec->context)->name, "help",
						spec->help, "keys", key_list(map, a, false),
						"direct", key_list(map, a, true)));
	}
	print_json(all);
}

static void print_context(const struct keymap *map, enum context context)
{
	if (context == CONTEXT_PREFIX)
		print_line("%s, %s", action_context(context)->title, key_long(map->prefix).text);
	else
		print_line("%s", action_context(context)->title);
	for (enum action a = ACTION_NONE + 1; a < ACTIONS; a++) {
		const struct action_spec *spec = action_spec(a);
		AUTO_FREE char *keys = keymap_keys(map, a, false);
		AUTO_FREE char *direct = keymap_keys(map, a, true);

		if (spec->context == context)
			print_line("  %-17s %-17s %s%s%s%s", keys, spec->name, spec->help,
				   *direct ? " (or " : "", direct, *direct ? " alone)" : "");
	}
}

static int run_keys(const struct args *args, struct err *e)
{
	AUTO_KEYMAP struct keymap map = { 0 };
	AUTO_SETTINGS struct settings *s = session_settings();

	if (args_setting(args, "keymap", s, "ui.keymap", e) < 0 ||
	    args_setting(args, "prefix", s, "ui.prefix", e) < 0 ||
	    settings_load(s, NULL, NULL, e) < 0 || app_keymap(s, &map, e) < 0)
		return -1;
	if (args_has(args, "json")) {
		print_as_json(&map);
		return 0;
	}
	for (enum context c = 0; c < CONTEXTS; c++) {
		if (c > 0)
			print_line("%s", "");
		print_context(&map, c);
	}
	return 0;
}

static const struct flag keys_flags[] = {
	{ "keymap", "NAME", "List, and so check, this keymap instead of the configured one" },
	{ "prefix", "KEY", "With this prefix" },
	{ "json", NULL, "Print {prefix, actions}" },
	{ 0 },
};

const struct command interface_commands[] = {
	{ .name = "keys",
	  .usage = "",
	  .help = "List every action with its keys",
	  .example = "bellglass keys --keymap tmux",
	  .flags = keys_flags,
	  .run = run_keys },
	{ 0 },
};
