/* `bellglass manual` writes a man page: a template in share/man, with its lists from the tables. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "keymaps/keymap.h"
#include "session/config/schema.h"
#include "tui/cli/cmd_help.h"

enum { TEMPLATE_MAX = 1 << 20 };

/* One line of running text, in which nothing is a request or an escape to roff. */
static void put_line(const char *text)
{
	size_t size = strlen(text), len;
	uint32_t c;

	fputs("\\&", stdout);
	for (size_t at = 0; (len = text_decode(text + at, size - at, &c)) > 0; at += len) {
		if (c == '-')
			fputs("\\-", stdout);
		else if (c > '~' || strchr("\\'`^~", (int)c))
			printf("\\[u%04X]", c);
		else
			putchar((int)c);
	}
	putchar('\n');
}

static void put_entry(const char *term, const char *meaning)
{
	AUTO_FREE char *sentence = xasprintf("%s%s", meaning, text_ends(meaning, ".") ? "" : ".");

	puts(".TP\n.B");
	put_line(term);
	put_line(sentence);
}

static void put_setting(const char *term, const struct setting_spec *spec)
{
	AUTO_FREE char *fallback =
		xasprintf("The default is %s.", spec->fallback ? spec->fallback : "");

	put_entry(term, spec->help);
	if (spec->fallback)
		put_line(fallback);
	if (spec->many)
		put_line("May be given again.");
}

static void put_settings(bool as_options)
{
	AUTO_SETTINGS struct settings *settings = session_settings();
	const struct setting_spec *spec;

	for (size_t i = 0; (spec = settings_spec_at(settings, i)); i++) {
		const char *value = spec->type == SETTING_BOOL ? NULL : spec->value;

		if (as_options ? !spec->option : spec->option_only)
			continue;
		AUTO_FREE char *term =
			as_options ? help_flag(spec->option, value)
				   : xasprintf("%s = %s", spec->key, value ? value : "true|false");
		put_setting(term, spec);
	}
}

static void put_commands(void)
{
	const struct command *command;

	for (size_t i = 0; (command = command_at(i)); i++) {
		AUTO_FREE char *usage = help_usage(command);

		put_entry(usage, command->help);
		puts(".RS");
		for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
			AUTO_FREE char *term = help_flag(flag->name, flag->value);

			put_entry(term, flag->help);
		}
		puts(".RE");
	}
}

static int put_keys(struct err *e)
{
	AUTO_KEYMAP struct keymap map = { 0 };
	enum context context = CONTEXTS;

	if (keymap_load(&map, "default", e) < 0)
		return -1;
	for (enum action action = ACTION_NONE + 1; action < ACTIONS; action++) {
		const struct action_spec *spec = action_spec(action);
		AUTO_FREE char *keys = keymap_keys(&map, action, false);
		AUTO_FREE char *term = xasprintf("%s%s(%s)", keys, *keys ? "  " : "", spec->name);

		if (spec->context != context) {
			context = spec->context;
			puts(".SS");
			put_line(action_context(context)->title);
		}
		put_entry(term, spec->help);
	}
	return 0;
}

static int cmd_manual(const struct args *args, struct err *e)
{
	const char *page = args_word(args, 0);
	AUTO_BUF struct buf template = { 0 };
	AUTO_STRV struct strv lines = { 0 };

	if (page && strcmp(page, "config") != 0)
		return args_misuse(args, e, "there is no page '%s'", page);
	AUTO_FREE char *path = paths_shipped(
		page ? "share/man/bellglass-config.5.in" : "share/man/bellglass.1.in", e);
	if (!path || file_read(AT_FDCWD, path, TEMPLATE_MAX, &template, e) < 0)
		return -1;
	strv_split(&lines, template.data, "\n");
	for (size_t i = 0; i < lines.count; i++) {
		const char *line = lines.items[i];

		if (strcmp(line, "@OPTIONS@") == 0 || strcmp(line, "@SETTINGS@") == 0)
			put_settings(strcmp(line, "@OPTIONS@") == 0);
		else if (strcmp(line, "@COMMANDS@") == 0)
			put_commands();
		else if (strcmp(line, "@KEYS@") != 0)
			puts(line);
		else if (put_keys(e) < 0)
			return -1;
	}
	return 0;
}

const struct command manual_commands[] = {
	{ "manual", "[config]", "Write a man page, in roff", "bellglass manual | man -l -",
	  .most = 1, .run = cmd_manual },
	{ 0 },
};
