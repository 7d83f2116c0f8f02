/* MCP servers in a TOML file. They are copied as text, so only a masked string ever changes. */
#include <string.h>

#include "base/mem.h"
#include "base/toml_text.h"
#include "session/supervisor/modules/agent/mcp.h"

struct outlining {
	const char *list;
	json_t *servers;
};

static json_t *member_of(json_t *object, const char *name, json_t *(*make)(void))
{
	if (!json_object_get(object, name))
		json_object_set_new(object, name, make());
	return json_object_get(object, name);
}

static json_t *server_at(const struct outlining *o, const struct strv *path)
{
	if (path->count < 2 || strcmp(path->items[0], o->list) != 0)
		return NULL;
	return member_of(o->servers, path->items[1], json_object);
}

static char *outline_string(void *o, const struct strv *path, bool in_array, const char *text)
{
	json_t *table = server_at(o, path);
	const char *key = path->items[path->count - 1];

	for (size_t i = 2; i + 1 < path->count; i++)
		table = member_of(table, path->items[i], json_object);
	if (in_array)
		json_array_append_new(member_of(table, key, json_array), js_text(text));
	else
		json_object_set_new(table, key, js_text(text));
	return xstrdup("");
}

static void outline_statement(void *o, const struct toml_statement *s)
{
	server_at(o, s->path);
}

json_t *mcp_toml_outline(const char *text, const char *list, struct err *e)
{
	static const struct toml_visitor visitor = { outline_string, outline_statement };
	AUTO_JSON json_t *servers = json_object();

	if (toml_visit(text, &visitor, &(struct outlining){ list, servers }, e) < 0)
		return NULL;
	return mem_take(&servers);
}

struct copying {
	const struct strv *key;
	struct mcp_masking *masking;
	struct buf top, tables;
	char *before; /* The last string, if it was an array's. */
};

static bool is_wanted(const struct copying *c, const struct strv *path)
{
	return path->count >= 2 && strcmp(path->items[0], c->key->items[0]) == 0 &&
	       strcmp(path->items[1], c->key->items[1]) == 0;
}

static char *mask_string(void *arg, const struct strv *path, bool in_array, const char *text)
{
	struct copying *c = arg;
	AUTO_FREE char *before = mem_take(&c->before);

	if (!is_wanted(c, path))
		return xstrdup("");
	c->before = in_array && *text == '-' ? xstrdup(text) : NULL;
	return mcp_mask(c->masking, path->count > 3 ? path->items[path->count - 2] : "",
			path->items[path->count - 1], in_array ? before ? before : "" : NULL, text);
}

/* What stands in a table that is not the server's own gets its whole key, and goes to the top. */
static void copy_statement(void *arg, const struct toml_statement *s)
{
	struct copying *c = arg;
	bool own_table = s->depth >= 2;
	struct buf *out = s->header || own_table ? &c->tables : &c->top;

	free(mem_take(&c->before));
	if (!is_wanted(c, s->path) || (s->inner && own_table))
		return;
	buf_puts(out, s->header ? s->value : "");
	toml_put_key(out, s->path, own_table ? s->depth : 0);
	if (s->header)
		buf_puts(out, s->value[1] ? "]]" : "]");
	else
		buf_printf(out, " = %s", s->value);
	buf_puts(out, own_table ? "\n" : SEED_MARK "\n");
}

void mcp_toml_copy(const char *text, struct mcp_masking *masking, struct seed_table *out)
{
	static const struct toml_visitor visitor = { mask_string, copy_statement };
	struct copying c = { .key = &out->key, .masking = masking };

	toml_visit(text, &visitor, &c, &(struct err){ 0 });
	out->top = buf_take(&c.top);
	out->tables = buf_take(&c.tables);
}
