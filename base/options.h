/* Command-line options, by getopt_long. A name of one letter is -x, and any other is --name. */
#pragma once

#include <getopt.h>
#include <stddef.h>

struct option_found {
	int index;         /* In `known`, or -1 if it is none of them. */
	const char *value; /* NULL if none was given. */
	const char *guess; /* For an unknown one, the name that may have been meant, or NULL. */
	int words;         /* How many it took up. */
};

/*
 * Reads the option that `words` starts with. `known` ends with a NULL name. Abbreviations are
 * unknown, so that a new option breaks no script.
 */
struct option_found options_read(const struct option *known, char *const words[]);
