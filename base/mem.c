#include "base/mem.h"

#include <stdio.h>
#include <string.h>

__attribute__((returns_nonnull)) static void *must(void *memory)
{
	if (!memory) {
		fputs("bellglass: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *mem_take(void *pointer)
{
	void *kept, *none = NULL;

	memcpy(&kept, pointer, sizeof kept);
	memcpy(pointer, &none, sizeof none);
	return kept;
}

void *xcalloc(size_t count, size_t size)
{
	return must(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return must(reallocarray(old, count ? count : 1, size ? size : 1));
}

void *xmemdup(const void *bytes, size_t size)
{
	void *copy = xreallocarray(NULL, size, 1);

	return size ? memcpy(copy, bytes, size) : copy;
}

char *xstrdup(const char *text)
{
	return must(strdup(text));
}

char *xstrndup(const char *text, size_t most)
{
	return must(strndup(text, most));
}

char *xvasprintf(const char *fmt, va_list args)
{
	char *text;

	return must(vasprintf(&text, fmt, args) < 0 ? NULL : text);
}

char *xasprintf(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	char *text = xvasprintf(fmt, args);
	va_end(args);
	return text;
}

void *xgrow(void *array, size_t *room, size_t count, size_t size)
{
	if (count >= *room) {
		*room = count + count / 2 + 8;
		array = xreallocarray(array, *room, size);
	}
	memset((char *)array + count * size, 0, size);
	return array;
}
