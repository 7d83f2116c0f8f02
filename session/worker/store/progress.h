/* How long work shows, from any thread, that it is not stuck. */
#pragma once

#include <stdbool.h>

/* Cheap enough for every file, object and chunk. */
void progress_note(void);

/* Whether there was a note since this was last called. */
bool progress_take(void);
