/* What the user is shown of a held change. */
#pragma once

#include "session/guard/holds/hold_judge.h"

/* Fills a zeroed request for a change that has findings. Fails if that cannot be shown whole. */
int hold_request_make(struct hold_index *x, const struct file_change *change,
		      const struct hold_judgement *judged, struct hold_request *out, struct err *e);

void hold_request_free(struct hold_request *request);
#define AUTO_HOLD_REQUEST __attribute__((cleanup(hold_request_free)))
