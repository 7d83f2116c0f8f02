/*
 * The matrix: each row measured by a real session in a throw-away home that holds canaries. A row
 * is {row, summary, available, reason} and the session's `isolation` topic; with weakenings, also
 * `before`, the same without them.
 */
#pragma once

#include "backends/sandbox/sandbox.h"

enum { MATRIX_VERSION = 1 };

struct matrix;

/* `transport` is a value of sandbox.transport, for every session. */
struct matrix *matrix_new(const char *transport, struct err *e);
void matrix_free(struct matrix *m); /* Removes the home. Accepts NULL. */

/* Those of `weaken` that do not apply to the row are left out. */
json_t *matrix_measure(struct matrix *m, const struct backend_ops *row, unsigned weaken);

/* An array of rows that was saved from `matrix --json`. Each gains "recorded": true. */
json_t *matrix_load(const char *path, struct err *e);
