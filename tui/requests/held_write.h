/* The change that a held write would make, as text to show. Nothing in it is cut or hidden. */
#pragma once

#include "tui/widgets/page.h"

bool held_write_is(const json_t *request);

/*
 * Appends the change without its context, as one line of at most `width`. Returns whether that is
 * all of it.
 */
bool held_write_brief(const json_t *request, int width, struct line *out);

/* Adds every line of the change, wrapped. */
void held_write_page(const json_t *request, struct page *page);
