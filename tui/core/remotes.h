/* The window's connections to other machines. They last until it closes. */
#pragma once

#include "tui/core/state.h"
#include "tui/remote/remote_client.h"

/* Connects if need be, and never lets ssh ask anything. The result is lent. */
struct remote *remotes_get(struct app *app, const char *host, struct err *e);

void remotes_add(struct app *app, struct remote *r); /* Holds it. Accepts NULL. */
void remotes_close(struct app *app);
