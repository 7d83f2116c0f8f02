/* The files that a profile puts in the private home, so that its agent starts without questions. */
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/supervisor/modules/agent/private.h"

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

static const struct setting *next_of(const struct session *s, const char *path, const char *name,
				     const struct setting *previous)
{
	AUTO_FREE char *key = xasprintf("file.%s.%s", path, name);

	return settings_next(s->settings, key, previous);
}

/* "a/b/c VALUE". False if it names a variable that has no value. */
static bool read_member(const struct strv *env, const char *line, struct seed_member *out)
{
	size_t size = strcspn(line, " \t");
	AUTO_FREE char *path = xstrndup(line, size);
	AUTO_JSON json_t *value = to_json(env, line + size + strspn(line + size, " \t"));
	AUTO_STRV struct strv steps = { 0 };

	strv_split(&steps, path, "/");
	for (size_t i = 0; i < steps.count; i++) {
		char *name = value ? expand(env, steps.items[i], buf_puts) : NULL;

		if (!name)
			return false;
		free(steps.items[i]);
		steps.items[i] = name;
	}
	strv_add_all(&out->steps, steps.items);
	out->value = json_dumps(value, JSON_ENCODE_ANY);
	return true;
}

static bool has_needs(const struct session *s, const char *path)
{
	for (const struct setting *it = NULL; (it = next_of(s, path, "needs", it));)
		if (!variable(&s->plan.env, it->value, strlen(it->value)))
			return false;
	return true;
}

static void add_members(const struct session *s, const char *kind, struct seed *seed)
{
	for (const struct setting *it = NULL; (it = next_of(s, seed->path, kind, it));) {
		struct seed_member member = { .replace = strcmp(kind, "set") == 0 };

		if (!read_member(&s->plan.env, it->value, &member))
			continue;
		seed->members = xreallocarray(seed->members, seed->member_count + 1, sizeof member);
		seed->members[seed->member_count++] = member;
	}
}

static void write_lines(const struct session *s, const char *path, struct buf *out)
{
	for (const struct setting *it = NULL; (it = next_of(s, path, "line", it));) {
		AUTO_FREE char *line = expand(&s->plan.env, it->value, seed_put_escaped);

		if (line)
			buf_printf(out, "%s\n", line);
	}
}

static int seed_file(struct home_helper *h, const char *path, struct err *e)
{
	const struct session *s = h->session;
	AUTO_BUF struct buf lines = { 0 };

	write_lines(s, path, &lines);
	struct seed seed = { .path = path, .first_text = lines.data };

	if (has_needs(s, path)) {
		add_members(s, "default", &seed);
		add_members(s, "set", &seed);
	}
	for (size_t i = 0; i < s->setup->list_count; i++) {
		if (strcmp(path, s->setup->lists[i].file) != 0)
			continue;
		seed.tables = s->setup->lists[i].tables;
		seed.table_count = s->setup->lists[i].table_count;
	}
	AUTO_MESSAGE void *done = home_helper_call(h, MESSAGE_AT(seed, &seed), done_layout, e);

	for (size_t i = 0; i < seed.member_count; i++) {
		strv_free(&seed.members[i].steps);
		free(seed.members[i].value);
	}
	free(seed.members);
	return done ? 0 : err_wrap(e, "prepare ~/%s", path);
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

int seed_write(struct home_helper *h, struct err *e)
{
	const struct session *s = h->session;
	AUTO_STRV struct strv paths = { 0 };

	for (size_t i = 0; i < s->setup->list_count; i++)
		strv_add(&paths, s->setup->lists[i].file);
	for (const struct setting *it = NULL; (it = settings_next(s->settings, NULL, it));)
		if (is_seed(it) && !strv_has(&paths, it->subsection))
			strv_add(&paths, it->subsection);
	for (size_t i = 0; i < paths.count; i++)
		if (seed_file(h, paths.items[i], e) < 0)
			return -1;
	return 0;
}
