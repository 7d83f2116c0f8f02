/*
 * A staged tree that shares its files is an overlayfs. Its upper layer is the directory that would
 * otherwise hold the copy, and bellglass-lower serves its lower layer from the checkpoint store.
 * This is what those who work in such a tree have to know of it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Added to the upper layer's path, it names the directory with all else that the overlay needs. */
#define OVERLAY_LOWER ".lower"

/* In a store: hard links to manifests and large files, by which sessions find each other's. */
#define OVERLAY_POOL "pool"

/* An attribute of the top, which the agent cannot set. It says what is being moved, and where. */
#define OVERLAY_NOTE "user.bellglass.moving"

/* The lower layer's inode numbers have this above their 32 bits, and overlayfs adds the top bit. */
#define OVERLAY_TAG (UINT64_C(0x0be119a5) << 32)
#define OVERLAY_SHOWN (OVERLAY_TAG | UINT64_C(1) << 63)

/*
 * Whether a file came from the lower layer. No other file ever gets its number. Its time of birth
 * changes when it is copied up, and after that so does its number, once the kernel has forgotten
 * it.
 */
static inline bool overlay_is_lower(uint64_t inode)
{
	return (inode >> 32 & 0x0fffffff) == OVERLAY_TAG >> 32;
}

/* The path of an overlay's top, given the descriptor of its mount, which is attached nowhere. */
char *overlay_path(int mount);

/* Keeps overlay_lift from moving anything until the result is closed. -1 if it cannot. */
int overlay_hold(int top);

/*
 * Overlayfs cannot rename a directory of the lower layer. If `path` is one, this replaces it with
 * an equal one that is wholly in the upper layer, and returns 1. It returns 0 for anything else,
 * and -1 and errno on failure. `busy` is called now and then, and may be NULL.
 */
int overlay_lift(int top, const char *path, void (*busy)(void *arg), void *arg);

/*
 * A new link to a file of the lower layer would have another inode number than its first name. This
 * gives the first name that number beforehand. The rest is as for overlay_lift.
 */
int overlay_renumber(int top, const char *path, void (*busy)(void *arg), void *arg);

/* Takes back what a crash has left of either. They do that first too, as does overlay_hold. */
void overlay_mend(int top, void (*busy)(void *arg), void *arg);
