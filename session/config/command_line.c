/* The command line's options, as one more source of settings. */
#include <string.h>

#include "base/mem.h"
#include "base/options.h"
#include "base/text.h"
#include "session/config/settings.h"

enum { FIRST_SPEC = 256 }; /* Above what getopt_long returns for itself. */

int settings_read_option(const struct settings *s, char *const words[],
			 const struct setting_spec **which, const char **value, struct err *e)
{
	AUTO_FREE struct option *known = xcalloc(1, sizeof *known);
	const struct setting_spec *spec;
	size_t count = 0, room = 1;

	for (int i = 0; (spec = settings_spec_at(s, (size_t)i)); i++) {
		known = xgrow(known, &room, count + 1, sizeof *known);
		if (spec->option)
			known[count++] =
				(struct option){ spec->option,
						 spec->type == SETTING_BOOL ? optional_argument
									    : required_argument,
						 NULL, FIRST_SPEC + i };
		known[count] = (struct option){ 0 };
	}
	/* What looks like the next option is taken for no value. */
	char *next = words[1] && !text_starts(words[1], "--") ? words[1] : NULL;
	struct option_found found = options_read(known, (char *[]){ words[0], next });

	if (found.index < 0 &&
	    (strcmp(words[0], "--host") == 0 || text_starts(words[0], "--host=")))
		return err_set(e, 0, "--host goes first, and only once: bellglass --host NAME ...");
	if (found.index < 0) {
		err_set(e, 0, "unknown option %.*s", (int)strcspn(words[0], "="), words[0]);
		if (found.guess)
			return err_hint(e, "did you mean --%s?", found.guess);
		return err_hint(
			e, "`bellglass --help` lists them, and a command's own go after its name");
	}
	*which = settings_spec_at(s, (size_t)(known[found.index].val - FIRST_SPEC));
	*value = found.value;
	return found.words;
}

/* Returns how many words it used. */
static int parse_option(struct settings *s, char *const words[], struct err *e)
{
	const struct setting_spec *spec = NULL;
	const char *value = NULL;
	int used = settings_read_option(s, words, &spec, &value, e);

	if (!spec)
		return -1;
	AUTO_FREE char *origin = xasprintf("%s%s", spec->option[1] ? "--" : "-", spec->option);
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
