/* The paths that checkpoints leave out. */
#pragma once

#include "base/js.h"
#include "session/worker/index/tree_view.h"
#include "session/worker/past/changelog.h"

/* An array of the first few {path, why}. */
json_t *uncovered_list(const struct file_index *m);

/*
 * The same for those that came, went or were written to since a checkpoint. Their contents are not
 * watched, so they are searched for a newer file, nearest first, for a bounded time.
 */
json_t *uncovered_changed(const struct tree_view *v, const json_t *checkpoint, struct err *e);

/* The same without a search, for what the session did to them since, by its loaded log. */
json_t *uncovered_logged(const struct tree_view *v, const json_t *checkpoint,
			 const struct changelog *log, struct err *e);
