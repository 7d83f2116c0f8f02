/* The lower layer as a FUSE filesystem. Nothing in it ever changes, so the kernel caches it all. */
#pragma once

#include <git2.h>

#include "session/overlay/lower_manifest.h"

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>

enum { LAYER_BLOBS = 4 };

struct layer {
	struct manifest manifest;
	int dir; /* It has the manifest and the large files. */
	char *objects_path;
	git_odb *objects;                   /* Opened for the first read. */
	git_odb_object *blobs[LAYER_BLOBS]; /* The last few, since a file is read in pieces. */
	unsigned next_blob;
};

/* Their user data is the layer. */
extern const struct fuse_lowlevel_ops layer_ops;
