#include "tui/cli/cmd_help.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/config/schema.h"

enum { TERM_WIDTH = 26, LINE_WIDTH = 80 };

char *help_flag(const char *name, const char *value)
{
	return xasprintf("%s%s%s%s", name[1] ? "--" : "-", name, value ? " " : "",
			 value ? value : "");
}

char *help_usage(const struct command *command)
{
	struct buf usage = { 0 };

	buf_printf(&usage, "bellglass %s", command->name);
	for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
		AUTO_FREE char *shown = help_flag(flag->name, flag->value);

		if (!command->usage || !strstr(command->usage, shown))
			buf_printf(&usage, " [%s]", shown);
	}
	if (command->usage && *command->usage)
		buf_printf(&usage, " %s", command->usage);
	return buf_take(&usage);
}

/* A term, and its meaning wrapped in a column beside it. */
static void print_entry(const char *term, const char *meaning)
{
	AUTO_STRV struct strv words = { 0 };
	int column = printf("  %s", term);

	strv_split(&words, meaning, " ");
	for (size_t i = 0; i < words.count; i++) {
		if (i == 0 ? column >= TERM_WIDTH
			   : column + 1 + (int)strlen(words.items[i]) > LINE_WIDTH) {
			putchar('\n');
			column = 0;
		}
		column += printf("%*s %s", column < TERM_WIDTH ? TERM_WIDTH - column : 0, "",
				 words.items[i]);
	}
	putchar('\n');
}

static void print_flag(const char *name, const char *value, const char *meaning)
{
	AUTO_FREE char *term = help_flag(name, value);

	print_entry(term, meaning);
}

/* An option goes under the heading that names its key's section, or else under the first. */
static const struct heading {
	const char *title, *sections;
} headings[] = {
	{ "Options", "" },
	{ "The sandbox", " sandbox agent limit " },
	{ "The network and secrets", " egress ports host mcp " },
	{ "Checkpoints", " checkpoint " },
	{ "The window", " ui terminal " },
	{ "Virtual machines", " vm " },
};

static size_t heading_of(const struct setting_spec *spec)
{
	AUTO_FREE char *section = xasprintf(" %.*s ", (int)strcspn(spec->key, "."), spec->key);
	size_t i = COUNT(headings) - 1;

	while (i && !strstr(headings[i].sections, section))
		i--;
	return i;
}

static void print_option(const struct setting_spec *spec)
{
	bool valued = spec->type != SETTING_BOOL;
	AUTO_FREE char *meaning =
		valued && spec->fallback ? xasprintf("%s (default: %s)", spec->help, spec->fallback)
					 : xstrdup(spec->help);

	print_flag(spec->option, valued ? spec->value : NULL, meaning);
}

static void print_run_options(void)
{
	AUTO_SETTINGS struct settings *settings = session_settings();
	const struct setting_spec *spec;

	for (size_t h = 0; h < COUNT(headings); h++) {
		printf("\n%s:\n", headings[h].title);
		for (size_t i = 0; (spec = settings_spec_at(settings, i)); i++)
			if (spec->option && heading_of(spec) == h)
				print_option(spec);
	}
}

static void print_commands(const char *lead)
{
	const struct command *command;

	for (size_t i = 0; (command = command_at(i)); i++)
		if (text_starts(command->name, lead))
			print_entry(command->name, command->help);
}

static void print_overview(void)
{
	puts("usage: bellglass [run] [OPTION...] [--] [COMMAND [ARG...]]\n"
	     "       bellglass SUBCOMMAND [ARG...]\n"
	     "       bellglass --host NAME ...     either of those on another machine, through "
	     "ssh\n\n"
	     "Runs a coding agent in a sandbox, beside its live diff and its connections.\n"
	     "COMMAND defaults to $SHELL. In a session, Ctrl-] then ? lists the keys.");
	print_run_options();
	puts("\nSubcommands (each takes --help; S is a session, by default this directory's "
	     "latest):");
	print_commands("");
	printf("\nExamples:\n  %s\n  bellglass --headless --allow example.org -- make test\n",
	       run_commands[0].example);
}

void help_command(const struct command *command)
{
	AUTO_FREE char *usage = help_usage(command);

	if (command == &run_commands[0]) {
		print_overview();
		return;
	}
	printf("usage: %s\n\n%s.\n", usage, command->help);
	if (command->flags && command->flags->name)
		puts("\nOptions:");
	for (const struct flag *flag = command->flags; flag && flag->name; flag++)
		print_flag(flag->name, flag->value, flag->help);
	if (command->example)
		printf("\nExample:\n  %s\n", command->example);
}

void help_group(const char *word)
{
	AUTO_FREE char *lead = xasprintf("%s ", word);

	printf("usage: bellglass %s SUBCOMMAND [ARG...]\n\nSubcommands (each takes --help):\n",
	       word);
	print_commands(lead);
}

static int cmd_help(const struct args *args, struct err *e)
{
	AUTO_STRV struct strv members = { 0 };
	size_t used;

	if (args->words.count == 0) {
		print_overview();
		return 0;
	}
	const struct command *command = command_find(args->words.items, &used);
	command_group(args_word(args, 0), &members);
	if (command)
		help_command(command);
	else if (members.count > 0)
		help_group(args_word(args, 0));
	else
		return args_misuse(args, e, "there is no subcommand '%s'", args_word(args, 0));
	return 0;
}

const struct command help_commands[] = {
	{ "help", "[SUBCOMMAND]", "Describe bellglass or a subcommand", "bellglass help rollback",
	  .most = 2, .run = cmd_help },
	{ 0 },
};
