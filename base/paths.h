/* Where bellglass keeps and finds its files. Every returned string is the caller's to free. */
#pragma once

#include <stdbool.h>

#include "base/err.h"
#include "base/strv.h"

enum paths_kind { PATHS_CONFIG, PATHS_DATA, PATHS_STATE, PATHS_CACHE, PATHS_RUNTIME, PATHS_KINDS };

/* The user's home directory: $HOME, or the password file's. */
char *paths_home(struct err *e);

/* bellglass/ in that XDG directory, with `below` appended unless it is NULL. Makes nothing. */
char *paths_of(enum paths_kind kind, const char *below, struct err *e);

/* The same as a directory that exists afterwards and is the user's alone. */
char *paths_make(enum paths_kind kind, const char *below, struct err *e);

/* A shipped file or folder, named as in the source tree: "share/profiles", "keymaps". */
char *paths_shipped(const char *name, struct err *e);

/* A program that was built with bellglass, such as "bellglass-init". */
char *paths_program(const char *name, struct err *e);

/* Whether path is dir or lies below it. Both are absolute and free of ".." and links. */
bool paths_within(const char *path, const char *dir);
bool paths_within_any(const char *path, const struct strv *dirs); /* dirs may be NULL. */
const char *paths_last(const char *path);
char *paths_parent(const char *path);

/* The path without doubled slashes and dots. NULL if it has "..", which links make ambiguous. */
char *paths_tidy(const char *path);
