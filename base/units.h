/* Numbers, sizes and times as people write and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"

int units_number(const char *text, int64_t least, int64_t most, int64_t *out, struct err *e);
int units_size(const char *text, int64_t *bytes, struct err *e); /* 512, 64k, 1.5G, 2 MiB */
int units_time(const char *text, int64_t *ms, struct err *e);    /* 250ms, 30, 30s, 1h30m, 7d */
int units_bool(const char *text, bool *out, struct err *e);      /* true, yes, on, 1 */

struct units_text {
	char text[32];
};
struct units_text units_show_size(int64_t bytes); /* 1.5 MB */
struct units_text units_show_time(int64_t ms);    /* 12s, 5m, 3h, 2d */

/* "" for one, else "s". */
const char *units_plural(int64_t count);
