/* What git would commit and run on the host. It goes ahead once the part that matters is read. */
#pragma once

#include "tui/core/rpc.h"

void commit_dialog_show(struct app *app, const char *message); /* NULL for the editor. */

/* For a call that was answered with a need for a preview: on yes, it is made again with that. */
void commit_dialog_look(struct app *app, const struct rpc *call, json_t *reply);
