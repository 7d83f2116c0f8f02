/*
 * What the parts of the TUI share. Its folders use each other one way: app, board, panes, requests,
 * dialogs, core, widgets, term. The panes that hold a program also use viewer, which uses term.
 */
#pragma once

#include <sys/queue.h>

#include "base/mem.h"
#include "keymaps/keymap.h"
#include "session/config/settings.h"
#include "session/protocol/client.h"
#include "tui/core/layout.h"
#include "tui/term/input.h"
#include "tui/widgets/items.h"
#include "tui/widgets/paint.h"

struct app;

enum topic_id {
	TOPIC_SESSION,
	TOPIC_NOTICES,
	TOPIC_ISOLATION,
	TOPIC_USAGE,
	TOPIC_PENDING,
	TOPIC_EGRESS,
	TOPIC_GRANTS,
	TOPIC_HOST,
	TOPIC_CHANGES,
	TOPIC_COMMENTS,
	TOPIC_CHECKPOINTS,
	TOPIC_MASKS,
	TOPIC_GIT,
	TOPIC_ACTIVITY, /* From here on, costly to keep up: watched only while a dialog is open. */
	TOPIC_READS,
	TOPICS,
};

/* A key that the bar suggests. Tables of these end with ACTION_NONE. */
struct hint {
	enum action action;
	const char *label;
};

struct panel_keys {
	enum context context; /* CONTEXT_PREFIX: none, for they go to a program. */
	const struct hint *hints;
};

/* Something that can have the keys: a pane, or the dialog that covers them all. */
struct panel {
	struct panel_keys (*keys)(const struct app *app); /* Those that it answers to just now. */
	/* False if the action means nothing here. */
	bool (*act)(struct app *app, enum action action, const char *argument);
	/* Looks for app->search. */
	void (*search)(struct app *app, bool backward);

	/* Only panes have these. The borders are drawn already. */
	void (*draw)(struct app *app, enum pane pane, bool focused);
	void (*mouse)(struct app *app, enum pane pane, const struct mouse *m);
};

struct app {
	struct event_base *loop;
	const struct settings *settings;
	struct keymap keymap;
	struct paint paint;
	struct layout layout;
	bool mouse;
	bool prefixed; /* The prefix was the last key. */
	char *search;  /* The last text that was searched for, or NULL. */
	bool search_backward, search_shown;

	/* Goes to another running session, or says why not. Not from within a client's callback. */
	void (*switch_to)(struct app *app, const char *name);
	void (*show_board)(struct app *app, const char *name);
	void (*fork)(struct app *app, const char *checkpoint);
	struct client *client; /* NULL while the window has only the board, and no panes. */
	bool from_board;       /* It began so, and goes back there when a session ends. */
	bool orphaned;         /* That is due. */
	LIST_HEAD(, errand) errands;
	LIST_HEAD(, held_remote) remotes;
	LIST_HEAD(, open_rpc) calls;
	json_t *topics[TOPICS]; /* NULL until the session has described them. */
	json_t *ending;
	bool lost;
	int64_t usage_asked;
	int rollback_refusals; /* In a row. */

	/* Each belongs to the file of its name. */
	struct changes *changes;
	struct draw *draw;
	struct keys *keys;
	struct feedback *feedback;
	struct pointer *pointer;
	struct prompt *prompt;
	struct pending *pending;
	struct roster *roster;               /* NULL unless the board needs it. */
	struct roster_remote *roster_remote; /* Likewise. */
	struct dialog *dialog;               /* NULL unless one is open. */
	struct matrix_job *matrix_job;       /* NULL until the matrix is first shown. */
	struct terminals *terminals;
	struct egress_pane *egress_pane;
	struct passphrase_prompt *passphrase_prompt; /* NULL unless it is being asked. */
};
