/*
 * A large file that does not compress, such as a pack of git's, lies in the store nearly as it is.
 * A lower layer can then read it there, and needs no copy.
 */
#pragma once

#include "session/overlay/lower_manifest.h"
#include "session/worker/store/store.h"

/*
 * Links the store's pack into `lower`, where no repacking moves it, and writes the map of its runs.
 * Returns 1, or 0 if the entry needs a copy after all, or -1.
 */
int borrow_blob(const struct store *s, const struct manifest_entry *entry, int lower,
		struct err *e);
