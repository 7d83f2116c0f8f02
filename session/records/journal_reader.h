/* A session's journal: JSON Lines, each {seq, time, type, ...}. It never holds a secret. */
#pragma once

#include "base/js.h"

#define JOURNAL_FILE "journal.jsonl"

/* Each entry of type "start" carries it. */
enum { JOURNAL_VERSION = 1 };

/*
 * Calls each for every entry in the journal of the session directory dir, until false. A line that
 * a crash cut short is passed over.
 */
int journal_read(int dir, bool (*each)(void *arg, json_t *entry), void *arg, struct err *e);

/* The same from the position of an open journal, which it takes. */
int journal_read_fd(int fd, bool (*each)(void *arg, json_t *entry), void *arg, struct err *e);
