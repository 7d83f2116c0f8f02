/*
 * Frames for a viewer on another machine, which shares no memory with the screen. A patch has what
 * changed since the last one. Applying it gives a shared_frame, which frame_read checks as usual.
 */
#pragma once

#include "base/buf.h"
#include "base/reader.h"
#include "session/cells/frame.h"

/* What the viewer has. Zero at first. */
struct frame_sent {
	struct cell *cells;
	size_t count;
	struct buf tables;
};
void frame_sent_free(struct frame_sent *sent);

void frame_patch_make(struct frame_sent *sent, const struct shared_frame *now, struct buf *out);

/* False for nonsense, of which some may have been applied. */
bool frame_patch_apply(struct shared_frame *to, struct reader patch);
