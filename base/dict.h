/* A dictionary by text, in the order that its keys were added. Zero is empty, and it may be moved.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct dict_entry {
	const char *key;
	size_t length;
	struct dict_entry *next, *previous;
	int64_t number; /* The owner's. 0 at first. */
	void *value;    /* From dict_put, or NULL. */
	void (*drop)(void *value);
};

struct dict {
	void *tree;
	struct dict_entry *first, *last;
	size_t count;
};

/* For a key that is missing or NULL, these give NULL or 0. */
struct dict_entry *dict_get(const struct dict *t, const char *key);
struct dict_entry *dict_getn(const struct dict *t, const char *key, size_t length);
int64_t dict_number(const struct dict *t, const char *key);
void *dict_value(const struct dict *t, const char *key);

/* Gives the key's entry, which it makes if need be. It lasts until it is removed. */
struct dict_entry *dict_add(struct dict *t, const char *key);
void dict_add_keys(struct dict *t, const struct dict *from);

/* The same, with a new value, for which `drop` is called when that is replaced or removed. */
struct dict_entry *dict_put(struct dict *t, const char *key, void *value, void (*drop)(void *));

/* Puts the value of another table's entry under the same key. That entry is left without. */
void dict_move(struct dict *t, struct dict_entry *from);

void dict_remove(struct dict *t, const char *key);
struct dict dict_take(struct dict *t); /* Gives all of it, and leaves it empty. */
void dict_free(struct dict *t);        /* Leaves it empty. */
#define AUTO_DICT __attribute__((cleanup(dict_free)))

/* The body may remove the entry that it is at. */
#define DICT_FOREACH(entry, t)                                                                     \
	for (struct dict_entry * next_, *(entry) = (t)->first;                                     \
	     (entry) && (next_ = (entry)->next, 1); (entry) = next_)
