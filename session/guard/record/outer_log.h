/*
 * The change log of a repository outside the workspace. It lies in the workspace's log, and counts
 * by itself, so that a `git status` does not end the workspace's segment. Symbolic links in it say
 * which directory it is about, and which of its numbers goes with each of the workspace's epochs.
 */
#pragma once

#include <stdint.h>

#include "base/err.h"

#define OUTER_LOG_DIRECTORY "repository"

/* Makes it, in the workspace's `log`. One that is about another repository is dropped. */
int outer_log_make(int log, const char *repository, struct err *e);

/* Opens it if it is about the directory `repository`, or returns -1. */
int outer_log_open(int log, int repository);

/* Takes an epoch of the workspace's log and of this one, if there is one. As log_take_number. */
int64_t outer_log_take_epoch(int log, int64_t floor);
int64_t outer_log_mend_counters(int log, int64_t floor); /* As log_mend_counter. */

/* Its own epoch for one of the workspace's, or -1 if that came before it was kept. */
int64_t outer_log_epoch(int dir, int64_t epoch);
