#include "session/supervisor/modules/agent/seed.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/toml.h"
#include "session/supervisor/modules/agent/home.h"

#define TOML_MARK " # set by bellglass at each start"

enum { SEED_MAX = 16 << 20 };

/* NAME, or NAME:-N for the last N bytes. NULL if the sandbox has no such variable. */
static const char *variable(const struct strv *env, const char *text, size_t size)
{
	AUTO_FREE char *name = xstrndup(text, size);
	char *colon = strstr(name, ":-");
	size_t keep = colon ? strtoul(colon + 2, NULL, 10) : SIZE_MAX;

	if (colon)
		*colon = 0;

	const char *value = strv_getenv(env, name);

	if (!value || !*value)
		return NULL;
	return strlen(value) > keep ? value + strlen(value) - keep : value;
}

void seed_put_escaped(struct buf *out, const char *text)
{
	AUTO_JSON json_t *string = js_text(text);
	AUTO_FREE char *quoted = json_dumps(string, JSON_ENCODE_ANY);

	if (quoted)
		buf_add(out, quoted + 1, strlen(quoted) - 2);
}

/* The text with each ${...} filled in by `put`, or NULL if one has no value. */
static char *expand(const struct strv *env, const char *text,
		    void (*put)(struct buf *, const char *))
{
	AUTO_BUF struct buf out = { 0 };

	for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));
	     text = end + 1) {
		const char *value = variable(env, start + 2, (size_t)(end - start - 2));

		if (!value)
			return NULL;
		buf_add(&out, text, (size_t)(start - text));
		put(&out, value);
	}
	buf_puts(&out, text);
	return xstrdup(buf_text(&out));
}

static json_t *to_json(const struct strv *env, const char *text)
{
	json_t *literal = json_loads(text, JSON_DECODE_ANY, NULL);
	AUTO_FREE char *filled = literal ? NULL : expand(env, text, buf_puts);

	return filled ? js_text(filled) : literal;
}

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

/* Applies "a/b/c VALUE". A last step of "-" adds to an array. */
static void set_member(json_t *object, const struct strv *env, const char *line, bool replace)
{
	size_t size = strcspn(line, " \t");
	AUTO_FREE char *path = xstrndup(line, size);
	AUTO_JSON json_t *value = to_json(env, line + size + strspn(line + size, " \t"));
	AUTO_STRV struct strv steps = { 0 };

	strv_split(&steps, path, "/");
	for (size_t i = 0; value && object && i < steps.count; i++) {
		AUTO_FREE char *name = expand(env, steps.items[i], buf_puts);

		if (!name)
			return;
		if (i + 1 < steps.count)
			object = descend(object, name, strcmp(steps.items[i + 1], "-") == 0);
		else if (json_is_array(object))
			add_once(object, value);
		else if (replace || !json_object_get(object, name))
			json_object_set(object, name, value);
	}
}

static const struct setting *next_of(const struct session *s, const char *path, const char *name,
				     const struct setting *previous)
{
	AUTO_FREE char *key = xasprintf("file.%s.%s", path, name);

	return settings_next(s->settings, key, previous);
}

