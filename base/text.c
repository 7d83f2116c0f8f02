#include "base/text.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"

enum { GUESS_MAX = 48, REPLACEMENT = 0xfffd };

bool text_starts(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix)
{
	size_t len = strlen(text), tail = strlen(suffix);

	return len >= tail && strcmp(text + len - tail, suffix) == 0;
}

bool text_copy(char *to, size_t room, const char *from)
{
	if (room == 0)
		return false;
	size_t len = strnlen(from, room - 1);
	bool whole = from[len] == '\0';

	memmove(to, from, len);
	to[len] = '\0';
	return whole;
}

char *text_trim(char *text)
{
	size_t len = strlen(text);

	while (len > 0 && isspace((unsigned char)text[len - 1]))
		text[--len] = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static bool is_surrogate(uint32_t c)
{
	return c >= 0xd800 && c <= 0xdfff;
}

size_t text_decode(const char *bytes, size_t size, uint32_t *c)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *in = (const uint8_t *)bytes;

	if (size == 0)
		return 0;
	*c = in[0];
	if (*c < 0x80)
		return 1;
	size_t len = *c >= 0xf0 ? 4 : *c >= 0xe0 ? 3 : 2;
	if (*c < 0xc0 || *c > 0xf4 || len > size)
		return 0;
	*c &= 0x7fU >> len;
	for (size_t i = 1; i < len; i++) {
		if ((in[i] & 0xc0) != 0x80)
			return 0;
		*c = *c << 6 | (in[i] & 0x3fU);
	}
	return *c < least[len] || *c > 0x10ffff || is_surrogate(*c) ? 0 : len;
}

void text_encode(struct buf *out, uint32_t c)
{
	static const uint8_t lead[] = { 0x00, 0xc0, 0xe0, 0xf0 };

	if (c > 0x10ffff || is_surrogate(c))
		c = REPLACEMENT;
	unsigned more = c >= 0x10000 ? 3 : c >= 0x800 ? 2 : c >= 0x80 ? 1 : 0;
	buf_putc(out, (char)(lead[more] | c >> 6 * more));
	while (more-- > 0)
		buf_putc(out, (char)(0x80 | (c >> 6 * more & 0x3f)));
}

bool text_printable(uint32_t c)
{
	static const struct {
		uint32_t first, last;
	} hidden[] = {
		{ 0x00, 0x1f },           { 0x7f, 0x9f },     { 0xad, 0xad },
		{ 0x61c, 0x61c },         { 0x180e, 0x180e }, { 0x200b, 0x200f },
		{ 0x2028, 0x202e },       { 0x2060, 0x206f }, { 0xd800, 0xdfff },
		{ 0xfeff, 0xfeff },       { 0xfff9, 0xfffb }, { 0xe0000, 0xe007f },
		{ 0x10fe00, UINT32_MAX },
	};

	for (size_t i = 0; i < COUNT(hidden) && c >= hidden[i].first; i++)
		if (c <= hidden[i].last)
			return false;
	return true;
}

static void escape_one(struct buf *out, uint32_t c)
{
	if (c == '\n' || c == '\t' || c == '\r')
		buf_printf(out, "\\%c", c == '\n' ? 'n' : c == '\t' ? 't' : 'r');
	else if (c < 0x80 || (c & ~0xffU) == TEXT_RAW_BYTE)
		buf_printf(out, "\\x%02x", c & 0xff);
	else
		buf_printf(out, c > 0xffff ? "\\U%08x" : "\\u%04x", c);
}

void text_escape(struct buf *out, const char *bytes, size_t size)
{
	for (size_t at = 0, len; at < size; at += MAX(len, 1)) {
		uint32_t c;

		len = text_decode(bytes + at, size - at, &c);
		if (len == 0)
			escape_one(out, TEXT_RAW_BYTE | (uint8_t)bytes[at]);
		else if (text_printable(c))
			buf_add(out, bytes + at, len);
		else
			escape_one(out, c);
	}
}

char *text_escaped(const char *text)
{
	struct buf out = { 0 };

	text_escape(&out, text, strlen(text));
	return buf_take(&out);
}

void text_quote(struct buf *out, const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789_-+.,/:@%=";

	if (*word && word[strspn(word, plain)] == '\0') {
		buf_puts(out, word);
		return;
	}
	buf_putc(out, '\'');
	for (; *word; word++) {
		if (*word == '\'')
			buf_puts(out, "'\\'");
		buf_putc(out, *word);
	}
	buf_putc(out, '\'');
}

void text_normalise(struct buf *contents)
{
	size_t kept = 0;

	if (text_starts(buf_text(contents), "\xef\xbb\xbf"))
		buf_consume(contents, 3);
	for (size_t at = 0; at < contents->len; at++) {
		if (contents->data[at] != '\r')
			contents->data[kept++] = contents->data[at];
		else if (contents->data[at + 1] != '\n')
			contents->data[kept++] = '\n';
	}
	buf_resize(contents, kept);
}

int text_check_encoding(const char *name, const void *bytes, size_t size, struct err *e)
{
	if (memchr(bytes, 0, size))
		return err_set(e, 0,
			       "%s is not a text file in UTF-8; if it is UTF-16, convert it with "
			       "`iconv -f UTF-16 -t UTF-8`",
			       name);
	return 0;
}

int text_accept(const char *name, struct buf *contents, struct err *e)
{
	text_normalise(contents);
	return text_check_encoding(name, buf_text(contents), contents->len, e);
}

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Edit distance, in which swapping two neighbours is one edit. */
static size_t distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
	size_t d[GUESS_MAX + 1][GUESS_MAX + 1];

	for (size_t i = 0; i <= a_len; i++) {
		for (size_t j = 0; j <= b_len; j++) {
			if (i == 0 || j == 0) {
				d[i][j] = i + j;
				continue;
			}
			size_t best = MIN(d[i - 1][j], d[i][j - 1]) + 1;
			best = MIN(best, d[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, d[i - 2][j - 2] + 1);
			d[i][j] = best;
		}
	}
	return d[a_len][b_len];
}

void text_guess_offer(struct text_guess *g, const char *choice)
{
	size_t typed = strlen(g->typed), len = strlen(choice);

	if (typed > GUESS_MAX || len > GUESS_MAX)
		return;
	size_t allowed = typed < 5 ? 1 : 2, edits = distance(g->typed, typed, choice, len);
	if (typed >= 3 && text_starts(choice, g->typed))
		edits = MIN(edits, allowed);
	if (edits <= allowed && (!g->best || edits < g->distance)) {
		g->best = choice;
		g->distance = edits;
	}
}
