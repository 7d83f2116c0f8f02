#include "base/jsonc.h"

#include <string.h>

#include "base/text.h"

/* Keeps line ends, so that errors have the file's line numbers. */
static char *blank(char *from, const char *to)
{
	for (; from < to; from++)
		if (*from != '\n')
			*from = ' ';
	return from;
}

static char *skip_string(char *at)
{
	for (at++; *at && *at != '"'; at++)
		at += *at == '\\' && at[1];
	return at + (*at != 0);
}

void jsonc_make_plain(char *at)
{
	if (text_starts(at, "\xef\xbb\xbf"))
		blank(at, at + 3);
	for (char *comma = NULL, *end; *at;) {
		if (text_starts(at, "//")) {
			at = blank(at, at + strcspn(at, "\r\n"));
		} else if (text_starts(at, "/*") && (end = strstr(at + 2, "*/"))) {
			at = blank(at, end + 2);
		} else if (strchr(" \t\r\n", *at)) {
			at++;
		} else if (text_starts(at, "/*")) {
			return;
		} else {
			if (comma && strchr("]}", *at))
				*comma = ' ';
			comma = *at == ',' ? at : NULL;
			at = *at == '"' ? skip_string(at) : at + 1;
		}
	}
}

json_t *jsonc_parse(const char *name, const struct buf *bytes, struct err *e)
{
	AUTO_BUF struct buf text = { 0 };
	json_error_t why;

	buf_add(&text, buf_text(bytes), bytes->len);
	buf_putc(&text, '\n');
	if (text_accept(name, &text, e) < 0)
		return NULL;
	jsonc_make_plain(text.data);
	json_t *value = json_loadb(text.data, text.len, 0, &why);

	if (!value)
		err_set(e, 0, "%s:%d: %s", name, why.line, why.text);
	return value;
}
