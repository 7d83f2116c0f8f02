/*
 * --record for a session on another machine. The window is drawn here, so the file is here too, and
 * that machine never hears of it. hosts.h remembers it for each later window of the session.
 */
#pragma once

#include "base/js.h"

/* Makes the file, which must be empty, and describes it for hosts_note_recording. */
json_t *recordings_create(const char *path, struct err *e);

/*
 * Opens the recording of HOST:NAME to append, and gives its start as a clock_ms. Returns -1 if it
 * has none, and fills e too if that is because the file has gone.
 */
int recordings_open(const char *session, int64_t *start, struct err *e);
