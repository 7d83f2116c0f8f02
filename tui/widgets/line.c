#include "tui/widgets/line.h"

#include <string.h>
#include <time.h>
#include <wchar.h>
#include <wctype.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"

enum { ELLIPSIS = 0x2026, GLYPHS_MAX = 1 << 16 };

static void push(struct line *l, struct glyph g)
{
	if (l->count == GLYPHS_MAX)
		return;
	l->glyphs = xgrow(l->glyphs, &l->room, l->count, sizeof g);
	l->glyphs[l->count++] = g;
	l->width += g.width;
}

static void push_character(struct line *l, enum tone tone, uint32_t c)
{
	int width = wcwidth((wchar_t)c);

	/* What the locale does not know is drawn as a stand-in of one column. */
	push(l, (struct glyph){ c, (uint8_t)tone, (uint8_t)(width < 0 ? 1 : width), 0 });
}

void line_addn(struct line *l, enum tone tone, const char *bytes, size_t size)
{
	AUTO_BUF struct buf safe = { 0 };
	uint32_t c;

	text_escape(&safe, bytes, size < GLYPHS_MAX ? size : GLYPHS_MAX);
	for (size_t at = 0, n;
	     at < safe.len && (n = text_decode(safe.data + at, safe.len - at, &c)); at += n)
		push_character(l, tone, c);
}

void line_add(struct line *l, enum tone tone, const char *text)
{
	line_addn(l, tone, text, strlen(text));
}

void line_addf(struct line *l, enum tone tone, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);
	line_add(l, tone, text);
}

void line_add_json(struct line *l, enum tone tone, const json_t *string)
{
	AUTO_FREE char *text = js_bytes(string);

	if (text)
		line_add(l, tone, text);
}

void line_add_member(struct line *l, enum tone tone, const json_t *object, const char *key)
{
	line_add_json(l, tone, json_object_get(object, key));
}

void line_add_time(struct line *l, enum tone tone, const char *stamp)
{
	int64_t ms = clock_parse(stamp);
	time_t when = (time_t)(ms / 1000), now = time(NULL);
	struct tm then, today;
	char text[64];

	if (ms < 0 || !localtime_r(&when, &then) || !localtime_r(&now, &today))
		return;
	if (then.tm_yday == today.tm_yday && then.tm_year == today.tm_year)
		line_addn(l, tone, text, strftime(text, sizeof text, "%H:%M:%S", &then));
	else
		line_addn(l, tone, text, strftime(text, sizeof text, "%b %d %H:%M", &then));
}

void line_add_counts(struct line *l, int64_t added, int64_t removed)
{
	if (added)
		line_addf(l, TONE_GOOD, "+%lld", (long long)added);
	if (removed)
		line_addf(l, TONE_BAD, "%s-%lld", added ? " " : "", (long long)removed);
}

void line_append(struct line *l, const struct line *tail)
{
	for (size_t i = 0; i < tail->count; i++)
		push(l, tail->glyphs[i]);
}

void line_join(struct line *l, struct line *tail)
{
	line_append(l, tail);
	line_free(tail);
}

void line_fill(struct line *l, enum tone tone, uint32_t c, int width)
{
	for (int missing = width - l->width; missing > 0; missing--)
		push(l, (struct glyph){ c, (uint8_t)tone, 1, 0 });
}

static void drop_first(struct line *l, size_t count)
{
	if (!count)
		return;
	for (size_t i = 0; i < count; i++)
		l->width -= l->glyphs[i].width;
	l->count -= count;
	memmove(l->glyphs, l->glyphs + count, l->count * sizeof *l->glyphs);
}

void line_clip(struct line *l, int width)
{
	enum tone tone = TONE_PLAIN;

	if (l->width <= width)
		return;
	while (l->count && l->width >= width) {
		tone = l->glyphs[--l->count].tone;
		l->width -= l->glyphs[l->count].width;
	}
	if (width > 0)
		push_character(l, tone, ELLIPSIS);
}

void line_skip(struct line *l, int width)
{
	size_t n = 0;

	for (; n < l->count && (width > 0 || !l->glyphs[n].width); n++)
		width -= l->glyphs[n].width;
	drop_first(l, n);
}

void line_clip_start(struct line *l, int width)
{
	AUTO_LINE struct line rest = *l;

	*l = (struct line){ 0 };
	if (rest.width > width && rest.count) {
		if (width > 0)
			push_character(l, rest.glyphs[0].tone, ELLIPSIS);
		line_skip(&rest, rest.width - width + 1);
	}
	line_join(l, &rest);
}

void line_fit(struct line *l, int width)
{
	line_clip(l, width);
	line_fill(l, TONE_PLAIN, ' ', width);
}

void line_spread(struct line *l, struct line *right, int width)
{
	line_clip(right, width);
	line_clip(l, width - right->width - (right->width > 0));
	line_fill(l, TONE_PLAIN, ' ', width - right->width);
	line_join(l, right);
}

void line_break(struct line *l, struct line *head, int width)
{
	size_t n = 0, space = 0;

	for (int used = 0; n < l->count; n++) {
		if (l->glyphs[n].c == ' ')
			space = n;
		used += l->glyphs[n].width;
		if (used > width && n > 0)
			break;
	}

	bool at_space = n < l->count && space > 0;

	if (at_space)
		n = space;
	for (size_t i = 0; i < n; i++)
		push(head, l->glyphs[i]);
	drop_first(l, n + at_space);
}

static bool matches_at(const struct line *l, size_t at, const struct line *text, bool exact)
{
	for (size_t i = 0; i < text->count; i++) {
		uint32_t c = l->glyphs[at + i].c;

		if ((exact ? c : towlower(c)) != text->glyphs[i].c)
			return false;
	}
	return true;
}

bool line_mark(struct line *l, const char *text)
{
	AUTO_LINE struct line wanted = { 0 };
	bool exact = false, found = false;

	line_add(&wanted, TONE_PLAIN, text ? text : "");
	for (size_t i = 0; i < wanted.count; i++)
		exact |= iswupper(wanted.glyphs[i].c) != 0;
	for (size_t at = 0; wanted.count && at + wanted.count <= l->count; at++) {
		if (!matches_at(l, at, &wanted, exact))
			continue;
		for (size_t i = 0; i < wanted.count; i++)
			l->glyphs[at + i].tone = TONE_MATCH;
		found = true;
	}
	return found;
}

void line_free(struct line *l)
{
	free(l->glyphs);
	*l = (struct line){ 0 };
}
