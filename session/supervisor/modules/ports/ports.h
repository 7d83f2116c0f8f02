/* The ways between the host's loopback and the sandbox's: docs/ports.md. */
#pragma once

#include "session/supervisor/core/session.h"

extern const struct module ports_module;

/* The sandbox's hooks: a program is connecting to a loopback port, or has bound a TCP socket. */
void ports_dialled(void *session, unsigned short port, const struct sandbox_program *by);
void ports_bound(void *session, const struct sandbox_program *by);
