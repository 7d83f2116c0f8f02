/*
 * The matrix: each row measured by a real session in a throw-away home that holds canaries. A row
 * is {row, summary, available, reason} and the session's `isolation` topic; with weakenings, also
 * `before`, the same without them.
 */
#pragma once

#include "backends/sandbox/sandbox.h"
#include "session/config/settings.h"

enum { MATRIX_VERSION = 1 };

struct matrix;

/* `transport` is a value of sandbox.transport, for every session. */
struct matrix *matrix_new(const char *transport, struct err *e);
void matrix_free(struct matrix *m); /* Removes the home. Accepts NULL. */

/* Those of `weaken` that do not apply to the row are left out. Only a pod heeds `settings`. */
json_t *matrix_measure(struct matrix *m, const struct backend_ops *row,
		       const struct settings *settings, unsigned weaken);

/*
 * Runs one such session, but with the sandbox that these settings describe. Returns its `isolation`
 * topic, or NULL and the reason that a start would give.
 */
json_t *matrix_try(const struct backend_ops *row, const struct settings *settings, struct err *e);

/* An array of rows that was saved from `matrix --json`. Each gains "recorded": true. */
json_t *matrix_load(const char *path, struct err *e);
