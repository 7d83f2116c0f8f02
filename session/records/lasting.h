/*
 * Makes a session's records outlast a loss of power. That takes several waits for the disk, so it
 * begins only once the session has something to lose, and a start is spared them.
 */
#pragma once

#include "base/js.h"

/* Flushes the records in a session's directory, unless that has been done. */
int lasting_begin(int dir, struct err *e);

/* js_save, which is durable from then on. */
int lasting_save(int dir, const char *name, const json_t *object, struct err *e);
