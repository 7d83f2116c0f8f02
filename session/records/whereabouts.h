/*
 * Which folder a session's record stands for, now that time has passed. A record without an
 * "identity" stands for whatever is at its path.
 */
#pragma once

#include "base/js.h"

/* Notes in a record what its "workspace" is. `dir` is the session's own directory. */
void whereabouts_note(json_t *record, const char *dir);

/* Points a record that was just loaded at its workspace, if that has moved and can be found. */
void whereabouts_follow(json_t *record, const char *dir);

/* Refuses if another folder, which holds something, is at the workspace's path. */
int whereabouts_check(const json_t *record, struct err *e);

/* Whether the folder at that path is another one, empty or not. */
bool whereabouts_replaced(const json_t *record);

/* Whether two records name the same folder at the same path. */
bool whereabouts_shared(const json_t *a, const json_t *b);