static void set_members(const struct session *s, const char *path, const char *kind, json_t *object)
{
	for (const struct setting *it = NULL; (it = next_of(s, path, "needs", it));)
		if (!variable(&s->plan.env, it->value, strlen(it->value)))
			return;
	for (const struct setting *it = NULL; (it = next_of(s, path, kind, it));)
		set_member(object, &s->plan.env, it->value, strcmp(kind, "set") == 0);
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

bool seed_touches(int dir, const char *name)
{
	AUTO_FREE char *record = record_name(name);

	return faccessat(dir, record, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Returns what was set last time, and records what is set now in its place. */
static json_t *swap_record(int dir, const char *name, const json_t *now)
{
	AUTO_FREE char *record = record_name(name);
	AUTO_BUF struct buf text = { 0 };
	struct err ignored;

	file_read_beneath(dir, record, SEED_MAX, &text, &ignored);

	json_t *earlier = json_loadb(buf_text(&text), text.len, 0, NULL);

	if (!json_object_size(now))
		unlinkat(dir, record, 0);
	else if (!json_equal(earlier, now))
		js_save(dir, record, now, false, &ignored);
	return earlier;
}

/* What is no JSON object is left for the agent to judge. A file that ends up empty is removed. */
static void edit_json(const struct session *s, int dir, const char *path, struct buf *text)
{
	AUTO_JSON json_t *before =
		text->len ? json_loadb(text->data, text->len, JSON_ALLOW_NUL, NULL) : json_object();
	AUTO_JSON json_t *after = json_deep_copy(before);
	AUTO_JSON json_t *now = json_object();

	if (!json_is_object(after))
		return;
	set_members(s, path, "set", now);

	AUTO_JSON json_t *earlier = swap_record(dir, paths_last(path), now);

	retract(after, earlier, now);
	set_members(s, path, "default", after);
	set_members(s, path, "set", after);
	if (json_equal(before, after))
		return;

	AUTO_FREE char *dumped = json_object_size(after) ? json_dumps(after, JSON_INDENT(2)) : NULL;

	buf_free(text);
	if (dumped)
		buf_printf(text, "%s\n", dumped);
}

/* Copies old without the lines written earlier, and lists the top-level keys that remain. */
static void strip_toml(const struct buf *old, struct buf *kept, struct strv *keys)
{
	AUTO_FREE char *copy = xstrdup(buf_text(old));
	bool top = true;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		const char *start = line + strspn(line, " \t");

		bool header = *start == '[';

		top = top && !header;
		if (text_ends(line, TOML_MARK))
			continue;
		buf_printf(kept, "%s%s", line, rest ? "\n" : "");
		start += strspn(start, "[");
		if (top || header)
			strv_addf(keys, "%.*s", (int)strcspn(start, " \t=.]"), start);
	}
}

/* Top-level keys alone, each on a marked line. An unmarked line is the user's, and wins. */
static void edit_toml(const struct session *s, const char *path, struct buf *text)
{
	AUTO_JSON json_t *members = json_object();
	AUTO_BUF struct buf kept = { 0 };
	AUTO_STRV struct strv present = { 0 };
	const char *key;
	json_t *value;

	set_members(s, path, "default", members);
	set_members(s, path, "set", members);
	strip_toml(text, &kept, &present);
	buf_free(text);
	json_object_foreach (members, key, value) {
		if (strv_has(&present, key))
			continue;
		buf_printf(text, "%s = ", key);
		toml_put(text, value);
		buf_puts(text, TOML_MARK "\n");
	}
	buf_puts(text, buf_text(&kept));
}

static void write_lines(const struct session *s, const char *path, struct buf *out)
{
	for (const struct setting *it = NULL; (it = next_of(s, path, "line", it));) {
		AUTO_FREE char *line = expand(&s->plan.env, it->value, seed_put_escaped);

		if (line)
			buf_printf(out, "%s\n", line);
	}
}

static int seed_file(const struct session *s, int home, const char *path, struct err *e)
{
	AUTO_FD int dir = home_open_parent(home, path, e);
	const char *name = paths_last(path);
	AUTO_BUF struct buf old = { 0 };
	AUTO_BUF struct buf text = { 0 };
	struct err unread = { 0 };

	if (dir < 0)
		return -1;
	/* Whatever else the agent has put there, a link or a huge file, is its own affair. */
	if (file_read_beneath(dir, name, SEED_MAX, &old, &unread) < 0 && unread.code != ENOENT)
		return 0;
	buf_add(&text, buf_text(&old), old.len);
	if (unread.code == ENOENT)
		write_lines(s, path, &text);
	if (text_ends(name, ".toml"))
		edit_toml(s, path, &text);
	else
		edit_json(s, dir, path, &text);
	if (strcmp(buf_text(&text), buf_text(&old)) == 0)
		return 0;
	return text.len ? file_replace(dir, name, text.data, text.len, false, e)
			: file_remove_tree(dir, name, e);
}

static bool is_seed(const struct setting *it)
{
	return it->subsection && text_starts(it->key, "file.");
}

int seed_check(const struct settings *settings, struct err *e)
{
	for (const struct setting *it = NULL; (it = settings_next(settings, NULL, it));)
		if (is_seed(it) && schema_check_home_path(it->subsection, e) < 0)
			return err_wrap(e, "%s", it->origin);
	return 0;
}

int seed_write(struct session *s, struct err *e)
{
	const char *source = home_source(&s->plan);
	AUTO_FD int home = source ? open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	AUTO_STRV struct strv done = { 0 };

	if (home < 0)
		return source ? err_set(e, errno, "open %s", source) : 0;
	for (const struct setting *it = NULL; (it = settings_next(s->settings, NULL, it));) {
		if (!is_seed(it) || strv_has(&done, it->subsection))
			continue;
		strv_add(&done, it->subsection);
		if (seed_file(s, home, it->subsection, e) < 0)
			return -1;
	}
	return 0;
}
