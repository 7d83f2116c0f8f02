/* A view that covers the panes: a page to read or pick from, and maybe a second about the pick. */
#pragma once

#include "tui/app/state.h"
#include "tui/widgets/page.h"

struct sheet;

/* Any member but title and build may be zero. */
struct sheet_kind {
	const char *title;
	enum context context; /* Of its own keys. */
	const struct hint *hints;
	const char *topic; /* One to watch for as long as it is open. */
	const char *key; /* The member that tells its items apart. Without one it has no cursor. */

	/* Writes s->page from the present state. */
	void (*build)(struct app *app, struct sheet *s);
	/* Writes s->detail about the item under the cursor. */
	void (*describe)(struct app *app, struct sheet *s, json_t *item);
	/* False if the action means nothing here. item may be NULL. May close the sheet. */
	bool (*act)(struct app *app, struct sheet *s, enum action action, json_t *item);
	/* The page is on the screen, as s->page.list has it. May still add to the summary. */
	void (*drawn)(struct app *app, struct sheet *s);
	void (*notify)(struct app *app, enum topic_id topic);
	void (*close)(struct sheet *s);
};

struct sheet {
	const struct sheet_kind *kind;
	struct page page, detail;
	struct line heading; /* Stays above the page. */
	struct line summary; /* For the top border. */
	json_t *chosen;      /* The key of the item that the cursor keeps to, or NULL. */
	json_t *notes;       /* An object for the kind's own use. */
	void *own;           /* Likewise, and the kind's to free. */
};

extern const struct panel sheet_panel;

/* Replaces the one that is open. */
struct sheet *sheet_open(struct app *app, const struct sheet_kind *kind);
void sheet_close(struct app *app);

/* The open sheet if it is of that kind, for replies that may come late. */
struct sheet *sheet_of(const struct app *app, const struct sheet_kind *kind);

void sheet_notify(struct app *app, enum topic_id topic);

/*
 * For build: the latest reply to an operation without arguments, or NULL with a line on the page
 * that says why. It is asked for at first, and again after sheet_outdate.
 */
const json_t *sheet_fetched(struct app *app, struct sheet *s, const char *op);
void sheet_outdate(struct sheet *s);
