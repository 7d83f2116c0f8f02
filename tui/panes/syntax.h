/*
 * Syntax colours for the part of a diff that is on the screen. bellglass-highlight works them out,
 * a block of lines at a time. It is started when there is something to colour, ends when it has
 * been idle, and is never waited for: rows are drawn plain until their colours come.
 */
#pragma once

#include "tui/panes/diff.h"

struct event_base;

/* The rows want drawing again. With `why`, no more colours will come. */
typedef void syntax_fn(void *arg, const struct err *why);

/* Borrows d. */
struct syntax *syntax_open(struct event_base *loop, struct diff *d, syntax_fn *changed, void *arg);
void syntax_close(struct syntax *s);

/* Asks for what these rows lack. */
void syntax_colour(struct syntax *s, const char *path, int top, int rows);
