/*
 * Allocation that never returns NULL: without memory the process aborts. Cap every size that comes
 * from outside before it gets here.
 */
#pragma once

#include <stdarg.h>
#include <stdlib.h>

#include "base/err.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED __attribute__((unused))

static inline void mem_drop(void *pointer)
{
	free(*(void **)pointer);
}
#define AUTO_FREE __attribute__((cleanup(mem_drop)))

/* Returns the pointer at *pointer and leaves NULL there, to move it out of an AUTO_ variable. */
void *mem_take(void *pointer);

void *xcalloc(size_t count, size_t size);
void *xreallocarray(void *old, size_t count, size_t size);
void *xmemdup(const void *bytes, size_t size);
char *xstrdup(const char *text);
char *xstrndup(const char *text, size_t most);
PRINTF(1, 2) char *xasprintf(const char *fmt, ...);
PRINTF(1, 0) char *xvasprintf(const char *fmt, va_list args);

/* Returns array with room for item number `count`, which is zeroed. *room is its capacity. */
void *xgrow(void *array, size_t *room, size_t count, size_t size);
