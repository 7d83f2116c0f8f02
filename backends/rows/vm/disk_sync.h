/*
 * The disk sync is the jailed process at the host's end of a machine's line. It sets the guest up
 * and, on the disk rows, keeps the files in step. This is the supervisor's side of it.
 */
#pragma once

#include "backends/filesync/file_channel.h"
#include "backends/filesync/setup.h"
#include "backends/rows/backend.h"

/* Takes line. What goes wrong later ends the sandbox, through its guest channel. */
struct disk_sync *disk_sync_start(struct sandbox *box, const struct machine_setup *setup, int line,
				  struct err *e);
void disk_sync_stop(struct disk_sync *c); /* Accepts NULL. */

/* Sends a barrier behind all of the host's changes. */
void disk_sync_send(struct disk_sync *c, enum barrier_kind kind);

/*
 * Waits until the guest has passed the last barrier: for stall_ms while nothing moves, and for
 * most_ms in all. `what` names the wait for a progress bar, or is NULL.
 */
int disk_sync_wait(struct disk_sync *c, int stall_ms, int64_t most_ms, const char *what,
		   struct err *e);

/* While frozen. disk_sync_remember names the present, and disk_sync_move takes a new line. */
uint32_t disk_sync_remember(struct disk_sync *c);
void disk_sync_move(struct disk_sync *c, int line,
		    uint32_t back_to); /* 0: the guest is the same. */
