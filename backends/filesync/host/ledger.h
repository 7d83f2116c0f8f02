/*
 * What the host and a frozen guest agree on, written down, so that a later disk sync can go on with
 * that guest and send it only what has changed.
 */
#pragma once

#include "backends/filesync/sync.h"

/* Both fail with -1. ledger_read is for a new sync. */
int ledger_write(struct sync *s, int fd);
int ledger_read(struct sync *s, int fd);
