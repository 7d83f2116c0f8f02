/* A session's journal: JSON Lines, each {seq, time, type, ...}. It never holds a secret. */
#pragma once

#include "session/supervisor/core/session.h"

/* Each entry of type "start" carries it. */
enum { JOURNAL_VERSION = 1 };

int journal_open(struct session *s, struct err *e);
void journal_close(struct session *s);

/* Takes fields, an object or NULL. Clients that watch "journal" get the entry too. */
void journal_add(struct session *s, const char *type, json_t *fields);

/* Calls each for every whole entry in the journal of the session directory dir, until false. */
int journal_read(int dir, bool (*each)(void *arg, json_t *entry), void *arg, struct err *e);
