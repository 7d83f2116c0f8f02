/*
 * A client, as the screen process sees it. Over its socket the client sends:
 *   next                      it has copied the last frame
 *   size {rows, cols}         colours {colours}: the emulator's slots, null where unknown
 *   input {data, passive}     top {row}: where its frames start, or -1 for the screen
 *   search {text, backward, row, col}          copy {row, col, end_row, end_col}
 * and gets:
 *   frame {bell, title, notify, clipboard}     found {row, col, end_row, end_col}, or with none
 *   copied {text, whole}
 */
#pragma once

#include <sys/queue.h>

#include "base/js.h"
#include "session/screen/emulator.h"

/* What viewers share, and ask of the process. */
struct stage {
	struct event_base *loop;
	struct emulator *em;
	LIST_HEAD(, viewer) viewers;
	bool held; /* A synchronized update is under way. */

	void (*input)(struct stage *stage, const char *base64);
	void (*resize)(struct stage *stage, int rows, int cols);
	void (*coloured)(struct stage *stage);
};

/* Takes sock and borrows memory. The viewer frees itself when its client goes. */
void viewer_add(struct stage *stage, int sock, int memory);

/* The emulator has changed: each viewer gets a frame when it is due. */
void viewers_update(struct stage *stage);
