/* A session's story, from its journal. `dir` is the session's directory. */
#pragma once

#include "base/js.h"

/* The entries of the timeline operation. */
json_t *timeline_list(int dir, struct err *e);

/* Says what has left the sandbox since a checkpoint, to be freed; NULL if nothing has. */
char *timeline_beyond_undo(int dir, const json_t *checkpoint);
