/*
 * Keeps a database of several files whole while it is taken back: a server's directory, or a SQLite
 * file with its journals. If someone else has written to one of those files after the session
 * changed another, the database returns to the moment of that write and no further.
 *
 * That moment is kept in past->databases, and calls for another try.
 */
#pragma once

#include "session/worker/past/past.h"

/* Adds the journals of each SQLite file in past->scope. */
void databases_widen_scope(struct past *p);

/* Whether an entry is left as it is. */
bool databases_keep(struct past *p, const struct log_entry *entry);

/* After a try: whether to make another. With `last`, that one will need none. */
bool databases_review(struct past *p, bool last);
