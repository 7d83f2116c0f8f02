/* Lines that were written out in full, for a dialog. Each may stand for an item. Zero is empty. */
#pragma once

#include "tui/widgets/list.h"

struct page_row {
	struct line line;
	json_t *item;
};

struct page {
	struct page_row *rows;
	size_t count, room;
	int width; /* What it is being written for. */
	struct list list;
};

/* These empty l. item is kept, and may be NULL. */
void page_add(struct page *p, struct line *l, json_t *item);
void page_wrap(struct page *p, struct line *l, int indent); /* Indents all but the first line. */

PRINTF(3, 4) void page_say(struct page *p, enum tone tone, const char *fmt, ...);
void page_gap(struct page *p);

/* A label, and beside it a value, which is emptied. Adds nothing for an empty value. */
void page_field(struct page *p, const char *label, struct line *value);
void page_member(struct page *p, const char *label, enum tone tone, const json_t *object,
		 const char *key);

/* The item under the cursor, or NULL. */
json_t *page_item(const struct page *p);

/* Drops the lines and keeps the position. */
void page_clear(struct page *p);

void page_render(const void *page, int index, int width, struct line *out); /* A list_row_fn. */
