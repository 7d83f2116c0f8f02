/*
 * Offering the user a port that has started to listen inside, or one of the host's that was tried.
 */
#pragma once

#include "session/supervisor/core/session.h"

struct proposals *proposals_new(struct session *s);
void proposals_free(struct proposals *o); /* Accepts NULL. */

/* The sandbox's hooks. */
void proposals_dialled(void *session, unsigned short port, const struct sandbox_program *by);
void proposals_bound(void *session, const struct sandbox_program *by);
