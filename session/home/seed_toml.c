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

struct placing {
	const struct strv *member;
	const char *after; /* The header of the innermost table that would hold it. */
	size_t depth;
	bool taken;
};

static void find_place(void *arg, const struct toml_statement *s)
{
	struct placing *p = arg;
	size_t same = 0;

	while (same < s->path->count && same < p->member->count &&
	       strcmp(s->path->items[same], p->member->items[same]) == 0)
		same++;
	p->taken |= same == p->member->count || (same == s->path->count && !s->header);
	if (s->header && same == s->path->count && same > p->depth) {
		p->after = s->end;
		p->depth = same;
	}
}

static void put_member(const struct seed_member *member, struct buf *text)
{
	AUTO_JSON json_t *value = json_loads(member->value, JSON_DECODE_ANY, NULL);
	const char *old = buf_text(text);
	struct placing p = { .member = &member->steps, .after = old };
	struct buf out = { 0 };

	toml_visit(old, &(struct toml_visitor){ .statement = find_place }, &p, &(struct err){ 0 });
	if (p.taken || !value)
		return;
	buf_add(&out, old, (size_t)(p.after - old));
	buf_puts(&out, p.depth ? "\n" : "");
	toml_put_key(&out, &member->steps, p.depth);
	buf_puts(&out, " = ");
	toml_put(&out, value);
	buf_printf(&out, SEED_MARK "\n%s", p.after + (p.depth && *p.after == '\n'));
	buf_free(text);
	*text = out;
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
	put_servers(seed, taken, false, text);
	buf_puts(text, buf_text(&file.kept));
	put_servers(seed, taken, true, text);
	buf_free(&file.kept);
	for (size_t i = seed->member_count; i-- > 0;)
		put_member(&seed->members[i], text);
}
