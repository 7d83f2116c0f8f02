/* What the supervisor tells the holds of the host: see session/guard/holds/hold_host.h. */
#pragma once

#include "session/supervisor/modules/guard/guarded.h"

/* Sends a setup, to which it adds what the host is like. */
void holds_host_set_up(struct guarded_tree *t, struct holds_setup setup);

/* The text for a hold_host_file of any path, to be freed. It is empty if that cannot be read. */
char *holds_host_read(const char *path);
