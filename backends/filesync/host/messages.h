/* What the supervisor and bellglass-disksync say to each other. */
#pragma once

#include "backends/filesync/file_channel.h"
#include "backends/filesync/setup.h"

/* To the disk sync, first. */
struct disk_sync_setup {
	struct machine_setup machine;
	const char *workspace;
	struct descriptor guest;
	struct descriptor ledger; /* If given, the guest is a frozen one that was set up before. */
};
LAYOUT(disk_sync_setup, FIELD_STRUCT(machine, machine_setup), FIELD(workspace), FIELD(guest),
       FIELD(ledger))

/* Both sides count these from 1. Each is answered by a barrier_passed that is not below it. */
struct disk_sync_order {
	enum barrier_kind kind;
};
LAYOUT(disk_sync_order, FIELD(kind))

/* While frozen: starts a new era, and takes a new stream to a guest that was saved in `era`. */
struct disk_sync_era {
	struct descriptor ledger; /* It is `done` once that is written: see ledger.h. */
};
LAYOUT(disk_sync_era, FIELD(ledger))
struct disk_sync_moved {
	struct descriptor guest;
	uint32_t era; /* 0: the guest is the same. */
};
LAYOUT(disk_sync_moved, FIELD(guest), FIELD(era))

/* From the disk sync: no guest is there to pass the barriers up to this one. */
struct disk_sync_gone {
	uint32_t number;
};
LAYOUT(disk_sync_gone, FIELD(number))

struct disk_sync_progress {
	int64_t done, total;
};
LAYOUT(disk_sync_progress, FIELD(done), FIELD(total))

struct disk_sync_notice {
	bool fatal; /* It exits next. */
	char text[640];
};
LAYOUT(disk_sync_notice, FIELD(fatal), FIELD(text))
