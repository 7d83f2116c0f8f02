/* JSON as editors write their settings: with comments, and commas after last members. */
#pragma once

#include "base/js.h"

/* Errors name the file and the line. */
json_t *jsonc_parse(const char *name, const struct buf *bytes, struct err *e);
