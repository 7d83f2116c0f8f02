/* Finds the paths that a command or an error message names. Nothing here does I/O. */
#pragma once

#include "base/strv.h"

enum { MENTIONS_MAX = 64, MENTION_LENGTH_MAX = 1024 };

/*
 * Adds the words of a text that start with "/", "~/" or "../", until `out` has MENTIONS_MAX.
 * "$HOME/" becomes "~/". A path that the text only tests for, as in `[ -f PATH ]`, is left out.
 * So is one on another machine: HOST:PATH, or an argument of ssh.
 */
void mentions_in_text(const char *text, struct strv *out);

/* The same for a program's arguments, each of which may be a path or a script. */
void mentions_in_command(const struct strv *argv, struct strv *out);

enum mentions_error { MENTIONS_MISSING, MENTIONS_READ_ONLY };

/* Whether output has the words of such an error. */
bool mentions_error(enum mentions_error kind, const char *bytes, size_t size);

/* Adds the paths in each line that has them or, if it has none, in the line before it. */
void mentions_in_errors(enum mentions_error kind, const char *text, struct strv *out);

/* A mention as an absolute path with no dots, worked out from its text alone. To be freed. */
char *mentions_absolute(const char *mention, const char *home, const char *dir);
