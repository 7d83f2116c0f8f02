#include "base/toml.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

#define BARE "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

enum { DEPTH_MAX = 32 };

/* Failure sticks. */
struct cursor {
	const char *at;
	int depth;
	bool bad;
};

static bool eat(struct cursor *c, const char *token)
{
	c->at += strspn(c->at, " \t");
	if (c->bad || !text_starts(c->at, token))
		return false;
	c->at += strlen(token);
	return true;
}

static void expect(struct cursor *c, const char *token)
{
	c->bad |= !eat(c, token);
}

static void skip_lines(struct cursor *c)
{
	while (!c->bad && *(c->at += strspn(c->at, " \t\r\n")) == '#')
		c->at += strcspn(c->at, "\n");
}

static void read_escape(struct cursor *c, struct buf *out)
{
	static const char escapes[] = "btnfre\"\\", meanings[] = "\b\t\n\f\r\033\"\\";
	const char *known = *c->at ? strchr(escapes, *c->at) : NULL;
	size_t digits = *c->at == 'u' ? 4 : *c->at == 'U' ? 8 : 0;

	if (known) {
		buf_putc(out, meanings[known - escapes]);
		c->at++;
	} else if (digits && strspn(c->at + 1, "0123456789abcdefABCDEF") >= digits) {
		AUTO_FREE char *hex = xstrndup(c->at + 1, digits);

		text_encode(out, (uint32_t)strtoul(hex, NULL, 16));
		c->at += 1 + digits;
	} else {
		c->bad |= !strspn(c->at, " \t\r\n");
		c->at += strspn(c->at, " \t\r\n");
	}
}

/* The text may be a secret, and never grows, so its buffer is made once and wiped. */
static json_t *read_string(struct cursor *c)
{
	char quote[4] = { *c->at, *c->at, *c->at, 0 };
	AUTO_BUF struct buf out = { 0 };

	if (!eat(c, quote)) {
		quote[1] = 0;
		c->at++;
	} else {
		c->at += text_starts(c->at, "\r\n") ? 2 : *c->at == '\n';
	}
	buf_reserve(&out, 1 + (quote[1] ? strlen(c->at) : strcspn(c->at, "\n")));
	while (!c->bad && !(text_starts(c->at, quote) && !(quote[1] && c->at[3] == *quote))) {
		c->bad = !*c->at || (*c->at == '\n' && !quote[1]);
		if (!c->bad && *c->at++ == '\\' && *quote == '"')
			read_escape(c, &out);
		else if (!c->bad)
			buf_putc(&out, c->at[-1]);
	}
	c->at += c->bad ? 0 : strlen(quote);

	json_t *string = js_textn(buf_text(&out), out.len);

	explicit_bzero(out.data, out.len);
	return string;
}

static json_t *read_word(struct cursor *c, size_t size, bool is_key)
{
	json_t *literal = is_key ? NULL : json_loadb(c->at, size, JSON_DECODE_ANY, NULL);
	json_t *word = literal ? literal : js_textn(c->at, size);

	c->bad |= size == 0;
	c->at += size;
	return word;
}

/* A table below `table`. In an array of tables, that is the last. */
static json_t *descend(struct cursor *c, json_t *table, const char *name)
{
	if (!json_object_get(table, name))
		json_object_set_new(table, name, json_object());

	json_t *next = json_object_get(table, name);

	if (json_is_array(next))
		next = json_array_get(next, json_array_size(next) - 1);
	c->bad |= !json_is_object(next);
	return next;
}

/* Reads a dotted key. Moves *table to the one that holds its last part, which it returns. */
static json_t *read_key(struct cursor *c, json_t **table)
{
	for (int depth = 0;; depth++) {
		c->at += strspn(c->at, " \t");

		AUTO_JSON json_t *name = *c->at == '"' || *c->at == '\''
						 ? read_string(c)
						 : read_word(c, strspn(c->at, BARE), true);

		c->bad |= depth > DEPTH_MAX;
		if (!eat(c, "."))
			return mem_take(&name);
		*table = descend(c, *table, json_string_value(name));
	}
}

/* NOLINTBEGIN(misc-no-recursion): values nest, to DEPTH_MAX. */
static json_t *read_value(struct cursor *c);

static void read_pair(struct cursor *c, json_t *table)
{
	AUTO_JSON json_t *name = read_key(c, &table);

	expect(c, "=");
	if (!c->bad)
		json_object_set_new(table, json_string_value(name), read_value(c));
}

static json_t *read_items(struct cursor *c, json_t *into, const char *end)
{
	c->bad |= ++c->depth > DEPTH_MAX;
	for (skip_lines(c); !c->bad && !eat(c, end); skip_lines(c)) {
		if (json_is_array(into))
			json_array_append_new(into, read_value(c));
		else
			read_pair(c, into);
		skip_lines(c);
		c->bad |= !eat(c, ",") && *c->at != *end;
	}
	c->depth--;
	return into;
}

static json_t *read_value(struct cursor *c)
{
	if (eat(c, "["))
		return read_items(c, json_array(), "]");
	if (eat(c, "{"))
		return read_items(c, json_object(), "}");
	if (*c->at == '"' || *c->at == '\'')
		return read_string(c);
	return read_word(c, strspn(c->at, BARE "+.: "), false);
}

void toml_put(struct buf *out, json_t *value)
{
	const char *key, *comma = "";
	json_t *item;
	size_t i;

	if (json_is_object(value)) {
		buf_putc(out, '{');
		json_object_foreach (value, key, item) {
			AUTO_JSON json_t *name = json_string(key);

			if (json_is_null(item))
				continue;
			buf_puts(out, comma);
			toml_put(out, name);
			buf_puts(out, " = ");
			toml_put(out, item);
			comma = ", ";
		}
		buf_putc(out, '}');
	} else if (json_is_array(value)) {
		buf_putc(out, '[');
		json_array_foreach (value, i, item) {
			buf_puts(out, i ? ", " : "");
			toml_put(out, item);
		}
		buf_putc(out, ']');
	} else {
		AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);

		buf_puts(out, text ? text : "\"\"");
	}
}
/* NOLINTEND(misc-no-recursion) */

static json_t *read_header(struct cursor *c, json_t *table)
{
	bool many = eat(c, "[");
	AUTO_JSON json_t *key = read_key(c, &table);
	const char *name = json_string_value(key);

	expect(c, many ? "]]" : "]");
	if (c->bad)
		return NULL;
	if (many && !json_object_get(table, name))
		json_object_set_new(table, name, json_array());
	if (many)
		json_array_append_new(json_object_get(table, name), json_object());
	return descend(c, table, name);
}

json_t *toml_parse(const char *text, struct err *e)
{
	struct cursor c = { .at = text + (text_starts(text, "\xef\xbb\xbf") ? 3 : 0) };
	AUTO_JSON json_t *root = json_object();
	json_t *table = root;
	unsigned line = 1;

	for (skip_lines(&c); *c.at && !c.bad; skip_lines(&c)) {
		if (eat(&c, "["))
			table = read_header(&c, root);
		else
			read_pair(&c, table);
		c.bad |= !strchr("#\r\n", c.at[strspn(c.at, " \t")]);
	}
	if (!c.bad)
		return mem_take(&root);
	for (; text < c.at; text++)
		line += *text == '\n';
	err_set(e, 0, "line %u is not valid TOML", line);
	return NULL;
}
