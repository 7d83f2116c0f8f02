/*
 * Settings in shell, INI, JSON, TOML, HCL and git's syntax. They are not parsed: a file that is
 * half written or has an error must be masked as well. Each "name = value" is judged where it
 * stands, even within a string or a comment, and the text between is searched for tokens.
 */
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "secrets/dotenv.h"
#include "session/policy/mask_scan.h"

enum { NEARBY = 2048, VALUE_MAX = 16 << 10 };

#define BLANKS " \t"

struct cursor {
	struct mask_scan *scan;
	const char *text;
	size_t at, end;
	size_t searched; /* Tokens have been sought before this. */
	size_t judged;   /* The end of the last value that was too harmless to skip. */
	size_t referred; /* The same, if that only says where a secret is. */
	unsigned flags;
	bool git;
	size_t line;    /* Where this one starts. */
	size_t section; /* Where the last line that starts with "[" does. */
	char quote;     /* Of the string that `at` is in. */
	unsigned depth,
		secret_depth; /* In brackets; and that of a list or map with a secret name. */
};

static bool is_name_byte(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '.' || c == '-';
}

static bool is_quote(char c)
{
	return c == '"' || c == '\'';
}

static size_t limit(const struct cursor *c, size_t at, size_t reach)
{
	return c->end - at > reach ? at + reach : c->end;
}

static size_t find(const struct cursor *c, size_t from, size_t to, const char *part)
{
	const char *at = memmem(c->text + from, to - from, part, strlen(part));

	return at ? (size_t)(at - c->text) : to;
}

/* The "url" of the server whose headers these are. */
static void bind_to_server(const struct cursor *c)
{
	size_t from = c->at, to = c->at;

	for (int open = 2; open && from && c->at - from < NEARBY; from--)
		open += (c->text[from - 1] == '}') - (c->text[from - 1] == '{');
	for (int open = 2; open && to < limit(c, c->at, NEARBY); to++)
		open += (c->text[to] == '{') - (c->text[to] == '}');

	size_t url = find(c, from, to, "rl\"");

	if (url < to && find(c, from, c->at, "eaders\"") < c->at)
		scan_set_host(c->scan, url + strlen("rl\""), to);
}

/* git has the URL in the section's header, and .pypirc in a setting of the section. */
static void bind_to_section(const struct cursor *c)
{
	size_t end = find(c, c->section, limit(c, c->section, NEARBY), c->git ? "\n" : "\n[");
	size_t url =
		find(c, c->git ? c->section : find(c, c->section, end, "repository"), end, "//");

	if (url < end)
		scan_set_host(c->scan, url, end);
	else if (text_starts(c->text + c->section, "[pypi]"))
		c->scan->bound = true; /* To the host that the tool knows by heart. */
}

static void find_host(const struct cursor *c)
{
	if (!(c->flags & SCAN_BIND))
		return;
	if (text_starts(c->text + c->line, "//"))
		scan_set_host(c->scan, c->line, c->at);
	else if (c->depth >= 2)
		bind_to_server(c);
	else if (c->text[c->section] == '[')
		bind_to_section(c);
}

/* Searches what was passed over since the last value. */
static void catch_up(struct cursor *c, size_t to)
{
	if (c->searched >= to)
		return;
	c->scan->host[0] = 0;
	c->scan->bound = c->git;
	scan_tokens(c->scan, c->searched, to, c->flags);
	c->searched = to;
}

static size_t quoted_end(const struct cursor *c, size_t from, char quote, size_t end)
{
	size_t at = from;

	while (at < end && c->text[at] != quote)
		at += quote == '"' && c->text[at] == '\\' && at + 1 < end ? 2 : 1;
	return at;
}

static size_t bare_end(const struct cursor *c, size_t from, size_t end)
{
	const char *stops = c->flags & SCAN_ONE_VALUE ? "\r\n&;" : "\r\n";
	size_t at = from;

	while (at < end && !strchr(stops, c->text[at]) && c->text[at] != c->quote &&
	       !(c->text[at] == '#' && strchr(BLANKS, c->text[at - 1])) &&
	       !(c->depth && !c->quote && c->text[at] == ','))
		at += c->quote == '"' && c->text[at] == '\\' && at + 1 < end ? 2 : 1;
	while (at > from && strchr(BLANKS, c->text[at - 1]))
		at--;
	return at;
}

