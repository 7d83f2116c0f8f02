/* Seeds one file: JSON by its members, with a record of those that were set. */
#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/home/private.h"

enum { SEED_MAX = 16 << 20 };

static void add_once(json_t *array, json_t *value)
{
	json_t *item;
	size_t i;

	json_array_foreach (array, i, item)
		if (json_equal(item, value))
			return;
	json_array_append(array, value);
}

/* The member of that name, which replaces any that is not of the type wanted. */
static json_t *descend(json_t *object, const char *name, bool array)
{
	json_t *member = json_object_get(object, name);

	if (array ? !json_is_array(member) : !json_is_object(member))
		json_object_set_new(object, name, array ? json_array() : json_object());
	return json_object_get(object, name);
}

static void set_member(json_t *object, const struct seed_member *member)
{
	AUTO_JSON json_t *value = json_loads(member->value, JSON_DECODE_ANY, NULL);
	char *const *steps = member->steps.items;

	for (; value && object && *steps; steps++) {
		if (steps[1])
			object = descend(object, *steps, strcmp(steps[1], "-") == 0);
		else if (json_is_array(object))
			add_once(object, value);
		else if (member->replace || !json_object_get(object, *steps))
			json_object_set(object, *steps, value);
	}
}

void seed_set_members(json_t *object, const struct seed *seed, bool replacing)
{
	for (size_t i = 0; i < seed->member_count; i++)
		if (seed->members[i].replace == replacing)
			set_member(object, &seed->members[i]);
}

/* Takes back the members that were set last time, are not now, and have not been changed. */
/* NOLINTNEXTLINE(misc-no-recursion): jansson limits how deep a value can be. */
static void retract(json_t *object, json_t *earlier, const json_t *now)
{
	const char *key;
	json_t *value;

	json_object_foreach (earlier, key, value) {
		json_t *present = json_object_get(object, key);
		const json_t *wanted = json_object_get(now, key);

		if (!wanted && json_equal(present, value))
			json_object_del(object, key);
		else if (json_is_object(present))
			retract(present, value, wanted);
	}
}

static char *record_name(const char *name)
{
	return xasprintf(".%.200s.seeded", name);
}

json_t *seed_record(int dir, const char *name)
{
	AUTO_FREE char *record = record_name(name);
	AUTO_BUF struct buf text = { 0 };
	struct err ignored;

	file_read_beneath(dir, record, SEED_MAX, &text, &ignored);
	return json_loadb(buf_text(&text), text.len, 0, NULL);
}

/* Returns what was set last time, and records what is set now in its place. */
static json_t *swap_record(int dir, const char *name, const json_t *now)
{
	AUTO_FREE char *record = record_name(name);
	json_t *earlier = seed_record(dir, name);
	struct err ignored;

	if (!json_object_size(now))
		unlinkat(dir, record, 0);
	else if (!json_equal(earlier, now))
		js_save(dir, record, now, false, &ignored);
	return earlier;
}

/* What is no JSON object is left for the agent to judge. A file that ends up empty is removed. */
static void edit_json(int dir, const struct seed *seed, struct buf *text)
{
	AUTO_JSON json_t *before =
		text->len ? json_loadb(text->data, text->len, JSON_ALLOW_NUL, NULL) : json_object();
	AUTO_JSON json_t *after = json_deep_copy(before);
	AUTO_JSON json_t *now = json_object();

	if (!json_is_object(after))
		return;
	seed_set_members(now, seed, true);

	AUTO_JSON json_t *earlier = swap_record(dir, paths_last(seed->path), now);

	retract(after, earlier, now);
	seed_set_members(after, seed, false);
	seed_set_members(after, seed, true);
	if (json_equal(before, after))
		return;

	AUTO_FREE char *dumped = json_object_size(after) ? json_dumps(after, JSON_INDENT(2)) : NULL;

	buf_free(text);
	if (dumped)
		buf_printf(text, "%s\n", dumped);
}

int seed_apply(int dir, const struct seed *seed, struct err *e)
{
	const char *name = paths_last(seed->path);
	AUTO_BUF struct buf old = { 0 };
	AUTO_BUF struct buf text = { 0 };
	struct err unread = { 0 };

	/* Whatever else the agent has put there, a link or a huge file, is its own affair. */
	if (file_read_beneath(dir, name, SEED_MAX, &old, &unread) < 0 && unread.code != ENOENT)
		return 0;
	buf_add(&text, buf_text(&old), old.len);
	if (unread.code == ENOENT)
		buf_puts(&text, seed->first_text);
	if (text_ends(name, ".toml"))
		seed_edit_toml(seed, &text);
	else
		edit_json(dir, seed, &text);
	if (strcmp(buf_text(&text), buf_text(&old)) == 0)
		return 0;
	return text.len ? file_replace(dir, name, text.data, text.len, false, e)
			: file_remove_tree(dir, name, e);
}
