/*
 * What a session is at, as its supervisor last wrote it down: {version, activity, since, agent,
 * task, branch, staged, changes, tokens, check, requests}. It is a file, so that any number of
 * sessions can be listed and watched without waking one of them.
 */
#pragma once

#include "base/js.h"

#define STATUS_RECORD_FILE "status.json"
#define STATUS_CHECK_FILE "check.log" /* The output of the last check, as it came. */

json_t *status_record_load(int dir, struct err *e);
int status_record_save(int dir, const json_t *status, struct err *e);

/* Adds those members to a record of registry.h, and `host`. What is not known is null. */
void status_record_add(json_t *record);
