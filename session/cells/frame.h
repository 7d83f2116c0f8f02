/*
 * The hand-over of cells from a screen process to one client, in shared memory. The screen writes a
 * frame and says so; the client copies it, checks the copy, and then asks for the next.
 */
#pragma once

#include "base/err.h"
#include "session/cells/cell.h"
#include "session/cells/modes.h"

enum { FRAME_CLUSTERS = 8192, FRAME_LINKS = 512 };

struct frame_head {
	int32_t rows, cols;
	int32_t cursor_row, cursor_col; /* On the screen, wherever the frame is. */
	/* Row numbers: the oldest that is kept, the frame's top, and the screen's top. */
	int64_t first, top, live;
	uint32_t epoch;
	uint32_t clusters, links;
	struct modes modes;
};

/* Pages that a frame does not reach are never touched. Cells number the frame's own tables. */
struct shared_frame {
	struct frame_head head;
	uint16_t blank[SCREEN_ROWS_MAX]; /* So many cells at each row's end are empty. */
	struct cell cells[SCREEN_ROWS_MAX * SCREEN_COLS_MAX];
	struct cluster clusters[FRAME_CLUSTERS];
	char links[FRAME_LINKS][LINK_MAX_SIZE]; /* A cell's link is an index plus one. */
};

struct frame_row {
	int used;         /* The cells from here on are empty. */
	bool numbered;    /* It has clusters or links, whose numbers hold for one frame only. */
	uint64_t changed; /* The serial of the frame that last changed it. */
};

/* A client's checked copy: every number is in range, every character and link is allowed. */
struct frame {
	struct frame_head head;
	uint64_t serial; /* Counts the frames that were read. */
	struct frame_row *rows;
	struct cell *cells;
	struct cluster *clusters;
	char **links; /* Any may be NULL. */
};

/* A sealed file for one shared frame, so that neither side can shrink it under the other. */
int frame_create(struct err *e);
struct shared_frame *frame_map(int fd, bool writable); /* NULL on failure. */
void frame_unmap(struct shared_frame *shared);         /* Accepts NULL. */

/* Replaces *f, which starts as zero, whatever the shared memory holds or comes to hold. */
void frame_read(struct frame *f, const struct shared_frame *shared);
void frame_free(struct frame *f);
