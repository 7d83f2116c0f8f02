#include "session/policy/hold_syntax.h"

#include <string.h>

#include "base/buf.h"
#include "base/reader.h"

enum { SECTION_MAX = 4096 }; /* Each key repeats its section, so a long one multiplies the work. */

/* The end of the text reads as the end of a line, and sets r->bad. */
static char next(struct reader *r)
{
	char c = (char)reader_u8(r);
	struct reader ahead = *r;

	if (c == '\r' && reader_u8(&ahead) == '\n') {
		*r = ahead;
		return '\n';
	}
	return (char)(r->bad ? '\n' : c);
}

/* Git's classes do not depend on the locale, and have no form feed. */
static bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

static char lower(char c)
{
	return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static bool is_letter(char c)
{
	return lower(c) >= 'a' && lower(c) <= 'z';
}

static bool fits_name(char c)
{
	return is_letter(c) || (c >= '0' && c <= '9') || c == '-';
}

static void skip_line(struct reader *r)
{
	while (next(r) != '\n')
		continue;
}

static bool read_subsection(struct reader *r, struct buf *section)
{
	char c;

	while (is_blank(c = next(r)))
		continue;
	if (c != '"')
		return false;
	buf_putc(section, '.');
	while ((c = next(r)) != '"') {
		if (c == '\\')
			c = next(r);
		if (c == '\n')
			return false;
		buf_putc(section, c);
	}
	return next(r) == ']';
}

static bool read_section(struct reader *r, struct buf *section)
{
	char c;

	buf_free(section);
	while (fits_name(c = next(r)) || c == '.')
		buf_putc(section, lower(c));
	if (c != ']' && !(is_blank(c) && read_subsection(r, section)))
		return false;
	buf_putc(section, '.');
	return section->len > 1 && section->len <= SECTION_MAX;
}

static bool read_escape(struct reader *r, struct buf *value, bool *continued)
{
	static const char written[] = "ntb\"\\", meant[] = "\n\t\b\"\\";
	char c = next(r);
	const char *found = c ? strchr(written, c) : NULL;

	if (found)
		buf_putc(value, meant[found - written]);
	*continued |= c == '\n';
	return found || c == '\n';
}

static bool read_value(struct reader *r, struct buf *value, bool *continued)
{
	bool quoted = false;
	size_t solid = 0; /* The length without trailing blanks. */

	for (char c; (c = next(r)) != '\n';) {
		if (!quoted && (c == '#' || c == ';')) {
			skip_line(r);
			break;
		}
		if (!quoted && is_blank(c)) {
			if (value->len)
				buf_putc(value, c);
			continue;
		}
		if (c == '"')
			quoted = !quoted;
		else if (c != '\\')
			buf_putc(value, c);
		else if (!read_escape(r, value, continued))
			return false;
		solid = value->len;
	}
	if (value->len)
		buf_resize(value, solid);
	return !quoted;
}

static bool read_entry(struct reader *r, const struct buf *section, char c, hold_entry_fn *each,
		       void *arg)
{
	AUTO_BUF struct buf key = { 0 }, value = { 0 };
	bool continued = false;

	buf_add(&key, buf_text(section), section->len);
	for (; fits_name(c); c = next(r))
		buf_putc(&key, lower(c));
	while (c == ' ' || c == '\t')
		c = next(r);
	if (c != '\n' && (c != '=' || !read_value(r, &value, &continued)))
		return false;
	each(arg, &(struct hold_entry){ key.data, c == '=' ? buf_text(&value) : NULL, continued });
	return true;
}

bool hold_syntax_parse(const char *bytes, size_t size, hold_entry_fn *each, void *arg)
{
	struct reader r = { .at = (const uint8_t *)bytes, .left = size };
	AUTO_BUF struct buf section = { 0 };
	bool good = true;

	if (size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0)
		reader_take(&r, 3);
	while (good && !r.bad) {
		char c = next(&r);

		if (c == '#' || c == ';')
			skip_line(&r);
		else if (c == '[')
			good = read_section(&r, &section);
		else if (c != '\n' && !is_blank(c))
			good = is_letter(c) && read_entry(&r, &section, c, each, arg);
	}
	return good && !memchr(bytes, 0, size);
}
