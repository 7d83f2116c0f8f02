/* The user's answers and edits, and what follows when the grants change. */
#pragma once

#include "session/supervisor/modules/egress/state.h"

extern const struct op answers_ops[];

void answers_open(struct egress *g);
void answers_close(struct egress *g);

/* Takes in what has expired, and what other sessions of the project have stored. */
void answers_refresh(struct egress *g);

/* Says that a grant has allowed something, which is the end of one that was for once. */
void answers_use(struct egress *g, const struct grant *grant);
