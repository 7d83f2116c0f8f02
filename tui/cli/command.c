#include "tui/cli/command.h"

#include <string.h>

#include "base/mem.h"
#include "base/options.h"
#include "base/text.h"
#include "session/config/settings.h"
#include "tui/cli/cmd_help.h"
#include "tui/cli/cmd_remote.h"

enum { FLAGS_MAX = 16 };

const struct flag json_flags[] = { { "json", NULL, "Print JSON" }, { 0 } };

const struct command *command_at(size_t index)
{
	static const struct command *const tables[] = {
		run_commands,       fork_commands,   hibernate_commands,    session_commands,
		board_commands,     egress_commands, port_commands,         show_commands,
		workspace_commands, review_commands, index_commands,        commit_commands,
		guard_commands,     vault_commands,  vault_import_commands, matrix_commands,
		config_commands,    doctor_commands, image_commands,        interface_commands,
		remote_commands,    demo_commands,   manual_commands,       complete_commands,
		help_commands,
	};

	for (size_t i = 0; i < COUNT(tables); i++)
		for (const struct command *command = tables[i]; command->name; command++)
			if (index-- == 0)
				return command;
	return NULL;
}

/* How many of the words spell name: 0 if they do not. */
static size_t spelled(const char *name, char *const words[])
{
	size_t first = strcspn(name, " ");

	if (!words[0] || strlen(words[0]) != first || strncmp(name, words[0], first) != 0)
		return 0;
	if (!name[first])
		return 1;
	return words[1] && strcmp(name + first + 1, words[1]) == 0 ? 2 : 0;
}

const struct command *command_find(char *const words[], size_t *used)
{
	const struct command *command, *best = NULL;

	*used = 0;
	for (size_t i = 0; (command = command_at(i)); i++) {
		if (spelled(command->name, words) > *used) {
			*used = spelled(command->name, words);
			best = command;
		}
	}
	return best;
}

void command_group(const char *word, struct strv *members)
{
	AUTO_FREE char *lead = xasprintf("%s ", word);
	const struct command *command;

	for (size_t i = 0; (command = command_at(i)); i++)
		if (text_starts(command->name, lead))
			strv_add(members, command->name + strlen(lead));
}

char *command_guess(const char *word)
{
	AUTO_STRV struct strv names = { 0 };
	struct text_guess guess = { .typed = word };
	const struct command *command;

	for (size_t i = 0; (command = command_at(i)); i++)
		strv_addf(&names, "%.*s", (int)strcspn(command->name, " "), command->name);
	for (size_t i = 0; i < names.count; i++)
		text_guess_offer(&guess, names.items[i]);
	return guess.best ? xstrdup(guess.best) : NULL;
}

int args_misuse(const struct args *args, struct err *e, const char *fmt, ...)
{
	va_list list;

	va_start(list, fmt);
	AUTO_FREE char *what = xvasprintf(fmt, list);
	va_end(list);

	AUTO_FREE char *usage = help_usage(args->command);
	err_set(e, 0, "%.300s%s usage: %s", what, text_ends(what, "?") ? "" : ";", usage);
	return EXIT_USAGE;
}

/* Reads the flag at **words and its value, and leaves *words at the last word that it used. */
static int parse_flag(struct args *args, char *const **words, struct err *e)
{
	const struct flag *flags = args->command->flags;
	struct option known[FLAGS_MAX + 1] = { 0 };
	const char *word = **words;

	for (size_t i = 0; flags && flags[i].name && i < FLAGS_MAX; i++)
		known[i] = (struct option){ .name = flags[i].name,
					    .has_arg = flags[i].value ? required_argument
								      : optional_argument };

	struct option_found found = options_read(known, *words);
	if (found.index < 0 && found.guess)
		return args_misuse(args, e, "unknown option %s; did you mean --%s?", word,
				   found.guess);
	if (found.index < 0 || !flags)
		return args_misuse(args, e, "unknown option %s", word);

	const struct flag *flag = &flags[found.index];
	if (found.value && !flag->value)
		return args_misuse(args, e, "%s: that option takes no value", word);
	if (flag->value && !found.value)
		return args_misuse(args, e, "%s needs %s after it", word, flag->value);
	strv_add(&args->flags, flag->name);
	strv_add(&args->values, found.value ? found.value : "");
	*words += found.words - 1;
	return 0;
}

static bool asks_for_help(const char *word)
{
	return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0);
}

static int parse_and_run(struct args *args, char *const *words, struct err *e)
{
	const struct command *command = args->command;

	if (command->raw && !asks_for_help(*words)) {
		strv_add_all(&args->words, words);
		return command->run(args, e);
	}
	for (; *words; words++) {
		if (strcmp(*words, "--") == 0) {
			strv_add_all(command->takes_rest ? &args->rest : &args->words, words + 1);
			break;
		}
		if (asks_for_help(*words)) {
			help_command(command);
			return 0;
		}
		if ((*words)[0] != '-' || !(*words)[1])
			strv_add(&args->words, *words);
		else if (parse_flag(args, &words, e) != 0)
			return EXIT_USAGE;
	}
	if (args->words.count < command->least)
		return args_misuse(args, e, "too few arguments");
	if (args->words.count > command->most)
		return args_misuse(args, e, "unexpected argument '%s'",
				   args_word(args, command->most));
	return command->run(args, e);
}

int command_run(const struct command *command, char *const words[], struct err *e)
{
	struct args args = { .command = command };
	int status = parse_and_run(&args, words, e);

	strv_free(&args.words);
	strv_free(&args.rest);
	strv_free(&args.flags);
	strv_free(&args.values);
	return status < 0 ? EXIT_FAILURE : status;
}

bool args_has(const struct args *args, const char *flag)
{
	return strv_has(&args->flags, flag);
}

const char *args_value(const struct args *args, const char *flag)
{
	for (size_t i = args->flags.count; i-- > 0;)
		if (strcmp(args->flags.items[i], flag) == 0)
			return args->values.items[i];
	return NULL;
}

void args_values(const struct args *args, const char *flag, struct strv *out)
{
	for (size_t i = 0; i < args->flags.count; i++)
		if (strcmp(args->flags.items[i], flag) == 0)
			strv_add(out, args->values.items[i]);
}

int args_setting(const struct args *args, const char *flag, struct settings *settings,
		 const char *key, struct err *e)
{
	AUTO_FREE char *origin = xasprintf("--%s", flag);
	const char *value = args_value(args, flag);

	return value ? settings_add(settings, key, value, FROM_OPTION, origin, e) : 0;
}

const char *args_word(const struct args *args, size_t index)
{
	return index < args->words.count ? args->words.items[index] : NULL;
}

const char *args_last(const struct args *args)
{
	return args_word(args, args->words.count - 1);
}

const char *args_session(const struct args *args)
{
	return args->words.count > args->command->least ? args_word(args, 0) : NULL;
}
