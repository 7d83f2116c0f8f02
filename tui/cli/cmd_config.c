/* The subcommands for configuration. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/config/devcontainer.h"
#include "session/config/schema.h"
#include "session/config/trust.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"

static char *find_workspace(const char *dir, struct err *e)
{
	char *real = realpath(dir ? dir : ".", NULL);

	if (!real)
		err_set(e, errno, "%s", dir ? dir : "the current directory");
	return real;
}

static void print_settings(const struct settings *s, bool json)
{
	AUTO_STRV struct strv cells = { 0 };
	AUTO_JSON json_t *list = json_array();

	strv_add_all(&cells, (char *[]){ "KEY", "VALUE", "FROM", NULL });
	for (const struct setting *it = NULL; (it = settings_next(s, NULL, it));) {
		strv_add_all(&cells, (char *[]){ it->key, it->value, it->origin, NULL });
		json_array_append_new(list,
				      json_pack("{so,so,so}", "key", js_text(it->key), "value",
						js_text(it->value), "origin", js_text(it->origin)));
	}
	if (json)
		print_json(list);
	else if (json_array_size(list))
		print_table(&cells, 3);
	else
		print_line("Nothing is set. `bellglass config --files` says where settings go.");
}

static void print_keys(const struct settings *s, bool json)
{
	AUTO_STRV struct strv cells = { 0 };
	AUTO_JSON json_t *list = json_array();
	const struct setting_spec *spec;

	strv_add_all(&cells, (char *[]){ "KEY", "VALUE", "MEANING", NULL });
	for (size_t i = 0; (spec = settings_spec_at(s, i)); i++) {
		const char *value = spec->value ? spec->value : "true|false";

		if (spec->option_only)
			continue;
		strv_add(&cells, spec->key);
		strv_add(&cells, value);
		strv_add(&cells, spec->help);
		json_array_append_new(list,
				      json_pack("{ss,ss,ss,ss?,ss?,sb}", "key", spec->key, "value",
						value, "help", spec->help, "option", spec->option,
						"default", spec->fallback, "many", spec->many));
	}
	if (json)
		print_json(list);
	else
		print_table(&cells, 3);
}

static int print_files(const char *workspace, bool json, struct err *e)
{
	AUTO_FREE char *profiles = paths_of(PATHS_CONFIG, "profiles", e);
	AUTO_FREE char *user = paths_of(PATHS_CONFIG, "config", e);
	AUTO_FREE char *project = settings_project_file(workspace, e);
	AUTO_FREE char *own = xasprintf("%s/" TRUST_FILE, workspace);
	const char *const files[][2] = {
		{ "profiles", profiles },
		{ "user", user },
		{ "project", project },
		{ "workspace", own },
	};
	AUTO_JSON json_t *object = json_object();

	if (!profiles || !user || !project)
		return -1;
	for (size_t i = 0; i < COUNT(files); i++) {
		js_set_text(object, files[i][0], files[i][1]);
		if (!json)
			print_line("%-10s %s", files[i][0], files[i][1]);
	}
	if (json)
		print_json(object);
	return 0;
}

static int run_config(const struct args *args, struct err *e)
{
	AUTO_FREE char *workspace = find_workspace(args_value(args, "C"), e);
	AUTO_SETTINGS struct settings *s = session_settings();
	bool json = args_has(args, "json");

	if (!workspace)
		return -1;
	if (args_has(args, "keys") + args_has(args, "files") + (args->words.count > 0) > 1)
		return args_misuse(args, e, "give one of --keys, --files and COMMAND");
	if (args_has(args, "files"))
		return print_files(workspace, json, e);
	if (args_has(args, "keys"))
		print_keys(s, json);
	else if (settings_load(s, workspace, args_word(args, 0), e) == 0)
		print_settings(s, json);
	else
		return -1;
	return 0;
}

static int trust_file(const char *workspace, const char *name, struct err *e)
{
	AUTO_SETTINGS struct settings *s = session_settings();
	AUTO_BUF struct buf bytes = { 0 };
	AUTO_STRV struct strv ignored = { 0 };

	if (trust_read(workspace, name, &bytes, e) < 0)
		return err_wrap(e, "%s", workspace);
	int read = strcmp(name, TRUST_FILE) == 0
			   ? settings_add_file(s, name, &bytes, FROM_WORKSPACE, workspace, e)
			   : devcontainer_add(s, workspace, name, &bytes, &ignored, e);

	if (read < 0 || trust_give(workspace, name, &bytes, s, e) < 0)
		return -1;
	print_line("Trusted %s/%s until it changes.", workspace, name);
	if (settings_next(s, NULL, NULL))
		print_settings(s, false);
	AUTO_FREE char *list = strv_join(&ignored, ", ");

	if (ignored.count)
		print_line("Not supported, and so left out: %s.", list);
	return 0;
}

static int run_trust(const struct args *args, struct err *e)
{
	AUTO_FREE char *workspace = find_workspace(args_word(args, 0), e);

	if (!workspace)
		return -1;
	if (args_has(args, "revoke"))
		return trust_revoke(workspace, e);
	bool without = args_has(args, "no-devcontainer");
	const char *devcontainer = without ? NULL : devcontainer_find(workspace);
	AUTO_FREE char *own = xasprintf("%s/" TRUST_FILE, workspace);

	if (without && trust_revoke_devcontainer(workspace, e) < 0)
		return -1;
	if ((access(own, F_OK) == 0 || (!devcontainer && !without)) &&
	    trust_file(workspace, TRUST_FILE, e) < 0)
		return -1;
	return devcontainer ? trust_file(workspace, devcontainer, e) : 0;
}

const struct command config_commands[] = {
	{
		.name = "config",
		.usage = "[COMMAND]",
		.help = "Show the settings that apply here, and where each comes from",
		.example = "bellglass config claude",
		.flags = (const struct flag[]){ { "C", "DIR", "The workspace" },
						{ "keys", NULL, "List every key instead" },
						{ "files", NULL,
						  "List the files that are read instead" },
						{ "json", NULL, "Print JSON" },
						{ 0 } },
		.most = 1,
		.run = run_config,
	},
	{
		.name = "trust",
		.usage = "[DIR]",
		.help = "Let a workspace's .bellglass and devcontainer.json count, as they are",
		.example = "bellglass trust",
		.flags =
			(const struct flag[]){ { "revoke", NULL, "Stop trusting them" },
					       { "no-devcontainer", NULL, "Trust only .bellglass" },
					       { 0 } },
		.most = 1,
		.run = run_trust,
	},
	{ 0 },
};
