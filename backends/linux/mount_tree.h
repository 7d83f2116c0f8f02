/*
 * A sandbox's file tree, built from the plan's mounts by descriptor. No link is followed in a
 * source or a target, and a mount point is made only where the row or the private home holds it.
 */
#pragma once

#include "backends/linux/identity.h"

enum tree_kind {
	TREE_RO = MOUNT_RO,
	TREE_RW = MOUNT_RW,
	TREE_TMPFS = MOUNT_TMPFS,
	TREE_HIDE = MOUNT_HIDE,
	TREE_LINK = MOUNT_LINK,
	TREE_DEVICE, /* A device node of the host's. */
	TREE_PROC,
	TREE_PTS,
	TREE_QUEUES, /* POSIX message queues, if the kernel has them. */
	TREE_SEAL,   /* Makes what is at target read-only, if anything is. */
	TREE_LAYER,  /* source, under a writable layer that ends with the session. */
};

struct tree_mount {
	enum tree_kind kind;
	enum mount_role role;
	char *source, *target;
	size_t order;
	int fd;     /* Its mount, detached until it is placed; or -1. */
	int server; /* As in struct mount. */
	bool layered, placed;
};

/* Zero is empty. */
struct tree {
	struct tree_mount *items;
	size_t count, room;
	const char *scratch;
	int64_t tmpfs_size; /* Of each; 0 for the kernel's default. */
	bool for_root;      /* Root has started the session. */
	bool opened;        /* tree_prepare has opened every source. */
	const char *layers; /* For TREE_LAYER, a directory on a tmpfs of the namespace. */
	const struct kept_layer *layer; /* Takes their place for the image. May be NULL. */
	struct tree_mount kept;         /* Its directory. */
};
void tree_free(struct tree *tree);
#define AUTO_TREE __attribute__((cleanup(tree_free)))

/* Mounts can be added in any order; at one target the last wins. */
void tree_add(struct tree *tree, enum tree_kind kind, enum mount_role role, const char *source,
	      const char *target);

/* Adds one of the plan's mounts, at a target of the caller's choice. */
void tree_add_mount(struct tree *tree, const struct mount *m, const char *target);

/* Adds the plan's mounts, but for the roles that are bits (1 << role) of `without`. */
void tree_add_plan(struct tree *tree, const struct launch *plan, unsigned without);

/* Adds all of them, on the plan's image under a layer if it has one. */
void tree_add_all(struct tree *tree, const struct launch *plan);

/* Puts the system's read-only directories, as added so far, under writable layers. */
void tree_layer_system(struct tree *tree);

/* Adds /dev, and /proc. */
void tree_add_devices(struct tree *tree);
void tree_add_proc(struct tree *tree, bool hosts);

/* Seals the kernel's controls in /proc. No nested namespace can then mount a /proc of its own. */
void tree_seal_proc(struct tree *tree);

/* Adds the parts of /sys that describe the processors, for lscpu and for sizing thread pools. */
void tree_add_processors(struct tree *tree);

/* Hides what in /etc only its owner may read, for a sandbox that runs as the host's root. */
void tree_hide_private(struct tree *tree);

/*
 * On the host, last before the sandbox's namespaces are made. For root it opens the sources, with
 * their owners' files shown as the sandbox's; where that cannot be done, `who` stays root.
 */
void tree_prepare(struct tree *tree, struct identity *who);

/* In the sandbox's mount namespace: opens the remaining sources, before anything covers them. */
int tree_open(struct tree *tree, struct err *e);

/* Then mounts all below root, an attached and writable directory. A mount at "/" replaces it. */
int tree_build(struct tree *tree, int root, struct err *e);

/* A new tmpfs mounted on a directory, and making such a mount the root of the namespace. */
int tree_new_root(const char *at, struct err *e);
int tree_pivot(int root, struct err *e);

/* Mounts the /proc of the caller's pid namespace on a directory. */
int tree_mount_proc(const char *at, struct err *e);

/* The steps of those, for a row that builds a tree in its own way. */

/* Orders parents first, and drops what a later mount at the same target replaces. */
void tree_sort(struct tree *tree);

/* Opens a path with no link before its last part, and not following that. Fails with errno. */
int tree_mount_reach(int root, const char *path);

/* The placed mount in which a path's last name lies, or NULL for the root. */
const struct tree_mount *tree_mount_holder(const struct tree *tree, const char *path);

/* Puts a writable layer on a mount. Fails with errno. */
int tree_mount_add_layer(const struct tree *tree, struct tree_mount *p);

/* Makes a FUSE mount whose files belong to `owner`, and gives its server the device. */
int tree_mount_serve(const struct tree *tree, struct tree_mount *p, struct account owner,
		     struct err *e);

int tree_mount_place(struct tree *tree, struct tree_mount *p, int root, struct err *e);
int tree_mount_seal(int mount, struct err *e);

/* A detached mount of a new filesystem. Options are NULL-ended pairs. Fails with errno. */
int tree_mount_new_filesystem(const char *type, const char *const options[], unsigned attributes);
