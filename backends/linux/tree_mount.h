/* One mount of a tree: what the files mount_*.c share. */
#pragma once

#include "backends/linux/mount_tree.h"

/* Orders parents first, and drops what a later mount at the same target replaces. */
void tree_sort(struct tree *tree);

/* Opens the sources that are not open. `as` is whom to show their owners as, or NULL. */
int tree_open_sources(struct tree *tree, const struct account *as, struct err *e);

/* Opens a path with no link before its last part, and not following that. Fails with errno. */
int tree_mount_reach(int root, const char *path);

/* The placed mount in which a path's last name lies, or NULL for the root. */
const struct tree_mount *tree_mount_holder(const struct tree *tree, const char *path);

/* Replaces a mount's mount with one that has a layer on top. Fails with errno. */
int tree_mount_add_layer(const struct tree *tree, struct tree_mount *item);

/* Gives a mount a new FUSE mount whose files belong to `owner`, and its server the device. */
int tree_mount_serve(const struct tree *tree, struct tree_mount *item, struct account owner,
		     struct err *e);

int tree_mount_place(struct tree *tree, struct tree_mount *item, int root, struct err *e);
int tree_mount_seal(int mount, struct err *e);

/* A detached mount of a new filesystem. Options are NULL-ended pairs. Fails with errno. */
int tree_mount_new_filesystem(const char *type, const char *const options[], unsigned attributes);
