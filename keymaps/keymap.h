/* Which key does what, read from a keymap file and those that it extends. */
#pragma once

#include <stddef.h>

#include "keymaps/action.h"
#include "keymaps/key.h"

struct binding {
	struct key key;
	enum action action;
	bool direct; /* An action of CONTEXT_PREFIX that this key runs without the prefix. */
};

struct keymap {
	struct key prefix;
	struct binding *bindings;
	size_t count, room;
};

/*
 * `name` is a path, or a keymap in the user's config folder, or one that is shipped.
 * Free *map even after failure.
 */
int keymap_load(struct keymap *map, const char *name, struct err *e);
void keymap_free(struct keymap *map);
#define AUTO_KEYMAP __attribute__((cleanup(keymap_free)))

/* Refuses a key that is pressed in the course of ordinary typing. */
int keymap_set_prefix(struct keymap *map, const char *text, struct err *e);

enum action keymap_find(const struct keymap *map, enum context context, struct key key);
enum action keymap_find_direct(const struct keymap *map, struct key key);

/* An action's first key, within its context. Its code is KEYCODE_NONE if it has none. */
struct key keymap_key(const struct keymap *map, enum action action);

/* Every key of an action, or every direct one, by name and separated by spaces. To be freed. */
char *keymap_keys(const struct keymap *map, enum action action, bool direct);
