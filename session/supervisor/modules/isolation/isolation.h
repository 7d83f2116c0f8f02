/* The session's choice of row, its limits and weakenings, and what was measured of it. */
#pragma once

#include "session/supervisor/core/session.h"

/* Journals what is measured, and tells those who watch. */
void isolation_announce(struct session *s);

/* Sizes the plan's default limits from the machine. */
void limits_choose_defaults(struct session *s);
json_t *limits_describe(const struct session *s);

/* The topics `usage` and `activity`. */
json_t *usage_describe(struct session *s);
json_t *usage_describe_activity(struct session *s);
void usage_get_activity(struct session *s, struct call *call);
void usage_close(struct session *s);