/* <<EOT, and the lines up to EOT. */
static size_t heredoc(const struct cursor *c, size_t *from, size_t end)
{
	char word[32];
	size_t at = *from + strspn(c->text + *from, "<-~'\""), size = 0;

	while (size + 1 < sizeof word && is_name_byte(c->text[at + size]))
		size++;
	memcpy(word, c->text + at, size);
	word[size] = 0;
	*from = find(c, at < end ? at : end, end, "\n");
	for (at = *from; at < end; at = find(c, at + 1, end, "\n")) {
		const char *line = c->text + at + 1 + strspn(c->text + at + 1, BLANKS);

		if (text_starts(line, word) && strchr("\r\n", line[size]))
			break;
	}
	return at;
}

/* Whether a shell would join what is at `at` to the quoted text before it. */
static bool is_joined(const struct cursor *c, size_t at)
{
	char next = c->text[at];

	return isalnum((unsigned char)next) || (!c->quote && next && strchr("\"'\\_-+/@!%", next));
}

/* Finds the value that starts at *from. Returns where to go on after it. */
static size_t read_value(const struct cursor *c, size_t end, size_t *from, size_t *to)
{
	const char *start = c->text + *from;

	if (text_starts(start, "<<"))
		return *to = heredoc(c, from, end);
	if (end - *from > 3 && (text_starts(start, "\"\"\"") || text_starts(start, "'''"))) {
		*to = find(c, *from += 3, end, *start == '"' ? "\"\"\"" : "'''");
		return *to < end ? *to + 3 : end;
	}
	if (is_quote(*start) && *start != c->quote) {
		*to = quoted_end(c, ++*from, *start, end);
		if (*to + 1 >= end || !is_joined(c, *to + 1))
			return *to + (*to < end);
		--*from;
	}
	return *to = bare_end(c, *from, end);
}

static bool has_secret_name(const struct cursor *c)
{
	char whole[MASK_NAME_MAX + sizeof "SECRET_"];

	snprintf(whole, sizeof whole, "%s%s", c->secret_depth ? "SECRET_" : "", c->scan->name);
	return dotenv_name_is_secret(whole);
}

/* Returns whether it has moved on past the value. */
static bool take_value(struct cursor *c, size_t from, bool secret)
{
	size_t to;

	if (from >= c->end || from < (secret ? c->referred : c->judged))
		return false;
	if (c->text[from] == '[' ||
	    (c->text[from] == '{' && !isalpha((unsigned char)c->text[from + 1]))) {
		if (secret && !c->secret_depth && strchr(" \r\n\"'", c->text[from + 1]))
			c->secret_depth = c->depth + 1;
		if (!secret || c->secret_depth)
			return false;
	}
	size_t next = read_value(c, secret ? c->end : limit(c, from, VALUE_MAX), &from, &to);

	c->scan->host[0] = 0;
	c->scan->bound = c->git;
	if (secret)
		find_host(c);
	c->judged = to;
	c->referred = secret ? to : c->referred;
	if (!scan_value(c->scan, from, to, secret))
		return false;
	catch_up(c, c->at);
	c->at = next;
	c->searched = next > c->searched ? next : c->searched;
	return true;
}

/* The name that ends before `sign`, which may be quoted. False if there is none. */
static bool take_name(struct cursor *c, size_t sign)
{
	size_t to = sign, from;

	while (to > c->line && strchr(BLANKS, c->text[to - 1]))
		to--;
	to -= to > c->line && is_quote(c->text[to - 1]);
	for (from = to; from > c->line && is_name_byte(c->text[from - 1]);)
		from--;
	if (from == to || to - from > MASK_NAME_MAX || scan_is_token(c->text + from, to - from))
		return false;

	/* Within a URL, the search for tokens needs all of it at once. */
	if (from == c->line || strchr(BLANKS "\"'", c->text[from - 1]))
		catch_up(c, from);
	scan_set_name(c->scan, from, to);
	return true;
}

