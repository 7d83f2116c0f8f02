#include "keymaps/keymap.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/gitconfig.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/strv.h"
#include "base/text.h"

enum { EXTENDS_MAX = 8, BINDINGS_MAX = 1024 };

/* What one file says, before it is laid over the keymap that it extends. */
struct layer {
	struct keymap map;
	unsigned line_of[BINDINGS_MAX];
	bool named[ACTIONS][2]; /* By action, and whether direct. */
	char *extends, *extends_origin;
};

static void layer_free(struct layer *layer)
{
	keymap_free(&layer->map);
	free(layer->extends);
	free(layer->extends_origin);
}
#define AUTO_LAYER __attribute__((cleanup(layer_free)))

static bool is_typed(struct key key)
{
	if (key.mods == KEYMOD_CTRL && key.code < 0x80 && strchr("ijm[", (int)key.code))
		return true; /* Most terminals send these for Tab, Enter and Esc. */
	return !(key.mods & ~(unsigned)KEYMOD_SHIFT) && key.code < KEYCODE_UP;
}

static int parse_untyped(const char *text, struct key *key, struct err *e)
{
	if (key_parse(text, key, e) < 0)
		return -1;
	if (is_typed(*key))
		return err_set(e, 0,
			       "%s is part of ordinary typing, which must never answer a request; "
			       "choose a key such as Ctrl-A, Alt-b or F12",
			       key_long(*key).text);
	return 0;
}

int keymap_set_prefix(struct keymap *map, const char *text, struct err *e)
{
	return parse_untyped(text, &map->prefix, e);
}

static bool same_place(const struct binding *a, const struct binding *b)
{
	return a->direct == b->direct && key_equal(a->key, b->key) &&
	       action_spec(a->action)->context == action_spec(b->action)->context;
}

static void append(struct keymap *map, struct binding binding)
{
	map->bindings = xgrow(map->bindings, &map->room, map->count, sizeof binding);
	map->bindings[map->count++] = binding;
}

static int bind_key(struct layer *layer, struct binding binding, unsigned line, struct err *e)
{
	for (size_t i = 0; i < layer->map.count; i++) {
		const struct binding *other = &layer->map.bindings[i];

		if (!same_place(other, &binding))
			continue;
		if (other->action == binding.action)
			return 0;
		return err_set(e, 0, "%s cannot be %s: line %u gives it to %s; change one of them",
			       key_long(binding.key).text, action_spec(binding.action)->name,
			       layer->line_of[i], action_spec(other->action)->name);
	}
	if (layer->map.count == BINDINGS_MAX)
		return err_set(e, 0, "a keymap binds at most %d keys", BINDINGS_MAX);
	layer->line_of[layer->map.count] = line;
	append(&layer->map, binding);
	return 0;
}

static int bind_action(struct layer *layer, const struct gitconfig_entry *entry, bool direct,
		       struct err *e)
{
	struct binding b = { .action = action_find(strchr(entry->key, '.') + 1, e),
			     .direct = direct };
	AUTO_STRV struct strv keys = { 0 };

	if (b.action == ACTION_NONE)
		return -1;
	if (direct && action_spec(b.action)->context != CONTEXT_PREFIX)
		return err_set(e, 0, "%s takes no prefix anyway; bind it under [keys]",
			       action_spec(b.action)->name);
	layer->named[b.action][direct] = true;
	strv_split(&keys, entry->value, " \t");
	for (size_t i = 0; i < keys.count; i++)
		if ((direct ? parse_untyped : key_parse)(keys.items[i], &b.key, e) < 0 ||
		    bind_key(layer, b, entry->line, e) < 0)
			return -1;
	return 0;
}

static int read_entry(void *arg, const struct gitconfig_entry *entry, struct err *e)
{
	struct layer *layer = arg;

	if (!entry->value)
		return err_set(e, 0, "%s has no value; write NAME = VALUE", entry->key);
	if (text_starts(entry->key, "keys.") || text_starts(entry->key, "direct."))
		return bind_action(layer, entry, entry->key[0] == 'd', e);
	if (strcmp(entry->key, "keymap.prefix") == 0)
		return parse_untyped(entry->value, &layer->map.prefix, e);
	if (strcmp(entry->key, "keymap.extends") != 0)
		return err_set(e, 0,
			       "unknown setting %s; a keymap has [keymap] with prefix and extends, "
			       "[keys] and [direct]",
			       entry->key);
	free(layer->extends);
	free(layer->extends_origin);
	layer->extends = xstrdup(entry->value);
	layer->extends_origin = xstrdup(entry->origin);
	return 0;
}

static bool is_replaced(const struct layer *layer, const struct binding *old)
{
	for (size_t i = 0; i < layer->map.count; i++)
		if (same_place(&layer->map.bindings[i], old))
			return true;
	return layer->named[old->action][old->direct];
}

