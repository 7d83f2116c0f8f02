/* Checkpoints, edits, commits, connections and uses of secrets, with rollback from any entry. */
#include "tui/core/feedback.h"
#include "tui/core/rpc.h"
#include "tui/dialogs/dialogs.h"

static void write_entry(json_t *entry, struct page *page)
{
	static const struct {
		const char *type;
		enum tone tone;
	} tones[] = { { "checkpoint", TONE_KEY }, { "rollback", TONE_BAD }, { "secret", TONE_WARN },
		      { "net", TONE_ACCENT },     { "files", TONE_GOOD },   { "commit", TONE_BOLD },
		      { "", TONE_PLAIN } };
	struct line l = { 0 };
	size_t i = 0;

	while (i < COUNT(tones) - 1 && !js_is(entry, "type", tones[i].type))
		i++;
	line_add_time(&l, TONE_DIM, js_str(entry, "time", NULL));
	line_addf(&l, tones[i].tone, "  %-10s  ", js_str(entry, "type", ""));
	line_add_member(&l, i == 0 ? TONE_BOLD : TONE_PLAIN, entry, "text");
	page_add(page, &l, entry);
}

static void on_fetched(struct app *app, UNUSED const struct rpc *call, json_t *reply)
{
	struct dialog *s = dialog_of(app, &timeline_dialog);

	if (!s)
		return;
	item_keep(&s->reply, reply);
	s->asking = false;
}

static void build(struct app *app, struct dialog *s)
{
	const json_t *entries = json_object_get(s->reply, "entries");

	if ((!s->reply || s->stale) && !s->asking) {
		s->asking = true;
		s->stale = false;
		rpc_send(app, RPC("timeline", .done = on_fetched, .sees_failure = true));
	}
	if (!entries)
		page_say(&s->page, s->reply ? TONE_BAD : TONE_DIM, "%s",
			 js_str(s->reply, "error", "Looking…"));
	for (int i = count_of(entries) - 1; i >= 0; i--)
		write_entry(item_at(entries, i), &s->page);
	line_add(&s->summary, TONE_DIM, "newest first");
}

static bool act(struct app *app, UNUSED struct dialog *s, enum action action, json_t *entry)
{
	if (action != ACTION_OPEN || !entry)
		return false;
	if (json_is_integer(json_object_get(entry, "checkpoint")))
		rollback_pick_at(app, number_of(entry, "checkpoint"));
	else
		feedback_fail(app, "No checkpoint is kept from before that");
	return true;
}

static const struct hint hints[] = {
	{ ACTION_CLOSE, "back" },
	{ ACTION_OPEN, "preview a rollback to here" },
	{ ACTION_SEARCH, "search" },
	{ 0 },
};

const struct dialog_kind timeline_dialog = {
	.title = "timeline",
	.hints = hints,
	.key = { "time", "type", "text" },
	.stale_on = 1U << TOPIC_CHECKPOINTS | 1U << TOPIC_CHANGES | 1U << TOPIC_EGRESS |
		    1U << TOPIC_GIT,
	.build = build,
	.act = act,
};
