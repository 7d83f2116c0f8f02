#include "tui/panes/pane_comments.h"

#include "tui/core/feedback.h"
#include "tui/core/prompt.h"
#include "tui/dialogs/comments_dialog.h"
#include "tui/panes/changes_pane.h"

static bool is_shown_as_removed(const struct diff *d, long long old_number)
{
	for (size_t i = 0; old_number && i < d->line_count; i++)
		if (d->lines[i].old_number == old_number)
			return d->lines[i].kind == '-';
	return false;
}

/* It goes under the last of its lines. */
static json_t *place(const struct diff *d, const json_t *comment)
{
	long long line = number_of(comment, "line"), count = number_of(comment, "count");
	bool whole = !js_bool(comment, "changed") && !js_is(comment, "kind", "revert");
	json_t *out = json_copy((json_t *)comment);

	js_set_text(out, "label", comments_dialog_remark(comment));
	if (whole && is_shown_as_removed(d, number_of(comment, "old_line"))) {
		js_set_text(out, "side", "old");
		js_set_int(out, "line", number_of(comment, "old_line"));
	} else if (whole && count > 1) {
		js_set_int(out, "line", line + count - 1);
		json_object_set_new(out, "label",
				    json_sprintf("(lines %lld-%lld)", line, line + count - 1));
	}
	return out;
}

static json_t *comments_on_file(const struct app *app)
{
	const json_t *all = app->topics[TOPIC_COMMENTS];
	json_t *out = json_array();

	for (int i = 0; i < count_of(all); i++)
		if (js_str(item_at(all, i), "text", NULL) &&
		    json_equal(json_object_get(item_at(all, i), "path"), app->changes->path))
			json_array_append_new(out, place(&app->changes->diff, item_at(all, i)));
	return out;
}

void pane_comments_show(struct app *app)
{
	struct changes *c = app->changes;
	AUTO_JSON json_t *comments = comments_on_file(app);
	int line = diff_line_at(&c->diff, c->diff_list.cursor);

	diff_set_comments(&c->diff, comments);
	if (line >= 0 && diff_line_at(&c->diff, c->diff_list.cursor) != line)
		c->diff_list.cursor = diff_row_of(&c->diff, line);
	list_fit(&c->diff_list, c->diff_list.area, (int)c->diff.count);
}

void pane_comments_locate(struct app *app)
{
	pane_comments_show(app);
	if (count_of(app->changes->diff.comments))
		rpc_send(app, RPC("comments", .args = NULL));
}

static void on_written(struct app *app, const char *text, json_t *draft)
{
	rpc_send(app, RPC("comment",
			  .args = json_pack("{sO so}", "draft", json_object_get(draft, "draft"),
					    "text", js_text(text))));
	rpc_send(app, RPC("comments", .args = NULL)); /* Its lines may have moved meanwhile. */
}

/* The lines are quoted by now, so the file may change while the user types. */
static void on_drafted(struct app *app, const struct rpc *call, json_t *reply)
{
	long long line = MAX(number_of(call->args, "line"), number_of(call->args, "old_line"));
	AUTO_FREE char *label =
		line ? xasprintf("Comment on line %lld: ", line)
		     : xasprintf("Comment on this %s: ",
				 json_object_get(call->args, "hunk") ? "hunk" : "file");

	prompt_ask(app, PROMPT_COMMENT, label, "", on_written, json_incref(reply));
}

static const struct diff_row *row_at_cursor(const struct changes *c)
{
	return c->diff_list.cursor < (int)c->diff.count ? &c->diff.rows[c->diff_list.cursor] : NULL;
}

static void begin(struct app *app, bool whole_hunk, const char *text)
{
	const struct changes *c = app->changes;
	const struct diff_row *row = c->in_diff || whole_hunk ? row_at_cursor(c) : NULL;
	json_t *args = changes_arguments(app);

	if (row) {
		js_set_int(args, "hunk", row->hunk);
		json_object_set(args, "version", json_object_get(c->diff.reply, "version"));
	}
	if (row && !whole_hunk && row->new.number)
		js_set_int(args, "line", row->new.number);
	else if (row && !whole_hunk && row->old.number)
		js_set_int(args, "old_line", row->old.number);
	js_set_text(args, "text", text);
	js_set_bool(args, "draft", !text);
	rpc_send(app, RPC("comment", .args = args, .done = text ? NULL : on_drafted,
			  .holds_keys = true));
}

bool pane_comments_act(struct app *app, enum action action, const char *argument)
{
	const struct changes *c = app->changes;
	const struct diff_row *row = c->in_diff ? row_at_cursor(c) : NULL;

	if (comments_dialog_act(app, action, row && !argument ? row->comment : NULL))
		return true;
	if (action != ACTION_COMMENT && action != ACTION_COMMENT_HUNK)
		return false;
	if (changes_file(app))
		begin(app, action == ACTION_COMMENT_HUNK, argument);
	else
		feedback_fail(app, "No file is selected");
	return true;
}
