#include "base/strv.h"

#include <string.h>

#include "base/buf.h"
#include "base/mem.h"

static void adopt(struct strv *v, char *text)
{
	v->items = xgrow(v->items, &v->room, v->count + 1, sizeof *v->items);
	v->items[v->count++] = text;
}

void strv_add(struct strv *v, const char *text)
{
	adopt(v, xstrdup(text));
}

void strv_addf(struct strv *v, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	adopt(v, xvasprintf(fmt, args));
	va_end(args);
}

void strv_add_all(struct strv *v, char *const texts[])
{
	for (size_t i = 0; texts && texts[i]; i++)
		strv_add(v, texts[i]);
}

bool strv_has(const struct strv *v, const char *text)
{
	for (size_t i = 0; i < v->count; i++)
		if (strcmp(v->items[i], text) == 0)
			return true;
	return false;
}

void strv_remove(struct strv *v, size_t index)
{
	free(v->items[index]);
	memmove(v->items + index, v->items + index + 1, (v->count - index) * sizeof *v->items);
	v->count--;
}

static int compare(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort(struct strv *v)
{
	if (v->count > 0)
		qsort(v->items, v->count, sizeof *v->items, compare);
}

void strv_split(struct strv *v, const char *text, const char *separators)
{
	while (*(text += strspn(text, separators))) {
		size_t len = strcspn(text, separators);

		adopt(v, xstrndup(text, len));
		text += len;
	}
}

char *strv_join(const struct strv *v, const char *separator)
{
	struct buf joined = { 0 };

	for (size_t i = 0; i < v->count; i++) {
		buf_puts(&joined, i > 0 ? separator : "");
		buf_puts(&joined, v->items[i]);
	}
	return buf_take(&joined);
}

static const char *value_of(const char *item, const char *name)
{
	size_t len = strlen(name);

	return strncmp(item, name, len) == 0 && item[len] == '=' ? item + len + 1 : NULL;
}

void strv_setenv(struct strv *v, const char *name, const char *value)
{
	size_t before = v->count;

	/* Add first: value may lie in the item that it replaces. */
	if (value)
		strv_addf(v, "%s=%s", name, value);
	while (before-- > 0)
		if (value_of(v->items[before], name))
			strv_remove(v, before);
}

const char *strv_getenv(const struct strv *v, const char *name)
{
	const char *value = NULL;

	for (size_t i = 0; i < v->count && !value; i++)
		value = value_of(v->items[i], name);
	return value;
}

void strv_free(struct strv *v)
{
	for (size_t i = 0; i < v->count; i++)
		free(v->items[i]);
	free(v->items);
	*v = (struct strv){ 0 };
}
