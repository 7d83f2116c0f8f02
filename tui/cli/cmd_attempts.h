/* Starting staged sessions in the background: `run -n`, and `new`. */
#pragma once

#include "session/protocol/start.h"

/*
 * Starts `count` sessions at once, and adds their names. The settings are loaded already. If one
 * cannot start, the others are removed again. Returns the status to exit with.
 */
int attempts_start(struct settings *settings, struct start start, size_t count, struct strv *names,
		   struct err *e);
