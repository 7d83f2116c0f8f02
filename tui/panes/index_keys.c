#include "tui/panes/index_keys.h"

#include <string.h>

#include "tui/core/feedback.h"
#include "tui/core/key_hints.h"
#include "tui/dialogs/commit_dialog.h"
#include "tui/panes/changes_pane.h"

static void on_done(struct app *app, const struct rpc *call, json_t *reply)
{
	AUTO_FREE char *path = js_bytes(json_object_get(call->args, "path"));
	AUTO_FREE char *what =
		json_object_get(call->args, "hunk")
			? xasprintf("hunk %lld of %s", number_of(call->args, "hunk") + 1, path)
			: xstrdup(path);

	if (js_is(reply, "need", "preview"))
		commit_dialog_look(app, call, reply);
	else if (js_str(reply, "error", NULL))
		feedback_fail(app, "%s", js_str(reply, "error", ""));
	else if (strcmp(call->op, "index-add") == 0)
		feedback_say(app, "Added %s to git's index; %s commits", what,
			     key_hints_sequence(app, ACTION_COMMIT).text);
	else
		feedback_say(app, "Took %s out of git's index", what);
}

/* Both versions are of what is on the screen: the file's line in the list, and its hunks. */
static void send_shown(struct app *app, const char *op, bool hunk)
{
	struct changes *c = app->changes;
	json_t *args = changes_arguments(app);

	if (!hunk)
		json_object_set(args, "listed", json_object_get(args, "version"));
	json_object_del(args, "version");
	json_object_set(args, "version", json_object_get(c->diff.reply, "version"));
	if (hunk) {
		c->in_diff = true;
		js_set_int(args, "hunk", c->diff.rows[c->diff_list.cursor].hunk);
	}
	rpc_send(app, RPC(op, .args = args, .done = on_done, .sees_failure = true));
}

bool index_keys_act(struct app *app, enum action action)
{
	bool hunk = action == ACTION_INDEX_ADD_HUNK || action == ACTION_INDEX_RESET_HUNK;

	if (action < ACTION_INDEX_ADD_HUNK || action > ACTION_INDEX_RESET_FILE)
		return false;
	if (!changes_file(app))
		feedback_fail(app, "No file is selected");
	else if (!changes_up_to_date(app))
		feedback_fail(app, "The file has just changed; look at it again");
	else if (hunk && !app->changes->diff.count)
		feedback_fail(app, "There is no hunk here");
	else
		send_shown(app, action <= ACTION_INDEX_ADD_FILE ? "index-add" : "index-reset",
			   hunk);
	return true;
}
