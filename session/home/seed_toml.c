/* Seeds a TOML file as text. What bears no mark is the user's: it keeps its bytes, and it wins. */
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/toml_text.h"
#include "session/home/private.h"

struct editing {
	const char *copied; /* The old text is dealt with up to here. */
	struct buf kept;
	json_t *marked; /* The servers that an earlier start wrote. */
	json_t *taken;  /* The starts of the keys that remain: true for a whole key. */
};

/* The first one or two parts of a key. */
static char *start_of(const struct strv *path, size_t parts)
{
	struct buf text = { 0 };

	toml_put_key(&text,
		     &(struct strv){ path->items, parts < path->count ? parts : path->count, 0 },
		     0);
	return buf_take(&text);
}

static bool is_marked(const struct toml_statement *s)
{
	AUTO_FREE char *text = xstrndup(s->start, (size_t)(s->end - s->start));

	return text_ends(text_trim(text), SEED_MARK);
}

/* The agent may have moved a server's tables about, or added to them. */
static void find_marked(void *arg, const struct toml_statement *s)
{
	AUTO_FREE char *server = start_of(s->path, 2);

	if (!s->inner && s->path->count >= 2 && is_marked(s))
		json_object_set_new_nocheck(((struct editing *)arg)->marked, server, json_true());
}

static void keep_unmarked(void *arg, const struct toml_statement *s)
{
	AUTO_FREE char *top = start_of(s->path, 1), *server = start_of(s->path, 2);
	struct editing *file = arg;

	if (s->inner)
		return;
	if (is_marked(s) || json_object_get(file->marked, server)) {
		buf_add(&file->kept, file->copied, (size_t)(s->start - file->copied));
		file->copied = s->end + (*s->end == '\n');
		return;
	}
	if (!json_object_get(file->taken, top))
		json_object_set_new_nocheck(file->taken, top, json_false());
	json_object_set_new_nocheck(file->taken, server, json_true());
}

static void put_members(const struct seed *seed, json_t *taken, struct buf *out)
{
	AUTO_JSON json_t *members = json_object();
	const char *name;
	json_t *value;

	seed_set_members(members, seed, false);
	seed_set_members(members, seed, true);
	json_object_foreach (members, name, value) {
		AUTO_FREE char *key = start_of(&(struct strv){ (char **)&name, 1, 0 }, 1);

		if (json_object_get(taken, key))
			continue;
		json_object_set_new_nocheck(taken, key, json_true());
		buf_printf(out, "%s = ", key);
		toml_put(out, value);
		buf_puts(out, SEED_MARK "\n");
	}
}

static void put_servers(const struct seed *seed, const json_t *taken, bool tables, struct buf *out)
{
	for (size_t i = 0; i < seed->table_count; i++) {
		const struct seed_table *t = &seed->tables[i];
		AUTO_FREE char *list = start_of(&t->key, 1), *server = start_of(&t->key, 2);

		if (js_bool(taken, list) || js_bool(taken, server))
			continue;
		if (out->len && out->data[out->len - 1] != '\n')
			buf_putc(out, '\n');
		buf_puts(out, tables ? t->tables : t->top);
	}
}

/* What is not TOML is left for the agent to judge. */
void seed_edit_toml(const struct seed *seed, struct buf *text)
{
	AUTO_JSON json_t *marked = json_object(), *taken = json_object();
	const char *old = buf_text(text) + (text_starts(buf_text(text), "\xef\xbb\xbf") ? 3 : 0);
	struct editing file = { .copied = old, .marked = marked, .taken = taken };
	struct err ignored;

	if (toml_visit(old, &(struct toml_visitor){ .statement = find_marked }, &file, &ignored) <
	    0)
		return;
	toml_visit(old, &(struct toml_visitor){ .statement = keep_unmarked }, &file, &ignored);
	buf_puts(&file.kept, file.copied);
	buf_free(text);
	put_members(seed, taken, text);
	put_servers(seed, taken, false, text);
	buf_puts(text, buf_text(&file.kept));
	put_servers(seed, taken, true, text);
	buf_free(&file.kept);
}
