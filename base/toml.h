/* TOML, as jansson values, for other programs' config files. Dates become strings. */
#pragma once

#include "base/js.h"

json_t *toml_parse(const char *text, struct err *e);

/* Appends a value on one line. Tables are inline, and leave out their nulls. */
void toml_put(struct buf *out, json_t *value);
