/* The matrix as text. The rows may come from a file, so nothing in them is trusted. */
#pragma once

#include "base/js.h"

/* If `weakening`, a row to which no weakening applied is said to be so. */
void matrix_table_print(const json_t *rows, bool markdown, bool evidence, bool weakening);