/* Any other colon is that of a URL, a port or a path. */
static bool colon_assigns(const struct cursor *c)
{
	const char *sign = c->text + c->at;
	size_t from = c->at;

	if (strchr(BLANKS "\"'", sign[1]) || (c->at && is_quote(sign[-1])))
		return true;
	if (!(c->flags & SCAN_RANDOM) || text_starts(sign, "://"))
		return false;

	/* An INI file needs no space after the name that starts a line. */
	while (from > c->line &&
	       (is_name_byte(c->text[from - 1]) || isblank(c->text[from - 1] & 0xff)))
		from--;
	return from == c->line;
}

static bool take_assignment(struct cursor *c)
{
	const char *sign = c->text + c->at;
	size_t from = c->at + 1 + text_starts(sign, "=>");

	if (*sign == ':' && !colon_assigns(c))
		return false;
	bool header = c->git && *sign == ':' && strcasecmp(c->scan->name, "extraheader") == 0;

	if (!take_name(c, c->at))
		return false;
	from += strspn(c->text + from, *sign == ':' && is_quote(sign[-1]) ? BLANKS "\r\n" : BLANKS);
	return take_value(c, from, header || has_secret_name(c));
}

/* --token VALUE, or the same as two strings of a list. */
static bool take_option(struct cursor *c)
{
	size_t from = c->at + 2, to = from;

	while (to < c->end && is_name_byte(c->text[to]))
		to++;
	size_t value = to + (c->quote && c->text[to] == c->quote);
	bool listed = value > to;

	value += strspn(c->text + value, listed ? BLANKS ",\r\n" : BLANKS);
	if (value == to || value >= c->end || to == from || (listed && !is_quote(c->text[value])) ||
	    c->text[value + listed] == '-')
		return false;
	catch_up(c, c->at);
	scan_set_name(c->scan, from, to);
	if (!dotenv_name_is_secret(c->scan->name))
		return false;
	if (listed)
		c->quote = 0;
	if (!take_value(c, value, true))
		c->at = to + listed;
	return true;
}

static void step(struct cursor *c)
{
	char here = c->text[c->at++];

	if (here == '\n' || here == '\r') {
		catch_up(c, c->at);
		c->line = c->at;
		c->quote = c->scan->name[0] = 0;
		if (c->text[c->at] == '[')
			c->section = c->at;
	} else if (c->quote) {
		c->at += here == '\\' && c->at < c->end && c->text[c->at] == c->quote;
		c->quote = here == c->quote ? '\0' : c->quote;
	} else if (is_quote(here)) {
		c->quote = here;
	} else if (here == '{' || here == '[') {
		c->depth++;
	} else if ((here == '}' || here == ']') && c->depth && c->depth-- == c->secret_depth) {
		c->secret_depth = 0;
	}
}

/* A string in a secret list, and not the name of a member. */
static bool take_item(struct cursor *c)
{
	size_t end = quoted_end(c, c->at + 1, c->text[c->at], c->end);

	if (end < c->end && strchr(":=", c->text[end + 1 + strspn(c->text + end + 1, BLANKS)]))
		return false;
	catch_up(c, c->at);
	return c->at >= c->judged && take_value(c, c->at, true);
}

static void run(struct cursor *c)
{
	while (c->at < c->end && !c->scan->overflowed) {
		const char *here = c->text + c->at;
		bool moved = false;

		if (*here == '=' || *here == ':')
			moved = take_assignment(c);
		else if (text_starts(here, "--") && c->at && strchr(BLANKS "\"'", here[-1]))
			moved = take_option(c);
		else if (c->secret_depth && !c->quote && is_quote(*here))
			moved = take_item(c);
		if (!moved)
			step(c);
	}
	catch_up(c, c->end);
}

void scan_settings(struct mask_scan *s, bool git)
{
	s->name[0] = 0;
	run(&(struct cursor){ .scan = s,
			      .text = s->text,
			      .end = s->size,
			      .flags = git ? SCAN_BIND : SCAN_BIND | SCAN_RANDOM,
			      .git = git });
}

void scan_assignments(struct mask_scan *s, size_t from, size_t to)
{
	run(&(struct cursor){ .scan = s,
			      .text = s->text,
			      .at = from,
			      .end = to,
			      .searched = to,
			      .line = from,
			      .flags = SCAN_ONE_VALUE });
}
