/* Reads the HTML that highlight.js makes of ASCII text. */
#pragma once

#include "base/buf.h"

/* Appends an ink for each character of the text. */
void spans_to_inks(const char *html, struct buf *inks);
