/*
 * Keeps a git repository whole while it is taken back. Its refs, in any format, and its HEAD go
 * back as one: if someone else has changed one of them after the session did, the repository
 * returns to the moment of that change and no further. No object is removed from a repository that
 * stays.
 *
 * What is found about each is kept in past->repositories, and calls for another try.
 */
#pragma once

#include "session/worker/past/past.h"

/* Whether an entry is left as it is; and whether it goes back whatever others have done. */
bool repositories_keep(struct past *p, const struct log_entry *entry);
bool repositories_force(struct past *p, const struct log_entry *entry);

/* For past_settle. repositories_note returns whether the node's conflict is dealt with. */
void repositories_spare_objects(struct past_node *node);
void repositories_note_survivor(const struct past_node *node);
bool repositories_note(const struct past_node *node);

/* After a try: whether to make another. With `last`, that one will need none. */
bool repositories_review(struct past *p, bool last);
