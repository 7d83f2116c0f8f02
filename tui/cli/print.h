/* What subcommands print and ask. Text is escaped here, so callers pass it as it is. */
#pragma once

#include "base/js.h"
#include "base/units.h"

/* One line on stdout; one line on stderr after "bellglass: ". */
PRINTF(1, 2) void print_line(const char *fmt, ...);
PRINTF(1, 2) void print_notice(const char *fmt, ...);

/* A session's name on stdout, in the form that the next command line needs. */
void print_session(const char *name);

/* A message of another machine's, with --host added wherever it advises to run bellglass. */
char *print_with_host(const char *text, const char *host);
PRINTF(1, 2) void print_aside(const char *fmt, ...); /* On stderr, as it is. */

/* Redraws a progress bar on stderr, if that is a terminal. A NULL `what` erases it. */
void print_progress(const char *what, int64_t done, int64_t total);

void print_json(const json_t *value); /* One line on stdout. */

/* Prints cells, row after row, in aligned columns. The first row is the heading. */
void print_table(const struct strv *cells, size_t columns);

/* An array as JSON, or as a table with a row for each item. */
struct list_format {
	const char *heading; /* Words. */
	void (*add_row)(struct strv *cells, const json_t *item);
	const char *if_empty; /* A notice in place of the table, or NULL. */
};
void print_list(const json_t *list, const struct list_format *format, bool json);

/* How long ago the time in that member was. */
struct units_text print_age(const json_t *object, const char *key);

/* Asks on the terminal. Returns 0 for yes; the error for no terminal names --yes. */
int print_confirm(const char *question, struct err *e);
