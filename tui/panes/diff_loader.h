/* Turns a reply of `hunks` into a diff in short steps, so that keys are read between them. */
#pragma once

#include "tui/core/rpc.h"
#include "tui/panes/diff.h"

/* `loaded` is lent, for diff_adopt. */
typedef void diff_loader_fn(struct app *app, const struct rpc *call, struct diff *loaded);

struct diff_loader *diff_loader_open(struct app *app, diff_loader_fn *done);
void diff_loader_close(struct diff_loader *l);

/* One at a time. It is laid out as `like` is. A short one is done before this returns. */
void diff_loader_start(struct diff_loader *l, const struct rpc *call, json_t *reply,
		       const struct diff *like);
