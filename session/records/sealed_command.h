/*
 * Secrets on a command line. The journal has the line with those blanked. So has a session's
 * record, which then also has the whole line, sealed with the local key.
 */
#pragma once

#include "base/js.h"

/* `command` is a text or a list of words. Returns a new one, or NULL if it shows no secret. */
json_t *command_blank(const json_t *command);

/* Turn a record into what is stored, and back. */
int command_seal(json_t *record, struct err *e);
void command_open(json_t *record);

/* Whether an opened record has only the blanked line, because the local key was lost. */
bool command_is_lost(const json_t *record);
