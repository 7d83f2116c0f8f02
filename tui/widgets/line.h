/*
 * A row of toned text. Whatever is added is escaped, and the TUI draws nothing but lines, so no
 * caller can forget to. Zero is empty. Widths are in columns.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/js.h"

/* What text means. paint.c decides how that looks. */
enum tone {
	TONE_PLAIN,
	TONE_DIM,
	TONE_BOLD,
	TONE_KEY,
	TONE_ACCENT,
	TONE_GOOD,
	TONE_BAD,
	TONE_WARN,
	TONE_ALARM,
	TONE_ASK,
	TONE_BADGE,
	TONE_BORDER,
	TONE_ADDED,
	TONE_REMOVED,
	TONE_ADDED_LINE, /* Of a diff, where code has colours of its own. */
	TONE_REMOVED_LINE,
	TONE_ADDED_WORD,
	TONE_REMOVED_WORD,
	TONE_MATCH,
	TONES,
};

struct glyph {
	uint32_t c;
	uint8_t tone, width;
	uint8_t ink; /* What it is as code: an enum ink. */
};

struct line {
	struct glyph *glyphs;
	size_t count, room;
	int width;
};

void line_add(struct line *l, enum tone tone, const char *text);
void line_addn(struct line *l, enum tone tone, const char *bytes, size_t size);
PRINTF(3, 4) void line_addf(struct line *l, enum tone tone, const char *fmt, ...);

/* Appends a JSON string, or the member of an object that is one. Anything else adds nothing. */
void line_add_json(struct line *l, enum tone tone, const json_t *string);
void line_add_member(struct line *l, enum tone tone, const json_t *object, const char *key);

/* Appends the local time of day of a stamp, after the date unless that is today's. */
void line_add_time(struct line *l, enum tone tone, const char *stamp);

/* Appends "+3 -1", leaving out a zero. */
void line_add_counts(struct line *l, int64_t added, int64_t removed);

/* Copy, or move, tail's text to the end of l. */
void line_append(struct line *l, const struct line *tail);
void line_join(struct line *l, struct line *tail);

/* Repeats the one-column character c until l is `width` wide. */
void line_fill(struct line *l, enum tone tone, uint32_t c, int width);

/* Shorten l to `width`, with an ellipsis where text was lost. */
void line_clip(struct line *l, int width);
void line_clip_start(struct line *l, int width);

/* Clips or pads to exactly `width`. */
void line_fit(struct line *l, int width);

/* Moves `right` to the far end of `width` columns, shortening l if it is in the way. */
void line_spread(struct line *l, struct line *right, int width);

/* Drops the first columns. */
void line_skip(struct line *l, int width);

/*
 * Moves into head as much as fits in `width`, breaking at a space if it can, and at least a glyph.
 */
void line_break(struct line *l, struct line *head, int width);

/* Gives each occurrence of text TONE_MATCH. Case counts only if text has a capital. */
bool line_mark(struct line *l, const char *text);

void line_free(struct line *l);
#define AUTO_LINE __attribute__((cleanup(line_free)))
