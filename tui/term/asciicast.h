/* Saves what the user's terminal is sent, as asciicast version 2. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

struct recording;

/* Takes fd, which appends. Times count from `start`, a clock_ms. */
struct recording *asciicast_open(int fd, int64_t start);
void asciicast_close(struct recording *r); /* Accepts NULL. */

/* output.c: opens one for all that the terminal is sent, in place of any other. */
struct term;
void term_record(struct term *t, int fd, int64_t start);

/* Only one client records at a time. Returns true as this one gets its turn: repaint everything. */
bool asciicast_claim(struct recording *r);

/* Does nothing until it has been claimed. */
int asciicast_frame(struct recording *r, const struct buf *frame, int rows, int cols,
		    struct err *e);