static void lay_over(struct keymap *map, const struct layer *layer)
{
	size_t kept = 0;

	for (size_t i = 0; i < map->count; i++)
		if (!is_replaced(layer, &map->bindings[i]))
			map->bindings[kept++] = map->bindings[i];
	map->count = kept;
	for (size_t i = 0; i < layer->map.count; i++)
		append(map, layer->map.bindings[i]);
	if (layer->map.prefix.code != KEYCODE_NONE)
		map->prefix = layer->map.prefix;
}

/* A path that is being read is passed over, so the user's "default" can extend the shipped one. */
static char *look_in(const char *folder, const char *name, const struct strv *reading)
{
	AUTO_FREE char *path =
		xasprintf("%s/%s%s", folder, name, text_ends(name, ".keymap") ? "" : ".keymap");

	return access(path, F_OK) == 0 && !strv_has(reading, path) ? mem_take(&path) : NULL;
}

static char *locate(const char *name, const struct strv *reading, struct err *e)
{
	if (strchr(name, '/'))
		return xstrdup(name);

	AUTO_FREE char *own = paths_of(PATHS_CONFIG, "keymaps", e);
	char *path = own ? look_in(own, name, reading) : NULL;

	if (path)
		return path;

	AUTO_FREE char *shipped = paths_shipped("keymaps", e), *lower = xstrdup(name);

	for (char *c = lower; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	if (own && (path = look_in(own, lower, reading)))
		return path;
	if (!shipped || (path = look_in(shipped, lower, reading)))
		return path;
	err_set(e, 0,
		"there is no keymap \"%s\"%s; use default, tmux or emacs, or write %s/%s.keymap",
		name, reading->count ? " left to extend" : "", own ? own : "keymaps", name);
	return NULL;
}

/*
 * Lays a file over what it extends, which is the default if it names nothing. `origin` is the line
 * that asked for it, or NULL.
 */
static int load(struct keymap *map, const char *name, const char *origin, struct strv *reading,
		struct err *e)
{
	if (reading->count == EXTENDS_MAX)
		return err_set(e, 0,
			       "%s: keymaps extend each other in a circle, or more than %d deep",
			       reading->items[0], EXTENDS_MAX);

	AUTO_LAYER struct layer layer = { 0 };
	AUTO_FREE char *path = locate(name, reading, e);

	if (!path || gitconfig_read(path, read_entry, &layer, e) < 0)
		return origin ? err_wrap(e, "%s", origin) : -1;
	strv_add(reading, path);
	name = layer.extends ? layer.extends : "default";
	if (strcasecmp(name, "none") != 0 && load(map, name, layer.extends_origin, reading, e) < 0)
		return -1;
	lay_over(map, &layer);
	return 0;
}

int keymap_load(struct keymap *map, const char *name, struct err *e)
{
	AUTO_STRV struct strv reading = { 0 };

	*map = (struct keymap){ .prefix = { ']', KEYMOD_CTRL } };
	return load(map, name, NULL, &reading, e);
}

void keymap_free(struct keymap *map)
{
	free(map->bindings);
	*map = (struct keymap){ 0 };
}

static enum action find(const struct keymap *map, enum context context, bool direct, struct key key)
{
	for (size_t i = 0; i < map->count; i++) {
		const struct binding *b = &map->bindings[i];

		if (b->direct == direct && action_spec(b->action)->context == context &&
		    key_equal(b->key, key))
			return b->action;
	}
	return ACTION_NONE;
}

enum action keymap_find(const struct keymap *map, enum context context, struct key key)
{
	if (context == CONTEXT_PREFIX && key_equal(key, map->prefix))
		return ACTION_SEND_PREFIX;
	return find(map, context, false, key);
}

enum action keymap_find_direct(const struct keymap *map, struct key key)
{
	return find(map, CONTEXT_PREFIX, true, key);
}

/* A binding of the prefix itself, as the prefix or after it, never fires. */
static bool is_live(const struct keymap *map, const struct binding *b, enum action action,
		    bool direct)
{
	return b->action == action && b->direct == direct && !key_equal(b->key, map->prefix);
}

struct key keymap_key(const struct keymap *map, enum action action)
{
	for (size_t i = 0; i < map->count; i++)
		if (is_live(map, &map->bindings[i], action, false))
			return map->bindings[i].key;
	return action == ACTION_SEND_PREFIX ? map->prefix : (struct key){ 0 };
}

char *keymap_keys(const struct keymap *map, enum action action, bool direct)
{
	AUTO_STRV struct strv names = { 0 };

	if (action == ACTION_SEND_PREFIX && !direct)
		strv_add(&names, key_long(map->prefix).text);
	for (size_t i = 0; i < map->count; i++)
		if (is_live(map, &map->bindings[i], action, direct))
			strv_add(&names, key_long(map->bindings[i].key).text);
	return strv_join(&names, " ");
}
