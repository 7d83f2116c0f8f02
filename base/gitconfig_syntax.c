/* The parser. It follows git's config.c rather than libgit2, which splits some lines differently.
 */
#include <string.h>

#include "base/gitconfig.h"
#include "base/reader.h"

enum { SECTION_MAX = 4096 }; /* Each key repeats its section, so a long one multiplies the work. */

struct parser {
	struct reader text;
	bool forgiving;
	unsigned line; /* Of the last character read. */
	bool mid_line;
	bool no_break; /* The last character, which read as a space, was a no-break space. */
	struct err *fault;
};

/* Takes the next byte if it is that one. */
static bool takes(struct parser *p, char wanted)
{
	struct reader ahead = p->text;

	if ((char)reader_u8(&ahead) != wanted)
		return false;
	p->text = ahead;
	return true;
}

/* The end of the text reads as the end of a line, and sets text.bad. */
static char next(struct parser *p)
{
	char c = (char)reader_u8(&p->text);

	/* Text that is copied from a web page has these. */
	p->no_break = c == '\xc2' && p->forgiving && takes(p, '\xa0');
	if (p->no_break)
		c = ' ';
	else if (c == '\r' && takes(p, '\n'))
		c = '\n';
	p->line += !p->mid_line;
	p->mid_line = c != '\n';
	return (char)(p->text.bad ? '\n' : c);
}

/* Appends the last character as it was written, since a name may really have a no-break space. */
static void keep(const struct parser *p, struct buf *to, char c)
{
	if (p->no_break)
		buf_puts(to, "\xc2\xa0");
	else
		buf_putc(to, c);
}

static bool fail(struct parser *p, const char *why)
{
	err_set(p->fault, 0, "%s", why);
	return false;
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

static void skip_line(struct parser *p)
{
	while (next(p) != '\n')
		continue;
}

/* c, or what follows the blanks that start with it, where git would allow none. */
static char forgive_blanks(struct parser *p, char c)
{
	while (p->forgiving && is_blank(c))
		c = next(p);
	return c;
}

static bool read_subsection(struct parser *p, struct buf *section)
{
	char c;

	while (is_blank(c = next(p)))
		continue;
	if (c != '"')
		return p->forgiving && c == ']';
	buf_putc(section, '.');
	while ((c = next(p)) != '"') {
		if (c == '\\')
			c = next(p);
		if (c == '\n')
			return false;
		keep(p, section, c);
	}
	return forgive_blanks(p, next(p)) == ']';
}

static bool read_section(struct parser *p, struct buf *section)
{
	char c = forgive_blanks(p, next(p));

	buf_free(section);
	for (; fits_name(c) || c == '.'; c = next(p))
		buf_putc(section, lower(c));
	if (c != ']' && !(is_blank(c) && read_subsection(p, section)))
		return fail(p, "missing ']'; write [section] or [section \"name\"]");
	buf_putc(section, '.');
	return (section->len > 1 && section->len <= SECTION_MAX) ||
	       fail(p, "the section's name is empty or too long");
}

static bool read_escape(struct parser *p, struct buf *value, bool *continued)
{
	static const char written[] = "ntb\"\\", meant[] = "\n\t\b\"\\";
	char c = next(p);
	const char *found = c ? strchr(written, c) : NULL;

	if (found)
		buf_putc(value, meant[found - written]);
	else if (forgive_blanks(p, c) == '\n')
		*continued = true;
	else
		return !err_set(p->fault, 0, "unknown escape \\%c; write a backslash as \\\\", c);
	return true;
}

static bool read_value(struct parser *p, struct buf *value, bool *continued)
{
	bool quoted = false;
	size_t solid = 0; /* The length without trailing blanks. */

	for (char c; (c = next(p)) != '\n';) {
		if (!quoted && (c == '#' || c == ';')) {
			skip_line(p);
			break;
		}
		if (!quoted && is_blank(c)) {
			if (value->len)
				keep(p, value, c);
			continue;
		}
		if (c == '"')
			quoted = !quoted;
		else if (c != '\\')
			keep(p, value, c);
		else if (!read_escape(p, value, continued))
			return false;
		solid = value->len;
	}
	if (value->len)
		buf_resize(value, solid);
	return !quoted || fail(p, "a quote is not closed; write a plain one as \\\"");
}

static bool read_entry(struct parser *p, const struct buf *section, char c, gitconfig_visit *each,
		       void *arg)
{
	AUTO_BUF struct buf key = { 0 }, value = { 0 };
	struct gitconfig_entry entry = { .line = p->line };

	if (!is_letter(c))
		return fail(p, "expected [section] or name = value");
	buf_add(&key, buf_text(section), section->len);
	for (; fits_name(c); c = next(p))
		buf_putc(&key, lower(c));
	while (c == ' ' || c == '\t')
		c = next(p);
	if (p->forgiving && (c == '#' || c == ';'))
		skip_line(p);
	else if (c != '\n' && c != '=')
		return fail(p, "invalid configuration key; expected name = value");
	else if (c == '=' && !read_value(p, &value, &entry.continued))
		return false;
	entry.key = key.data;
	entry.value = c == '=' ? buf_text(&value) : NULL;
	each(arg, &entry);
	return true;
}

static bool parse(struct parser *p, const char *bytes, size_t size, gitconfig_visit *each,
		  void *arg)
{
	AUTO_BUF struct buf section = { 0 };
	bool good = true;

	p->text = (struct reader){ .at = (const uint8_t *)bytes, .left = size };
	if (size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0)
		reader_take(&p->text, 3);
	while (good && !p->text.bad) {
		char c = next(p);

		if (c == '#' || c == ';')
			skip_line(p);
		else if (c == '[')
			good = read_section(p, &section);
		else if (c != '\n' && !is_blank(c) && !(p->forgiving && c == '\f'))
			good = read_entry(p, &section, c, each, arg);
	}
	return good;
}

bool gitconfig_parse_exact(const char *bytes, size_t size, gitconfig_visit *each, void *arg)
{
	struct parser p = { .fault = &(struct err){ 0 } };

	return parse(&p, bytes, size, each, arg) && !memchr(bytes, 0, size);
}

unsigned gitconfig_parse_typed(const char *bytes, size_t size, gitconfig_visit *each, void *arg,
			       struct err *fault)
{
	struct parser p = { .forgiving = true, .fault = fault };

	return parse(&p, bytes, size, each, arg) ? 0 : p.line;
}
