/* A view that covers the panes: a page to read or pick from, and maybe a second about the pick. */
#pragma once

#include "tui/core/state.h"
#include "tui/widgets/page.h"

struct dialog;

/* Any member but title and build may be zero. */
struct dialog_kind {
	const char *title;
	enum context context; /* Of its own keys. */
	const struct hint *hints;
	const struct hint *(*hints_for)(const json_t *item); /* If they depend on the item. */
	const char *topic; /* One to watch for as long as it is open. */
	/* The members that tell its items apart. Without any, it has no cursor. */
	const char *key[3];
	unsigned stale_on; /* A bit for each topic whose change makes the dialog stale. */
	size_t own_size;
	int detail_rows; /* The detail is always below, and the page may take all but these. */

	/* Writes s->page from the present state. */
	void (*build)(struct app *app, struct dialog *s);
	/* Writes s->detail about the item under the cursor. */
	void (*describe)(struct app *app, struct dialog *s, json_t *item);
	/* False if the action means nothing here. item may be NULL. May close the dialog. */
	bool (*act)(struct app *app, struct dialog *s, enum action action, json_t *item);
	/* The page is on the screen, as s->page.list has it. May still add to the summary. */
	void (*drawn)(struct app *app, struct dialog *s);
	void (*close)(struct dialog *s);
};

struct dialog {
	const struct dialog_kind *kind;
	struct page page, detail;
	struct line heading; /* Stays above the page. */
	struct line summary; /* For the top border. */
	json_t *chosen;      /* The item that the cursor keeps to, or NULL. */

	/* The rest is the kind's, and starts as zero. */
	int64_t id;    /* Of what it is about. */
	json_t *reply; /* What it has fetched. Released with the dialog. */
	bool asking, stale;
	void *own; /* own_size bytes. */
};

extern const struct panel dialog_panel;
void dialog_draw(struct app *app);
void dialog_mouse(struct app *app, const struct mouse *m);

/* Replaces the one that is open. */
struct dialog *dialog_open(struct app *app, const struct dialog_kind *kind);
void dialog_close(struct app *app);

/* The open dialog if it is of that kind, for replies that may come late. */
struct dialog *dialog_of(const struct app *app, const struct dialog_kind *kind);
