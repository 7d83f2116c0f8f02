#include "keymaps/action.h"

#include <strings.h>

#include "base/text.h"

static const struct action_spec actions[ACTIONS] = {
#define ACTION(constant, name, context, ...) [constant] = { name, CONTEXT_##context, __VA_ARGS__ },
#include "keymaps/actions.def"
#undef ACTION
};

static const struct context_spec contexts[CONTEXTS] = {
	[CONTEXT_PREFIX] = { "prefix", "After the prefix" },
	[CONTEXT_MOVE] = { "move", "In every list and in the scrollback" },
	[CONTEXT_SCROLLBACK] = { "scrollback", "In the scrollback" },
	[CONTEXT_CHANGES] = { "changes", "In the changes pane" },
	[CONTEXT_EGRESS] = { "egress", "In the egress pane" },
	[CONTEXT_GRANTS] = { "grants", "In the list of grants" },
	[CONTEXT_MASKS] = { "masks", "In the list of masked secrets" },
	[CONTEXT_BOARD] = { "board", "On the board of sessions" },
	[CONTEXT_CONFIRM] = { "confirm", "In a preview or a question" },
};

const struct action_spec *action_spec(enum action action)
{
	return &actions[action];
}

enum action action_find(const char *name, struct err *e)
{
	struct text_guess guess = { .typed = name };

	for (enum action a = ACTION_NONE + 1; a < ACTIONS; a++) {
		if (strcasecmp(name, actions[a].name) == 0)
			return a;
		text_guess_offer(&guess, actions[a].name);
	}
	err_set(e, 0, "there is no action \"%s\"", name);
	if (guess.best)
		err_hint(e, "did you mean %s?", guess.best);
	else
		err_hint(e, "`bellglass keys` lists them");
	return ACTION_NONE;
}

const struct context_spec *action_context(enum context context)
{
	return &contexts[context];
}
