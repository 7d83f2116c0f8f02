#include "base/options.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

struct option_found options_read(const struct option *known, char *const words[])
{
	char *argv[] = { "", words[0], words[1], NULL };
	const char *name = words[0] + strspn(words[0], "-");
	AUTO_FREE char *whole = xstrndup(name, strcspn(name, "="));
	struct text_guess guess = { .typed = whole };
	struct option_found found = { .index = -1 };
	AUTO_BUF struct buf letters = { 0 };

	buf_puts(&letters, "+:");
	for (const struct option *it = known; it->name; it++)
		if (!it->name[1])
			buf_printf(&letters, "%s%.*s", it->name, it->has_arg, "::");
	optind = 0; /* Starts afresh. */
	int got = getopt_long(words[1] ? 3 : 2, argv, letters.data, known, NULL);

	for (int i = 0; known[i].name; i++) {
		if (got != '?' &&
		    (words[0][1] == '-' ? strcmp(known[i].name, whole) == 0
					: !known[i].name[1] && *known[i].name == *name))
			found.index = i;
		if (known[i].name[1] && strlen(whole) > 1)
			text_guess_offer(&guess, known[i].name);
	}
	found.value = got == ':' ? NULL : optarg;
	found.guess = guess.best;
	found.words = found.value && found.value == words[1] ? 2 : 1;
	return found;
}
