/* The secrets in the workspace that the agent reads as placeholders, and revealing one. */
#include "tui/core/feedback.h"
#include "tui/core/prompt.h"
#include "tui/core/topics.h"
#include "tui/dialogs/dialogs.h"

enum { STATE_COLS = 11, NAME_COLS_MAX = 32 };

static int widest_name(const json_t *masks)
{
	int widest = 0;

	for (int i = 0; i < count_of(masks); i++) {
		AUTO_LINE struct line name = { 0 };

		line_add_member(&name, TONE_PLAIN, item_at(masks, i), "name");
		widest = MAX(widest, name.width);
	}
	return MIN(widest, NAME_COLS_MAX);
}

static void write_mask(json_t *mask, int name_cols, struct page *page)
{
	struct line l = { 0 }, path = { 0 };

	if (js_bool(mask, "revealed"))
		line_add(&l, TONE_ALARM, "!revealed");
	else
		line_add(&l, TONE_GOOD, "masked");
	line_fill(&l, TONE_PLAIN, ' ', STATE_COLS);
	line_add_member(&l, TONE_BOLD, mask, "name");
	line_fit(&l, MIN(STATE_COLS + name_cols, page->width * 2 / 3));
	line_add(&l, TONE_PLAIN, "  ");
	line_add_member(&path, TONE_PLAIN, mask, "path");
	line_clip_start(&path, page->width - l.width);
	line_join(&l, &path);
	page_add(page, &l, mask);
}

static void build(struct app *app, struct dialog *s)
{
	const json_t *masks = app->topics[TOPIC_MASKS];
	int name_cols = widest_name(masks);

	for (int i = 0; i < count_of(masks); i++)
		write_mask(item_at(masks, i), name_cols, &s->page);
	if (count_of(masks))
		return;
	if (topics_workspace_is_bare(app))
		page_say(&s->page, TONE_BAD, "Nothing is masked: the workspace has no guard.");
	else
		page_say(&s->page, TONE_DIM, "%s",
			 masks ? "No secret has been found in the workspace." : "Looking…");
}

static void describe(UNUSED struct app *app, struct dialog *s, json_t *mask)
{
	page_member(&s->detail, "name", TONE_BOLD, mask, "name");
	page_member(&s->detail, "file", TONE_PLAIN, mask, "path");
	if (js_bool(mask, "revealed"))
		page_say(&s->detail, TONE_BAD,
			 "The agent reads the real value until the session ends.");
	else
		page_member(&s->detail, "agent reads", TONE_PLAIN, mask, "placeholder");
}

static bool act(struct app *app, UNUSED struct dialog *s, enum action action, json_t *mask)
{
	if (action != ACTION_REVEAL || !mask)
		return false;
	if (js_bool(mask, "revealed")) {
		feedback_fail(app, "That is revealed already");
		return true;
	}

	struct rpc reveal =
		RPC("reveal", .args = json_pack("{sO}", "id", json_object_get(mask, "id")));
	const char *name = js_str(mask, "name", "");

	reveal.success = xasprintf("Revealed %s to the agent for this session", name);
	prompt_confirm(app, reveal, "Let the agent read the real %s?", name);
	return true;
}

static const struct hint hints[] = {
	{ ACTION_CLOSE, "back" },
	{ ACTION_REVEAL, "reveal to the agent" },
	{ ACTION_DOWN, "next" },
	{ ACTION_SEARCH, "search" },
	{ 0 },
};

const struct dialog_kind masks_dialog = {
	.title = "masked secrets",
	.context = CONTEXT_MASKS,
	.hints = hints,
	.key = { "id", "path", "name" }, /* One value may be in many files. */
	.build = build,
	.describe = describe,
	.act = act,
};
