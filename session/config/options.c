/* The command line's options, as one more source of settings. */
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/config/settings.h"

static const struct setting_spec *find_option(const struct settings *s, const char *name)
{
	const struct setting_spec *spec;

	for (size_t i = 0; (spec = settings_spec_at(s, i)); i++)
		if (spec->option && strcmp(spec->option, name) == 0)
			break;
	return spec;
}

static int unknown_option(const struct settings *s, const char *word, struct err *e)
{
	AUTO_FREE char *typed = xstrndup(word, strcspn(word, "="));
	struct text_guess guess = { .typed = typed + strspn(typed, "-") };
	const struct setting_spec *spec;

	for (size_t i = 0; guess.typed[0] && guess.typed[1] && (spec = settings_spec_at(s, i)); i++)
		if (spec->option && spec->option[1])
			text_guess_offer(&guess, spec->option);
	err_set(e, 0, "unknown option %.200s", typed);
	if (guess.best)
		return err_hint(e, "did you mean --%s?", guess.best);
	return err_hint(e, "`bellglass --help` lists them, and a command's own go after its name");
}

/* Reads --name, --name=VALUE, --name VALUE, -XVALUE or -X VALUE. Returns the words used. */
static int parse_option(struct settings *s, char *const words[], struct err *e)
{
	bool is_long = words[0][1] == '-';
	const char *start = words[0] + (is_long ? 2 : 1);
	size_t size = is_long ? strcspn(start, "=") : 1;
	AUTO_FREE char *name = xstrndup(start, size);
	AUTO_FREE char *origin = xasprintf("%s%s", is_long ? "--" : "-", name);
	const struct setting_spec *spec = find_option(s, name);
	const char *value = start[size] ? start + size + is_long : NULL;
	int used = 1;

	if (!spec)
		return unknown_option(s, words[0], e);
	if (!value && spec->type != SETTING_BOOL && words[1] && !text_starts(words[1], "--"))
		value = words[used++];
	return settings_add(s, spec->key, value, FROM_OPTION, origin, e) < 0 ? -1 : used;
}

int settings_parse_options(struct settings *s, char *const argv[], struct err *e)
{
	int at = 0;

	while (argv[at] && argv[at][0] == '-' && argv[at][1]) {
		if (strcmp(argv[at], "--") == 0)
			return at + 1;

		int used = parse_option(s, argv + at, e);

		if (used < 0)
			return -1;
		at += used;
	}
	return at;
}
