/* It is a balanced tree, so no choice of keys can make it slow. */
#include "base/dict.h"

#include <search.h>
#include <string.h>

#include "base/mem.h"

static int compare(const void *one, const void *other)
{
	const struct dict_entry *a = one, *b = other;

	if (a->length != b->length)
		return a->length < b->length ? -1 : 1;
	return memcmp(a->key, b->key, a->length);
}

struct dict_entry *dict_getn(const struct dict *t, const char *key, size_t length)
{
	struct dict_entry *const *found =
		tfind(&(struct dict_entry){ .key = key, .length = length }, &t->tree, compare);

	return found ? *found : NULL;
}

struct dict_entry *dict_get(const struct dict *t, const char *key)
{
	return key && t->count ? dict_getn(t, key, strlen(key)) : NULL;
}

int64_t dict_number(const struct dict *t, const char *key)
{
	const struct dict_entry *entry = dict_get(t, key);

	return entry ? entry->number : 0;
}

void *dict_value(const struct dict *t, const char *key)
{
	const struct dict_entry *entry = dict_get(t, key);

	return entry ? entry->value : NULL;
}

struct dict_entry *dict_add(struct dict *t, const char *key)
{
	size_t length = strlen(key);
	struct dict_entry *entry = dict_getn(t, key, length);

	if (entry)
		return entry;
	entry = xcalloc(1, sizeof *entry + length + 1);
	*entry = (struct dict_entry){ memcpy(entry + 1, key, length + 1), length,
				      .previous = t->last };
	if (!tsearch(entry, &t->tree, compare))
		abort();
	*(t->last ? &t->last->next : &t->first) = entry;
	t->count++;
	return t->last = entry;
}

void dict_add_keys(struct dict *t, const struct dict *from)
{
	DICT_FOREACH (entry, from)
		dict_add(t, entry->key);
}

struct dict_entry *dict_put(struct dict *t, const char *key, void *value, void (*drop)(void *))
{
	struct dict_entry *entry = dict_add(t, key);

	if (entry->value)
		entry->drop(entry->value);
	entry->value = value;
	entry->drop = drop;
	return entry;
}

void dict_move(struct dict *t, struct dict_entry *from)
{
	dict_put(t, from->key, mem_take(&from->value), from->drop);
}

static void release(void *arg)
{
	AUTO_FREE struct dict_entry *entry = arg;

	if (entry->value)
		entry->drop(entry->value);
}

void dict_remove(struct dict *t, const char *key)
{
	struct dict_entry *entry = dict_get(t, key);

	if (!entry)
		return;
	tdelete(entry, &t->tree, compare);
	*(entry->previous ? &entry->previous->next : &t->first) = entry->next;
	*(entry->next ? &entry->next->previous : &t->last) = entry->previous;
	t->count--;
	release(entry);
}

struct dict dict_take(struct dict *t)
{
	struct dict all = *t;

	*t = (struct dict){ 0 };
	return all;
}

void dict_free(struct dict *t)
{
	tdestroy(dict_take(t).tree, release);
}
