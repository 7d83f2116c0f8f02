/*
 * --ssh-agent: a socket in the sandbox that leads to the user's ssh agent. It lists keys freely,
 * makes each signature a request, and refuses everything else.
 */
#pragma once

#include "session/supervisor/core/session.h"

/* The egress module's steps. They do nothing without the option. */
int sshagent_prepare(struct session *s, struct err *e);
int sshagent_start(struct session *s, struct err *e);
void sshagent_close(struct session *s);
