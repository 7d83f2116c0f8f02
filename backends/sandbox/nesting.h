/* A task's calls for namespaces of its own, which the strict filter leaves to the supervisor. */
#pragma once

#include <linux/seccomp.h>

#include "backends/sandbox/backend.h"

/* Whether a system call makes, enters or mounts in a namespace. */
bool nesting_call(int number);

/* Notes a task's connection. One to Docker's socket needs nesting, if the socket is not there. */
void nesting_note_address(struct sandbox *box, pid_t pid, const struct sockaddr_storage *to);

/* True if the call is held for sandbox_answer_nesting. Otherwise the caller must refuse it. */
bool nesting_attend(struct sandbox *box, int listener, const struct seccomp_notif *call);
