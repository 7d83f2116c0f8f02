/* The sessions of the other machines that this one knows, for the roster. */
#pragma once

#include "tui/board/roster.h"

struct roster_remote *roster_remote_open(struct app *app, struct roster *into);
void roster_remote_close(struct roster_remote *all); /* Accepts NULL. */

/* Which machines are not live, and why; or NULL. Good until the next call. */
const char *roster_remote_fault(struct roster_remote *all);
