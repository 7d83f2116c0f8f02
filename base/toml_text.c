#include "base/toml_text.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

#define BARE "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

enum { DEPTH_MAX = 32 };

/* Failure sticks. */
struct scan {
	const char *at;
	const struct toml_visitor *visitor;
	void *arg;
	struct strv path;
	int depth;
	bool bad;
};

static bool eat(struct scan *s, const char *token)
{
	s->at += strspn(s->at, " \t");
	if (s->bad || !text_starts(s->at, token))
		return false;
	s->at += strlen(token);
	return true;
}

static void skip_lines(struct scan *s)
{
	while (!s->bad && *(s->at += strspn(s->at, " \t\r\n")) == '#')
		s->at += strcspn(s->at, "\n");
}

static void read_escape(struct scan *s, struct buf *out)
{
	static const char escapes[] = "btnfre\"\\", meanings[] = "\b\t\n\f\r\033\"\\";
	const char *known = *s->at ? strchr(escapes, *s->at) : NULL;
	size_t digits = *s->at == 'x' ? 2 : *s->at == 'u' ? 4 : *s->at == 'U' ? 8 : 0;

	if (known) {
		buf_putc(out, meanings[known - escapes]);
		s->at++;
	} else if (digits && strspn(s->at + 1, "0123456789abcdefABCDEF") >= digits) {
		AUTO_FREE char *hex = xstrndup(s->at + 1, digits);

		text_encode(out, (uint32_t)strtoul(hex, NULL, 16));
		s->at += 1 + digits;
	} else {
		s->bad |= !strspn(s->at, " \t\r\n");
		s->at += strspn(s->at, " \t\r\n");
	}
}

static void read_string(struct scan *s, struct buf *out)
{
	char quote[4] = { *s->at, *s->at, *s->at, 0 };

	if (!eat(s, quote)) {
		quote[1] = 0;
		s->at++;
	} else {
		s->at += text_starts(s->at, "\r\n") ? 2 : *s->at == '\n';
	}
	while (!s->bad && !(text_starts(s->at, quote) && !(quote[1] && s->at[3] == *quote))) {
		s->bad = !*s->at || (*s->at == '\n' && !quote[1]);
		if (!s->bad && *s->at++ == '\\' && *quote == '"')
			read_escape(s, out);
		else if (!s->bad)
			buf_putc(out, s->at[-1]);
	}
	s->at += s->bad ? 0 : strlen(quote);
}

static void copy_word(struct scan *s, const char *letters, struct buf *out)
{
	size_t size = strspn(s->at, letters);

	buf_add(out, s->at, size);
	s->bad |= size == 0;
	s->at += size;
}

static void read_key(struct scan *s)
{
	do {
		AUTO_BUF struct buf name = { 0 };

		s->at += strspn(s->at, " \t");
		if (*s->at == '"' || *s->at == '\'')
			read_string(s, &name);
		else
			copy_word(s, BARE, &name);
		strv_add(&s->path, buf_text(&name));
		s->bad |= s->path.count > DEPTH_MAX;
	} while (eat(s, "."));
}

static void put_string(struct buf *out, const char *text)
{
	AUTO_JSON json_t *string = js_text(text);

	toml_put(out, string);
}

static void copy_string(struct scan *s, bool in_array, struct buf *out)
{
	const char *start = s->at;
	AUTO_BUF struct buf text = { 0 };

	read_string(s, &text);
	AUTO_FREE char *other =
		s->bad || !s->visitor->string
			? NULL
			: s->visitor->string(s->arg, &s->path, in_array, buf_text(&text));

	if (other)
		put_string(out, other);
	else
		buf_add(out, start, (size_t)(s->at - start));
	if (text.data)
		explicit_bzero(text.data, text.len);
}

static void finish(struct scan *s, struct toml_statement statement)
{
	if (!statement.inner) {
		s->bad |= !strchr("#\n", s->at[strspn(s->at, " \t\r")]);
		s->at += strcspn(s->at, "\n");
	}
	statement.path = &s->path;
	statement.end = s->at;
	if (!s->bad && s->visitor->statement)
		s->visitor->statement(s->arg, &statement);
}

/* NOLINTBEGIN(misc-no-recursion): values nest, to DEPTH_MAX. */
static void copy_value(struct scan *s, bool in_array, struct buf *out);

/* `out` is the inline table that it stands in, or NULL. */
static void copy_pair(struct scan *s, struct buf *out)
{
	struct toml_statement pair = { .depth = s->path.count, .inner = out, .start = s->at };
	AUTO_BUF struct buf value = { 0 };

	read_key(s);
	s->bad |= !eat(s, "=");
	if (out)
		buf_add(out, pair.start, (size_t)(s->at - pair.start));
	copy_value(s, false, &value);
	pair.value = buf_text(&value);
	if (out)
		buf_puts(out, pair.value);
	finish(s, pair);
	while (s->path.count > pair.depth)
		strv_remove(&s->path, s->path.count - 1);
}

static void copy_items(struct scan *s, const char *end, struct buf *out)
{
	const char *comma = "";

	buf_putc(out, s->at[-1]);
	s->bad |= ++s->depth > DEPTH_MAX;
	for (skip_lines(s); !s->bad && !eat(s, end); skip_lines(s)) {
		buf_puts(out, comma);
		if (*end == ']')
			copy_value(s, true, out);
		else
			copy_pair(s, out);
		skip_lines(s);
		s->bad |= !eat(s, ",") && *s->at != *end;
		comma = ", ";
	}
	s->depth--;
	buf_puts(out, end);
}

static void copy_value(struct scan *s, bool in_array, struct buf *out)
{
	if (eat(s, "["))
		copy_items(s, "]", out);
	else if (eat(s, "{"))
		copy_items(s, "}", out);
	else if (*s->at == '"' || *s->at == '\'')
		copy_string(s, in_array, out);
	else
		copy_word(s, BARE "+.: ", out);
}

void toml_put(struct buf *out, json_t *value)
{
	const char *key, *comma = "";
	json_t *item;
	size_t i;

	if (json_is_object(value)) {
		buf_putc(out, '{');
		json_object_foreach (value, key, item) {
			if (json_is_null(item))
				continue;
			buf_puts(out, comma);
			put_string(out, key);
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

void toml_put_key(struct buf *out, const struct strv *path, size_t from)
{
	for (size_t i = from; i < path->count; i++) {
		const char *name = path->items[i];

		buf_puts(out, i > from ? "." : "");
		if (*name && !name[strspn(name, BARE)])
			buf_puts(out, name);
		else
			put_string(out, name);
	}
}

static void read_header(struct scan *s)
{
	const char *start = s->at++;
	bool many = eat(s, "[");

	strv_free(&s->path);
	read_key(s);
	s->bad |= !eat(s, many ? "]]" : "]");
	finish(s, (struct toml_statement){
			  .value = many ? "[[" : "[", .header = true, .start = start });
}

int toml_visit(const char *text, const struct toml_visitor *visitor, void *arg, struct err *e)
{
	struct scan s = { .at = text, .visitor = visitor, .arg = arg };
	unsigned line = 1;

	eat(&s, "\xef\xbb\xbf");
	for (skip_lines(&s); *s.at && !s.bad; skip_lines(&s)) {
		if (*s.at == '[')
			read_header(&s);
		else
			copy_pair(&s, NULL);
	}
	strv_free(&s.path);
	if (!s.bad)
		return 0;
	for (; text < s.at; text++)
		line += *text == '\n';
	return err_set(e, 0, "line %u is not valid TOML", line);
}
