/* The child of the supervisor that runs one host program, and relays it over a channel. */
#pragma once

#include <stdbool.h>

#include "base/child.h"

/*
 * The child exits with the program's status. If the socket closes or the child gets SIGTERM, the
 * program's process group is killed. Without `input`, the program's stdin is empty.
 */
pid_t runner_start(const struct child_job *job, bool input, int sock, struct err *e);
