#include "keymaps/action.h"

#include <strings.h>

#include "base/text.h"

static const struct action_spec actions[ACTIONS] = {
	[ACTION_ALLOW] = { "allow", CONTEXT_PREFIX, "Allow the request for this session",
			   "[TIME] [METHOD] [/PATH]" },
	[ACTION_ALLOW_ONCE] = { "allow-once", CONTEXT_PREFIX, "Allow it once", NULL },
	[ACTION_ALLOW_ALWAYS] = { "allow-always", CONTEXT_PREFIX, "Allow it always in this project",
				  NULL },
	[ACTION_DENY] = { "deny", CONTEXT_PREFIX, "Deny it", NULL },
	[ACTION_DENY_ALWAYS] = { "deny-always", CONTEXT_PREFIX, "Deny it always in this project",
				 NULL },
	[ACTION_CHECKPOINT] = { "checkpoint", CONTEXT_PREFIX, "Save the workspace as it is",
				"[--memory] [LABEL]" },
	[ACTION_ROLLBACK] = { "rollback", CONTEXT_PREFIX,
			      "Pick a checkpoint, preview, and roll back", "[N]" },
	[ACTION_UNDO] = { "undo", CONTEXT_PREFIX, "Take back the last rollback", NULL },
	[ACTION_NEXT_PANE] = { "next-pane", CONTEXT_PREFIX, "Go to the next pane", NULL },
	[ACTION_ZOOM] = { "zoom", CONTEXT_PREFIX, "Fill the window with this pane, or stop", NULL },
	[ACTION_SCROLL] = { "scroll", CONTEXT_PREFIX, "Scroll back, search and copy", NULL },
	[ACTION_MATRIX] = { "matrix", CONTEXT_PREFIX, "Measure this sandbox and every row", NULL },
	[ACTION_TIMELINE] = { "timeline", CONTEXT_PREFIX, "List checkpoints, edits and connections",
			      NULL },
	[ACTION_SESSIONS] = { "sessions", CONTEXT_PREFIX, "Switch to another session", "[NAME]" },
	[ACTION_PROMPT] = { "prompt", CONTEXT_PREFIX, "Run an action by name", NULL },
	[ACTION_HELP] = { "help", CONTEXT_PREFIX, "List the keys", NULL },
	[ACTION_DETACH] = { "detach", CONTEXT_PREFIX, "Leave; the session runs on", NULL },
	[ACTION_STOP] = { "stop", CONTEXT_PREFIX, "End the session", NULL },
	[ACTION_SEND_PREFIX] = { "send-prefix", CONTEXT_PREFIX, "Send the prefix key itself",
				 NULL },
	[ACTION_INSPECT] = { "inspect", CONTEXT_PREFIX, "Show all that is known of the request",
			     NULL },
	[ACTION_NEXT_REQUEST] = { "next-request", CONTEXT_PREFIX,
				  "Put the next waiting request in the bar", NULL },
	[ACTION_NEXT_WAITING] = { "next-waiting", CONTEXT_PREFIX,
				  "Go to the next session with a request", NULL },
	[ACTION_REVIEW] = { "review", CONTEXT_PREFIX, "Review the changes in the whole window",
			    NULL },
	[ACTION_EGRESS] = { "egress", CONTEXT_PREFIX, "Go to the egress pane", NULL },
	[ACTION_GRANTS] = { "grants", CONTEXT_PREFIX, "List, edit and revoke grants", NULL },
	[ACTION_GRANT] = { "grant", CONTEXT_PREFIX, "Allow a host or rule for this session",
			   "[RULE]" },
	[ACTION_BLOCK] = { "block", CONTEXT_PREFIX, "Deny a host or rule for this session",
			   "[RULE]" },
	[ACTION_APPLY] = { "apply", CONTEXT_PREFIX, "Apply all staged changes to the real tree",
			   NULL },
	[ACTION_DISCARD] = { "discard", CONTEXT_PREFIX, "Drop all staged changes", NULL },
	[ACTION_SHELL] = { "shell", CONTEXT_PREFIX, "Open a shell in the same sandbox", NULL },
	[ACTION_ACTIVITY] = { "activity", CONTEXT_PREFIX,
			      "Show processes, commands and blocked calls", NULL },
	[ACTION_MASKS] = { "masks", CONTEXT_PREFIX, "List the masked secrets, and reveal one",
			   NULL },
	[ACTION_READS] = { "reads", CONTEXT_PREFIX, "List the files that the agent has read",
			   NULL },
	[ACTION_MESSAGES] = { "messages", CONTEXT_PREFIX, "Show earlier messages", NULL },
	[ACTION_PREVIOUS_PANE] = { "previous-pane", CONTEXT_PREFIX, "Go to the previous pane",
				   NULL },
	[ACTION_HIDE_PANE] = { "hide-pane", CONTEXT_PREFIX, "Hide this pane", NULL },
	[ACTION_RESET_LAYOUT] = { "reset-layout", CONTEXT_PREFIX,
				  "Show every pane at its usual size", NULL },
	[ACTION_RESIZE_LEFT] = { "resize-left", CONTEXT_PREFIX, "Move the upright divider left",
				 NULL },
	[ACTION_RESIZE_RIGHT] = { "resize-right", CONTEXT_PREFIX, "Move the upright divider right",
				  NULL },
	[ACTION_RESIZE_UP] = { "resize-up", CONTEXT_PREFIX, "Move this pane's level divider up",
			       NULL },
	[ACTION_RESIZE_DOWN] = { "resize-down", CONTEXT_PREFIX,
				 "Move this pane's level divider down", NULL },
	[ACTION_MOUSE] = { "mouse", CONTEXT_PREFIX, "Leave the mouse to the terminal, or stop",
			   NULL },
	[ACTION_REDRAW] = { "redraw", CONTEXT_PREFIX, "Paint the whole window again", NULL },
	[ACTION_SUSPEND] = { "suspend", CONTEXT_PREFIX, "Suspend to the shell; the agent runs on",
			     NULL },

	[ACTION_UP] = { "up", CONTEXT_MOVE, "Up a line", NULL },
	[ACTION_DOWN] = { "down", CONTEXT_MOVE, "Down a line", NULL },
	[ACTION_LEFT] = { "left", CONTEXT_MOVE, "Left", NULL },
	[ACTION_RIGHT] = { "right", CONTEXT_MOVE, "Right", NULL },
	[ACTION_HALF_UP] = { "half-up", CONTEXT_MOVE, "Up half a page", NULL },
	[ACTION_HALF_DOWN] = { "half-down", CONTEXT_MOVE, "Down half a page", NULL },
	[ACTION_PAGE_UP] = { "page-up", CONTEXT_MOVE, "Up a page", NULL },
	[ACTION_PAGE_DOWN] = { "page-down", CONTEXT_MOVE, "Down a page", NULL },
	[ACTION_TOP] = { "top", CONTEXT_MOVE, "To the top", NULL },
	[ACTION_BOTTOM] = { "bottom", CONTEXT_MOVE, "To the bottom", NULL },
	[ACTION_SEARCH] = { "search", CONTEXT_MOVE, "Search forward", "[TEXT]" },
	[ACTION_SEARCH_BACK] = { "search-back", CONTEXT_MOVE, "Search backward", "[TEXT]" },
	[ACTION_SEARCH_NEXT] = { "search-next", CONTEXT_MOVE, "Repeat the search", NULL },
	[ACTION_SEARCH_PREVIOUS] = { "search-previous", CONTEXT_MOVE, "Repeat it the other way",
				     NULL },
	[ACTION_OPEN] = { "open", CONTEXT_MOVE, "Open or choose what is selected", NULL },
	[ACTION_CLOSE] = { "close", CONTEXT_MOVE, "Go back", NULL },

	[ACTION_WORD_BACK] = { "word-back", CONTEXT_SCROLLBACK, "Back a word", NULL },
	[ACTION_WORD_NEXT] = { "word-next", CONTEXT_SCROLLBACK, "On a word", NULL },
	[ACTION_LINE_START] = { "line-start", CONTEXT_SCROLLBACK, "To the start of the line",
				NULL },
	[ACTION_LINE_END] = { "line-end", CONTEXT_SCROLLBACK, "To the end of the line", NULL },
	[ACTION_SELECT] = { "select", CONTEXT_SCROLLBACK, "Start or drop a selection", NULL },
	[ACTION_COPY] = { "copy", CONTEXT_SCROLLBACK, "Copy the selection, or the line", NULL },

	[ACTION_NEXT_FILE] = { "next-file", CONTEXT_CHANGES, "Next file", NULL },
	[ACTION_PREVIOUS_FILE] = { "previous-file", CONTEXT_CHANGES, "Previous file", NULL },
	[ACTION_NEXT_HUNK] = { "next-hunk", CONTEXT_CHANGES, "Next hunk", NULL },
	[ACTION_PREVIOUS_HUNK] = { "previous-hunk", CONTEXT_CHANGES, "Previous hunk", NULL },
	[ACTION_BASE] = { "base", CONTEXT_CHANGES, "Choose what to compare", "[N [M]]" },
	[ACTION_SIDE_BY_SIDE] = { "side-by-side", CONTEXT_CHANGES, "Side by side, or unified",
				  NULL },
	[ACTION_TREE] = { "tree", CONTEXT_CHANGES, "Files as a tree, or as a list", NULL },
	[ACTION_FOLLOW] = { "follow", CONTEXT_CHANGES, "Follow the latest edit, or stop", NULL },
	[ACTION_AUTHOR] = { "author", CONTEXT_CHANGES, "List the agent's files, yours, or all",
			    NULL },
	[ACTION_SEEN] = { "seen", CONTEXT_CHANGES, "Mark the file as seen until it changes", NULL },
	[ACTION_EDIT] = { "edit", CONTEXT_CHANGES, "Open the file in $EDITOR", NULL },
	[ACTION_REVERT_HUNK] = { "revert-hunk", CONTEXT_CHANGES, "Revert this hunk", NULL },
	[ACTION_REVERT_FILE] = { "revert-file", CONTEXT_CHANGES, "Revert this file", NULL },
	[ACTION_APPLY_HUNK] = { "apply-hunk", CONTEXT_CHANGES, "Apply this staged hunk", NULL },
	[ACTION_APPLY_FILE] = { "apply-file", CONTEXT_CHANGES, "Apply this staged file", NULL },

	[ACTION_ROW_ALLOW] = { "row-allow", CONTEXT_EGRESS, "Allow this row for the session",
			       NULL },
	[ACTION_ROW_ALLOW_ONCE] = { "row-allow-once", CONTEXT_EGRESS, "Allow it once", NULL },
	[ACTION_ROW_ALLOW_ALWAYS] = { "row-allow-always", CONTEXT_EGRESS,
				      "Allow it always in this project", NULL },
	[ACTION_ROW_DENY] = { "row-deny", CONTEXT_EGRESS, "Deny it, and close its connections",
			      NULL },

	[ACTION_GRANT_ADD] = { "grant-add", CONTEXT_GRANTS, "Add a rule", NULL },
	[ACTION_GRANT_EDIT] = { "grant-edit", CONTEXT_GRANTS, "Edit this rule", NULL },
	[ACTION_GRANT_REVOKE] = { "grant-revoke", CONTEXT_GRANTS,
				  "Revoke it, and close its connections", NULL },

	[ACTION_REVEAL] = { "reveal", CONTEXT_MASKS, "Let the agent read this value", NULL },

	[ACTION_CONFIRM] = { "confirm", CONTEXT_CONFIRM, "Yes, do it", NULL },
	[ACTION_CANCEL] = { "cancel", CONTEXT_CONFIRM, "No", NULL },
	[ACTION_KEEP_GIT] = { "keep-git", CONTEXT_CONFIRM, "Roll back files, but leave .git alone",
			      NULL },
	[ACTION_EVERYTHING] = { "everything", CONTEXT_CONFIRM,
				"Take back your own edits too, or stop", NULL },
	[ACTION_KEEP_OUTSIDE] = { "keep-outside", CONTEXT_CONFIRM,
				  "With no guard, keep files changed from outside", NULL },
};

static const struct context_spec contexts[CONTEXTS] = {
	[CONTEXT_PREFIX] = { "prefix", "After the prefix" },
	[CONTEXT_MOVE] = { "move", "In every list and in the scrollback" },
	[CONTEXT_SCROLLBACK] = { "scrollback", "In the scrollback" },
	[CONTEXT_CHANGES] = { "changes", "In the changes pane" },
	[CONTEXT_EGRESS] = { "egress", "In the egress pane" },
	[CONTEXT_GRANTS] = { "grants", "In the list of grants" },
	[CONTEXT_MASKS] = { "masks", "In the list of masked secrets" },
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
