/* The transport that mounts a jailed file server in the directory's place. */
#pragma once

#include "session/supervisor/modules/guard/guarded.h"

/* As guarded_waiting and guarded_refuse_waiting, for a tree of any transport. */
bool served_waiting(const struct guarded_tree *t);
void served_refuse_waiting(struct guarded_tree *t);
