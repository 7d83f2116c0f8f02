/*
 * The disk sync is the jailed program at the host's end of a machine's file channel. It sets the
 * guest up and, on the disk rows, keeps the files in step. This is the supervisor's side of it.
 */
#pragma once

#include "backends/filesync/host/messages.h"
#include "backends/sandbox/backend.h"

/*
 * Takes the guest's stream. If it dies, hangs or fails later, that ends the sandbox. `ledger` is
 * -1, or what disk_sync_remember wrote when that guest was saved.
 */
struct disk_sync *disk_sync_start(struct sandbox *box, const struct machine_setup *setup, int guest,
				  int ledger, struct err *e);
void disk_sync_stop(struct disk_sync *d); /* Accepts NULL. */

/* Sends a barrier behind all of the host's changes. */
void disk_sync_send(struct disk_sync *d, enum barrier_kind kind);

/*
 * Waits, as a coroutine may, until the guest has passed the last barrier: for stall_ms while
 * nothing moves, and for most_ms in all. `what` names the wait for a progress bar, or is NULL.
 */
int disk_sync_wait(struct disk_sync *d, int stall_ms, int64_t most_ms, const char *what,
		   struct err *e);

/*
 * While frozen. disk_sync_remember starts the next era, which the caller counts. disk_sync_move
 * takes a new stream, to a guest that has gone back to an era's start, or with 0 to the same guest.
 */
int disk_sync_remember(struct disk_sync *d, int ledger, struct err *e);
void disk_sync_move(struct disk_sync *d, int guest, uint32_t back_to);
