/* The words for a session that `ls` and the board share, from a record with its status. */
#pragma once

#include "base/js.h"
#include "base/units.h"

/* "working", "hibernated", or "done (1)" for a status other than 0. */
struct units_text session_text_activity(const json_t *record);

/* Each of these is empty if it is not known. */
struct units_text session_text_changes(const json_t *record); /* "3 files +10 -2" */
struct units_text session_text_tokens(const json_t *record);  /* "12.3k" */
struct units_text session_text_check(const json_t *record);   /* "failed", "passed, stale" */
