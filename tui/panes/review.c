#include "tui/panes/review.h"

#include <errno.h>
#include <string.h>

#include "tui/core/feedback.h"
#include "tui/core/key_hints.h"
#include "tui/core/prompt.h"
#include "tui/core/topics.h"
#include "tui/dialogs/apply_dialog.h"
#include "tui/dialogs/dialogs.h"
#include "tui/panes/changes_pane.h"
#include "tui/panes/editor.h"
#include "tui/remote/remote_client.h"
#include "tui/term/term.h"

static bool is_staged(struct app *app)
{
	bool staged = js_bool(app->topics[TOPIC_CHANGES], "staged");

	if (!staged)
		feedback_fail(app,
			      "Nothing is staged: the agent works on the real tree unless it is "
			      "started with --staged");
	return staged;
}

/* What is applied is the file's whole staged change, or a hunk of that. */
static bool shows_all_staged(struct app *app)
{
	if (js_bool(changes_file(app), "again"))
		feedback_fail(app, "Only what is new is shown; %s shows all that is staged",
			      key_short(keymap_key(&app->keymap, ACTION_SINCE_START)).text);
	return !js_bool(changes_file(app), "again");
}

/* Names the selected file, or the hunk under the cursor in the version that is on the screen. */
static json_t *target(struct app *app, bool hunk)
{
	const struct changes *c = app->changes;

	if (json_is_integer(json_object_get(app->topics[TOPIC_CHANGES], "to"))) {
		feedback_fail(app,
			      "Two checkpoints are being compared; choose a base for the present");
		return NULL;
	}
	if (hunk && (!c->diff.count || !changes_up_to_date(app))) {
		feedback_fail(app, "There is no hunk here");
		return NULL;
	}

	json_t *args = changes_arguments(app);

	json_object_del(args, "version");
	if (hunk) {
		app->changes->in_diff = true;
		js_set_int(args, "hunk", c->diff.rows[c->diff_list.cursor].hunk);
		json_object_set(args, "version", json_object_get(c->diff.reply, "version"));
	}
	return args;
}

static char *describe(const json_t *args)
{
	AUTO_FREE char *path = js_bytes(json_object_get(args, "path"));

	if (json_object_get(args, "hunk"))
		return xasprintf("hunk %lld of %s", number_of(args, "hunk") + 1, path);
	return xstrdup(path ? path : "everything");
}

static void on_applied(struct app *app, const struct rpc *call, json_t *reply)
{
	AUTO_FREE char *what = describe(call->args);

	if (number_of(reply, "failed"))
		apply_show_outcome(app, reply);
	else
		feedback_say(app, "Applied %s to the real tree; %s takes it back", what,
			     key_hints_sequence(app, ACTION_UNDO).text);
}

static bool has_flag(const json_t *report)
{
	const json_t *files = json_object_get(report, "files");

	for (int i = 0; i < count_of(files); i++)
		if (js_str(item_at(files, i), "flag", NULL))
			return true;
	return false;
}

static void confirm(struct app *app, const char *op, json_t *args);

/* Takes `call`. The question says so whenever a yes could take an edit of the user's. */
static void ask_revert(struct app *app, struct rpc call, const json_t *preview)
{
	const json_t *file = changes_file(app);
	AUTO_FREE char *what = describe(call.args);
	bool only_agent = js_is(call.args, "by", "agent");

	if (only_agent &&
	    (number_of(preview, "conflict_count") || !number_of(preview, "file_count"))) {
		json_object_del(call.args, "by");
		json_object_del(call.args, "preview");
		confirm(app, "revert", json_incref(call.args));
		rpc_free(&call);
		return;
	}
	call.success = xasprintf("Reverted %s; %s takes it back", what,
				 key_hints_sequence(app, ACTION_UNDO).text);
	if (only_agent)
		prompt_confirm(app, call, "Revert the agent's changes to %s? Yours stay.", what);
	else if (js_is(file, "by", "user"))
		prompt_confirm(app, call, "Revert %s? This edit is your own.", what);
	else if (js_is(file, "by", "both"))
		prompt_confirm(app, call, "Revert %s? Your own edits in it go too.", what);
	else
		prompt_confirm(app, call, "Revert %s?", what);
}

