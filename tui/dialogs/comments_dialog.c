#include "tui/dialogs/comments_dialog.h"

#include <string.h>

#include "base/units.h"
#include "tui/core/feedback.h"
#include "tui/core/prompt.h"
#include "tui/dialogs/dialog.h"
#include "tui/widgets/field.h"

static const struct dialog_kind kind;

const char *comments_dialog_remark(const json_t *comment)
{
	return js_is(comment, "kind", "revert") ? "(reverted)"
	       : js_bool(comment, "changed")    ? "(changed since)"
						: "";
}

char *comments_dialog_count(const struct app *app)
{
	const json_t *all = app->topics[TOPIC_COMMENTS];
	struct buf text = { 0 };
	int reverts = 0;

	for (int i = 0; i < count_of(all); i++)
		reverts += js_is(item_at(all, i), "kind", "revert");

	int comments = count_of(all) - reverts;

	if (comments)
		buf_printf(&text, "%d comment%s", comments, units_plural(comments));
	if (reverts)
		buf_printf(&text, "%s%d revert%s", comments ? " and " : "", reverts,
			   units_plural(reverts));
	return text.data;
}

static void on_listed(struct app *app, UNUSED const struct rpc *call, json_t *reply)
{
	struct dialog *s = dialog_of(app, &kind);

	if (s) {
		item_keep(&s->reply, json_object_get(reply, "comments"));
		s->stale = true;
	}
}

static void add_comment(json_t *comment, struct page *page)
{
	struct line l = { 0 };

	line_add_member(&l, TONE_BOLD, comment, "path");
	if (number_of(comment, "line"))
		line_addf(&l, TONE_BOLD, ":%lld", number_of(comment, "line"));
	line_clip_start(&l, page->width / 2);
	line_addf(&l, TONE_DIM, "  %s%s", comments_dialog_remark(comment),
		  *comments_dialog_remark(comment) ? " " : "");
	line_add_member(&l, TONE_PLAIN, comment, "text");
	page_add(page, &l, comment);
}

static void build(struct app *app, struct dialog *s)
{
	const json_t *all = app->topics[TOPIC_COMMENTS];
	AUTO_FREE char *count = comments_dialog_count(app);

	for (int i = 0; i < count_of(all); i++)
		add_comment(item_at(all, i), &s->page);
	if (count)
		line_add(&s->summary, TONE_PLAIN, count);
	else
		page_say(&s->page, TONE_DIM, "No comment is waiting to be sent.");
}

/* Only the reply to `comments` has the quotes. */
static void describe(UNUSED struct app *app, struct dialog *s, json_t *comment)
{
	const json_t *quote = NULL;
	struct line l = { 0 };

	for (int i = 0; i < count_of(s->reply); i++)
		if (number_of(item_at(s->reply, i), "id") == number_of(comment, "id"))
			quote = json_object_get(item_at(s->reply, i), "quote");
	line_add_member(&l, TONE_PLAIN, comment, "text");
	if (l.count)
		page_wrap(&s->detail, &l, 0);
	if (js_bool(comment, "withheld"))
		page_say(&s->detail, TONE_DIM,
			 "Nothing is quoted, because the file holds secrets.");
	for (int i = 0; i < count_of(quote); i++) {
		AUTO_FREE char *text = js_bytes(item_at(quote, i));

		for (char *at = text; at && *at; at++)
			*at = *at == '\t' ? ' ' : *at;
		line_addf(&l, TONE_DIM, "> %s", text ? text : "");
		page_add(&s->detail, &l, NULL);
	}
}

static void on_edited(struct app *app, const char *text, json_t *args)
{
	js_set_text(args, "text", text);
	rpc_send(app, RPC("comment-edit", .args = json_incref(args)));
}

/* The prompt has one short line, and must not cut or flatten what it did not write. */
static void edit(struct app *app, const json_t *comment, json_t *args)
{
	AUTO_FREE char *text = js_bytes(json_object_get(comment, "text"));

	if (text && (strlen(text) > FIELD_MAX || strchr(text, '\n')))
		feedback_fail(app,
			      "That is too long for this prompt; use bellglass comment --edit %lld",
			      number_of(comment, "id"));
	else
		prompt_ask(app, PROMPT_COMMENT, "Comment: ", text ? text : "", on_edited,
			   json_incref(args));
}

static void send_all(struct app *app)
{
	AUTO_FREE char *count = comments_dialog_count(app);

	if (count)
		prompt_confirm(app, RPC("comments-send", .success = xasprintf("Sent %s", count)),
			       "Send %s to the agent?", count);
	else
		feedback_fail(app, "There are no comments to send");
}

bool comments_dialog_act(struct app *app, enum action action, const json_t *comment)
{
	AUTO_JSON json_t *args = json_pack("{sI}", "id", number_of(comment, "id"));

	if (action == ACTION_COMMENTS) {
		dialog_open(app, &kind);
		rpc_send(app, RPC("comments", .done = on_listed));
	} else if (action == ACTION_SEND_COMMENTS) {
		send_all(app);
	} else if (action == ACTION_COMMENT && comment) {
		edit(app, comment, args);
	} else if (action == ACTION_REMOVE_COMMENT && comment) {
		prompt_confirm(app, RPC("comment-remove", .args = json_incref(args)),
			       "Remove this comment?");
	} else if (action == ACTION_REMOVE_COMMENT) {
		feedback_fail(app, "There is no comment here");
	} else {
		return false;
	}
	return true;
}

static bool act(struct app *app, UNUSED struct dialog *s, enum action action, json_t *comment)
{
	return comments_dialog_act(app, action == ACTION_OPEN ? ACTION_COMMENT : action, comment);
}

static const struct hint hints[] = {
	{ ACTION_CLOSE, "back" },   { ACTION_SEND_COMMENTS, "send all" },
	{ ACTION_COMMENT, "edit" }, { ACTION_REMOVE_COMMENT, "remove" },
	{ ACTION_DOWN, "next" },    { 0 },
};

static const struct dialog_kind kind = {
	.title = "comments",
	.context = CONTEXT_CHANGES,
	.hints = hints,
	.key = { "id" },
	.stale_on = 1U << TOPIC_COMMENTS,
	.build = build,
	.describe = describe,
	.act = act,
};
