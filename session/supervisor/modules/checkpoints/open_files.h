/* Finds which programs have the workspace's files open, for a rollback's report. */
#pragma once

#include "session/supervisor/modules/checkpoints/operation.h"

/* A step that fills in op->job.open. It reads /proc in slices, so that the loop keeps turning. */
void open_files_find(struct operation *op, operation_step *next);

/* For when the sandbox is gone and the loop has stopped: ends the search, if there is one. */
void open_files_finish(struct session *s);
