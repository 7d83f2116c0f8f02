/* What the board's files share. An item is a session's record, or a request, which has an `id`. */
#pragma once

#include "tui/board/board.h"
#include "tui/dialogs/dialog.h"

/* The dialog's own. */
struct board {
	char marked[200]; /* The session that the next is to be compared with, or empty. */

	/* What the last frame had under the cursor, and whether its detail was there. */
	json_t *shown;
	bool whole;
	int vital;  /* How many rows of the detail count for that. */
	bool moved; /* The user has moved the cursor since. */
	int64_t settled_at;
};

static inline bool board_is_request(const json_t *item)
{
	return json_object_get(item, "id") != NULL;
}

static inline bool board_is_current(const struct app *app, const json_t *item)
{
	return app->client && js_is(item, "name", client_name(app->client));
}

/* board_table.c and board_detail.c */
void board_write_table(struct app *app, struct dialog *s);
void board_write_detail(struct app *app, struct dialog *s, json_t *item);
enum tone board_activity_tone(const json_t *record);
enum tone board_check_tone(const json_t *record);

/* board_errands.c: false unless the action is one on a session. */
bool board_act_on(struct app *app, struct board *b, enum action action, const json_t *item);