static void on_previewed(struct app *app, const struct rpc *dry, json_t *preview)
{
	struct rpc call = RPC(dry->op, .args = json_copy(dry->args));
	bool flagged = has_flag(preview) || has_flag(app->topics[TOPIC_CHANGES]);
	AUTO_FREE char *what = describe(call.args);

	json_object_del(call.args, "dry_run");
	json_object_set(call.args, "preview", json_object_get(preview, "preview"));
	if (strcmp(call.op, "revert") == 0) {
		ask_revert(app, call, preview);
	} else if (strcmp(call.op, "discard") == 0) {
		call.success = xstrdup("Discarded the staged changes");
		prompt_confirm(app, call, "Discard all staged changes?");
	} else if (apply_show_preview(app, call.args, preview)) {
		rpc_free(&call);
	} else {
		call.done = on_applied;
		prompt_confirm(app, call, "Apply %s to the real tree?",
			       json_object_get(call.args, "path") ? what
			       : flagged ? "all staged changes, flagged ones too,"
					 : "all staged changes");
	}
}

/* A dry run comes first, so that a yes covers nothing that happens while the question is open. */
static void confirm(struct app *app, const char *op, json_t *args)
{
	if (!args)
		return;
	js_set_bool(args, "dry_run", true);
	rpc_send(app, RPC(op, .args = args, .done = on_previewed, .holds_keys = true));
}

static void revert(struct app *app, bool hunk)
{
	json_t *args = target(app, hunk);

	if (args && !hunk && js_is(changes_file(app), "by", "both"))
		js_set_text(args, "by", "agent");
	confirm(app, "revert", args);
}

void review_apply_all(struct app *app, const char *branch)
{
	if (branch)
		apply_make_branch(app, branch);
	else if (is_staged(app))
		confirm(app, "apply", json_object());
}

void review_discard_all(struct app *app)
{
	if (is_staged(app))
		confirm(app, "discard", json_object());
}

static int lend_terminal(void *app, const char *path, char *const argv[], char *const env[],
			 struct err *e)
{
	return term_run(((struct app *)app)->paint.term, path, argv, env, e);
}

/*
 * The editor is that machine's, so that no program here opens what it sends. A failure stays on the
 * screen until it has been read.
 */
static int edit_there(struct app *app, const struct editing *what, struct err *e)
{
	char script[] = "\"$@\" || { printf 'Press Enter to return. '; read -r _; }";
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	AUTO_STRV struct strv argv = { 0 };

	if (!self)
		return err_set(e, errno, "find this program through /proc/self/exe");
	strv_add_all(&argv, (char *[]){ "sh", "-c", script, "sh", self, NULL });
	strv_addf(&argv, "--host=%s", remote_host(remote_client_host(app->client)));
	strv_add(&argv, "edit");
	strv_addf(&argv, "--line=%d", what->line > 0 ? what->line : 1);
	strv_add(&argv, "--");
	strv_add(&argv, strrchr(client_name(app->client), ':') + 1);
	strv_add(&argv, what->path);
	return lend_terminal(app, "/bin/sh", argv.items, NULL, e);
}

static void edit(struct app *app)
{
	const struct changes *c = app->changes;
	AUTO_FREE char *path = js_bytes(c->path);
	struct editing what = { app->topics[TOPIC_SESSION],
				app->topics[TOPIC_CHANGES],
				path ? path : "",
				diff_line_number(&c->diff, c->diff_list.cursor),
				lend_terminal,
				app };
	struct err e;

	if ((remote_client_host(app->client) ? edit_there(app, &what, &e)
					     : editor_open(&what, &e)) < 0)
		feedback_fail(app, "%s", e.text);
}

bool review_act(struct app *app, enum action action, const char *argument)
{
	static const char *const bases[] = { "unreviewed", "prompt", "start", "head",
					     "merge-base" };

	if (action >= ACTION_SINCE_REVIEW && action <= ACTION_SINCE_MERGE_BASE)
		rpc_send(app, RPC("base",
				  .args = json_pack("{ss}", "since",
						    bases[action - ACTION_SINCE_REVIEW]),
				  .holds_keys = true));
	else if (action == ACTION_BASE)
		base_pick(app, argument);
	else if (action < ACTION_EDIT || action > ACTION_APPLY_FILE)
		return false;
	else if (!changes_file(app))
		feedback_fail(app, "No file has changed");
	else if (action == ACTION_EDIT)
		edit(app);
	else if (action == ACTION_REVERT_HUNK || action == ACTION_REVERT_FILE)
		revert(app, action == ACTION_REVERT_HUNK);
	else if (is_staged(app) && shows_all_staged(app))
		confirm(app, "apply", target(app, action == ACTION_APPLY_HUNK));
	return true;
}
