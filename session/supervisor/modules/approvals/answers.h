/* The user's answers and edits, and what follows when the grants change. */
#pragma once

#include "session/supervisor/modules/approvals/state.h"

extern const struct op answers_ops[];

void answers_open(struct approvals *ap);
void answers_close(struct approvals *ap);

/* Takes in what has expired, and what other sessions of the project have stored. */
void answers_refresh(struct approvals *ap);

/* Says that a grant has allowed something, which is the end of one that was for once. */
void answers_use(struct approvals *ap, const struct grant *grant);
