/* A hook may be all that stands between the user and a bad push, so taking one away is held too. */
#pragma once

#include "session/guard/holds/hold_judge.h"

/* Adds a finding for each hook that the change puts out of use. */
void hold_losses_find(struct hold_index *x, const struct file_change *change,
		      struct hold_judgement *out);
