/* What a freshly booted guest is told of its session. */
#pragma once

#include "backends/link/link.h"

enum place_kind {
	PLACE_SHARED, /* The host's files; changes go both ways. */
	PLACE_SHOWN,  /* The host's files, read-only. */
	PLACE_BASE,   /* What the root filesystem has there, if anything, read-only. */
	PLACE_TMPFS,
	PLACE_LINK,  /* A symbolic link whose text is source. */
	PLACE_APART, /* Hidden, or none of the guest's business. */
};

/* A path in the guest, and all below it up to the next place. */
struct place {
	enum place_kind kind;
	char *target;
	char *source; /* Where this side keeps it. The guest is told only a link's. */
};

/* Zero is empty. Parents come first. */
struct places {
	struct place *items;
	size_t count, room;
};

void places_add(struct places *places, enum place_kind kind, const char *target,
		const char *source);

/* The deepest place that holds path, or NULL. */
const struct place *places_find(const struct places *places, const char *path);

/* Whether a guest may change path, even on a filesystem that ignores letter case. */
bool places_open_to_guest(const struct places *places, const char *path);

struct machine_setup {
	bool disks;    /* Files are copied to a disk, rather than shared by virtio-fs. */
	uint32_t pids; /* The most processes, or 0. */
	char *hostname;
	char *routers[2]; /* For IPv4 and IPv6; both empty with no network. */
	struct places places;
};

void setup_write(const struct machine_setup *setup, struct buf *out);
bool setup_read(struct machine_setup *setup, struct reader *r);
void setup_free(struct machine_setup *setup);
