/* Recognising a settings file by its content. Most files fail on their first line of code. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/reader.h"
#include "session/policy/mask.h"

enum { JSON_HEAD = 256 };

static bool take(struct reader *r, const char *word)
{
	size_t size = strlen(word);

	return r->left >= size && strncasecmp((const char *)r->at, word, size) == 0 &&
	       reader_take(r, size);
}

static size_t skip(struct reader *r, int (*is)(int))
{
	size_t size = 0;

	while (size < r->left && is(r->at[size]))
		size++;
	reader_take(r, size);
	return size;
}

static void skip_past(struct reader *r, int byte)
{
	const uint8_t *at = r->left ? memchr(r->at, byte, r->left) : NULL;

	reader_take(r, at ? (size_t)(at - r->at) + 1 : r->left);
}

static int in_variable(int c)
{
	return isupper(c) || isdigit(c) || c == '_';
}

static int in_setting(int c)
{
	return isalnum(c) || (c && strchr("_.-/:@", c));
}

/* Moves past one line, or one quoted value. Returns the formats that it would fit. */
static unsigned read_line(struct reader *r)
{
	unsigned fits = MASK_ENV | MASK_SETTINGS;

	if (take(r, ";") || take(r, "[")) {
		fits = MASK_SETTINGS;
	} else if (!take(r, "#")) {
		take(r, "export ");

		size_t upper = skip(r, in_variable), other = skip(r, in_setting);

		if (skip(r, isblank) || other)
			fits = MASK_SETTINGS;
		if (upper + other == 0 || !take(r, "="))
			return 0;
		if (take(r, "\""))
			skip_past(r, '"');
		else if (take(r, "'"))
			skip_past(r, '\'');
	}
	skip_past(r, '\n');
	return fits;
}

unsigned mask_format_by_shape(const char *bytes, size_t size)
{
	struct reader r = { .at = (const uint8_t *)bytes, .left = size };
	unsigned fits = MASK_ENV | MASK_SETTINGS;

	take(&r, "\xef\xbb\xbf");
	skip(&r, isspace);
	if (!r.left || take(&r, "#!"))
		return 0;
	if (take(&r, "[core]"))
		return MASK_GIT;
	if (take(&r, "machine "))
		return MASK_NETRC;
	if (take(&r, "{"))
		return memmem(r.at, r.left < JSON_HEAD ? r.left : JSON_HEAD, "\"mcpServers\"", 12)
			       ? MASK_SETTINGS
			       : 0;

	/* A list in JSON, on one line, would pass for a section. */
	if (r.left > 1 && *r.at == '[' && !isalpha(r.at[1]))
		return 0;
	for (; r.left && fits; skip(&r, isspace))
		fits &= read_line(&r);
	return fits & MASK_ENV ? MASK_ENV : fits;
}
