/* Writes the session's journal, which session/records/journal_reader.h describes. */
#pragma once

#include "session/supervisor/core/session.h"

int journal_open(struct session *s, struct err *e);
void journal_close(struct session *s);

/* Takes fields, an object or NULL. Clients that watch "journal" get the entry too. */
void journal_add(struct session *s, const char *type, json_t *fields);
