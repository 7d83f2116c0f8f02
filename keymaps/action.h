/* The table in actions.def, which feeds keymaps, help, the command prompt and the manual. */
#pragma once

#include "base/err.h"

/* Where an action's keys work. A pane's own context goes before CONTEXT_MOVE. */
enum context {
	CONTEXT_PREFIX,
	CONTEXT_MOVE,
	CONTEXT_SCROLLBACK,
	CONTEXT_CHANGES,
	CONTEXT_EGRESS,
	CONTEXT_GRANTS,
	CONTEXT_MASKS,
	CONTEXT_BOARD,
	CONTEXT_CONFIRM,
	CONTEXTS,
};

enum action {
	ACTION_NONE,
#define ACTION(constant, ...) constant,
#include "keymaps/actions.def"
#undef ACTION
	ACTIONS,
};

struct action_spec {
	const char *name;
	enum context context;
	const char *help;
	const char *argument; /* What may follow the name at the command prompt, or NULL. */
};

/* For every action above ACTION_NONE and below ACTIONS. */
const struct action_spec *action_spec(enum action action);

/* Case does not count. ACTION_NONE, with a suggestion in e, if there is none. */
enum action action_find(const char *name, struct err *e);

struct context_spec {
	const char *name, *title;
};
const struct context_spec *action_context(enum context context);
