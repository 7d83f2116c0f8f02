/* What a run that nobody watches needs: --timeout and --notify. */
#pragma once

#include "session/supervisor/core/session.h"

/* Hears each entry of the journal. */
void unattended_entry(struct session *s, const json_t *entry);
