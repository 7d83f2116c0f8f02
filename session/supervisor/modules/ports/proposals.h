/*
 * Offering the user a port that has started to listen inside, or one of the host's that was tried.
 */
#pragma once

#include "session/supervisor/session.h"

struct offers *offers_new(struct session *s);
void offers_free(struct offers *o); /* Accepts NULL. */

void offers_dialled(struct offers *o, unsigned short port, const struct sandbox_program *by);
void offers_bound(struct offers *o, const struct sandbox_program *by);
