/* JSON as editors write their settings: with comments, and commas after last members. */
#pragma once

#include "base/js.h"

/* Blanks a BOM, the comments and those commas in place, for text that must not be copied. */
void jsonc_make_plain(char *at);

/* Errors name the file and the line. */
json_t *jsonc_parse(const char *name, const struct buf *bytes, struct err *e);
