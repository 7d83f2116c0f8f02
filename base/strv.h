/* A list of owned strings. Zero is empty. Once added to, items ends in NULL, as execve wants. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/err.h"

struct strv {
	char **items;
	size_t count, room;
};

void strv_add(struct strv *v, const char *text);
PRINTF(2, 3) void strv_addf(struct strv *v, const char *fmt, ...);
void strv_add_all(struct strv *v, char *const texts[]);
bool strv_has(const struct strv *v, const char *text);
void strv_remove(struct strv *v, size_t index);
void strv_sort(struct strv *v);

/* Adds the non-empty pieces of text that lie between any of the separators. */
void strv_split(struct strv *v, const char *text, const char *separators);
char *strv_join(const struct strv *v, const char *separator);

/* The list as an environment of NAME=VALUE. A NULL value removes the variable. */
void strv_setenv(struct strv *v, const char *name, const char *value);
const char *strv_getenv(const struct strv *v, const char *name);

void strv_free(struct strv *v);
#define AUTO_STRV __attribute__((cleanup(strv_free)))
