/* What a rollback does or would do, for the user. */
#pragma once

#include "session/workspace/restore/plan.h"

/*
 * {files, file_count, notes}. `outside` is an object whose keys are the paths to mark, and
 * `uncovered` is what uncovered_changed gave.
 */
json_t *report_plan(const struct plan *p, const json_t *outside, const json_t *uncovered);
