/* A workspace's .env files, each covered by a copy that has placeholders for its secrets. */
#pragma once

#include "session/setup/view.h"

struct envfiles;

int envfiles_plan(struct view *v, struct err *e);

/* Writes the copies again, with the placeholders that the plan's environment has gained. */
int envfiles_update(struct session *s, struct err *e);

void envfiles_free(struct envfiles *all); /* Accepts NULL. */
