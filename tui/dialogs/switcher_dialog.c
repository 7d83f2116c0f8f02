/*
 * Every session with its changes and waiting requests, kept live for as long as the dialog is open.
 */
#include <string.h>

#include "base/units.h"
#include "session/records/registry.h"
#include "tui/core/draw.h"
#include "tui/core/feedback.h"
#include "tui/dialogs/dialogs.h"

enum { ENDED_MAX = 20, NAME_COLS_MAX = 24 };

struct peer {
	struct app *app;
	json_t *record;            /* The registry's. */
	json_t *pending, *changes; /* Its topics, once they have come. */
	struct client *client;     /* NULL for an ended session. */
};

struct peers {
	struct peer *at;
	size_t count;
	bool jumping; /* To the next one with a request, as soon as that is known. */
};

static const struct dialog_kind kind;

static bool is_current(const struct app *app, const json_t *record)
{
	return js_is(record, "name", client_name(app->client));
}

static bool is_running(const json_t *record)
{
	return js_is(record, "state", "running");
}

void switcher_jump(struct app *app)
{
	const struct dialog *s = dialog_of(app, &kind);
	const struct peers *p = s ? s->own : NULL;
	size_t here = 0;

	if (!p || !p->jumping)
		return;
	while (here < p->count && !is_current(app, p->at[here].record))
		here++;
	for (size_t n = 1; n <= p->count; n++) {
		const json_t *record = p->at[(here + n) % p->count].record;
		const json_t *pending = p->at[(here + n) % p->count].pending;

		if (!is_running(record) || is_current(app, record))
			continue;
		if (!pending)
			return;
		if (count_of(pending)) {
			AUTO_FREE char *name = xstrdup(js_str(record, "name", ""));

			app->switch_to(app, name);
			return;
		}
	}
	dialog_close(app);
	feedback_say(app, "No other session has a request waiting");
}

static void on_event(void *arg, const char *name, json_t *data)
{
	struct peer *peer = arg;
	json_t **topic = strcmp(name, "pending") == 0 ? &peer->pending : &peer->changes;

	item_keep(topic, data);
	draw_soon(peer->app);
}

static void on_lost(void *arg)
{
	struct peer *peer = arg;

	js_set_text(peer->record, "state", "ended");
	draw_soon(peer->app);
}

static void add_peer(struct app *app, struct peers *p, json_t *record)
{
	struct peer *peer = &p->at[p->count++];
	struct err e;

	*peer = (struct peer){ .app = app, .record = json_incref(record) };
	if (!is_running(record))
		return;
	peer->client = client_open(js_str(record, "name", ""), app->loop, &e);
	if (!peer->client) {
		js_set_text(record, "state", "unreachable");
		return;
	}
	client_listen(peer->client, on_event, on_lost, peer);
	client_send(peer->client, "watch", json_pack("{s[ss]}", "topics", "pending", "changes"),
		    NULL, NULL);
}

static void close_peers(struct dialog *s)
{
	struct peers *p = s->own;

	for (size_t i = 0; i < p->count; i++) {
		client_close(p->at[i].client);
		json_decref(p->at[i].record);
		json_decref(p->at[i].pending);
		json_decref(p->at[i].changes);
	}
	free(p->at);
}

static void add_state(const struct peer *peer, struct line *out)
{
	const json_t *record = peer->record, *changes = peer->changes;
	int waiting = count_of(peer->pending);
	long long files = number_of(changes, "file_count");

	if (!is_running(record)) {
		line_add_member(out, TONE_DIM, record, "state");
		return;
	}
	if (waiting) {
		line_addf(out, TONE_ASK, " ? %d waiting ", waiting);
		line_add(out, TONE_PLAIN, " ");
	}
	if (changes)
		line_addf(out, files ? TONE_PLAIN : TONE_DIM, "%lld file%s ", files,
			  units_plural(files));
	line_add_counts(out, number_of(changes, "added"), number_of(changes, "removed"));
}

static void build(struct app *app, struct dialog *s)
{
	const struct peers *p = s->own;
	int names = 0;

	for (size_t i = 0; i < p->count; i++)
		names = clamp((int)strlen(js_str(p->at[i].record, "name", "")), names,
			      NAME_COLS_MAX);
	for (size_t i = 0; i < p->count; i++) {
		json_t *record = p->at[i].record;
		struct line l = { 0 }, folder = { 0 };

		line_add(&l, TONE_ACCENT, is_current(app, record) ? "● " : "  ");
		line_add_member(&l, is_running(record) ? TONE_BOLD : TONE_DIM, record, "name");
		line_fit(&l, names + 2);
		line_addf(&l, TONE_ACCENT, "  %-13s ", js_str(record, "row", ""));
		add_state(&p->at[i], &l);
		line_add_member(&folder, TONE_DIM, record, "workspace");
		line_clip_start(&folder, MAX(s->page.width - l.width - 2, 0));
		line_spread(&l, &folder, s->page.width);
		page_add(&s->page, &l, record);
	}
}

static bool act(struct app *app, UNUSED struct dialog *s, enum action action, json_t *record)
{
	if (action == ACTION_OPEN && record)
		app->switch_to(app, js_str(record, "name", ""));
	return action == ACTION_OPEN;
}

static const struct hint hints[] = {
	{ ACTION_OPEN, "switch" }, { ACTION_CLOSE, "back" }, { ACTION_SEARCH, "search" }, { 0 }
};

static const struct dialog_kind kind = {
	.title = "sessions",
	.hints = hints,
	.key = { "name" },
	.build = build,
	.act = act,
	.close = close_peers,
	.own_size = sizeof(struct peers),
};

/* Running sessions come first, then those that ended last. */
static void open_dialog(struct app *app, bool jumping)
{
	struct err e;
	AUTO_JSON json_t *records = registry_list(&e);

	if (!records) {
		feedback_fail(app, "%s", e.text);
		return;
	}

	struct dialog *s = dialog_open(app, &kind);
	struct peers *p = s->own;
	AUTO_JSON json_t *ended = json_array();

	p->at = xcalloc(json_array_size(records) + 1, sizeof *p->at);
	p->jumping = jumping;
	for (int i = 0; i < count_of(records); i++) {
		if (is_current(app, item_at(records, i)))
			s->chosen = json_incref(item_at(records, i));
		if (is_running(item_at(records, i)))
			add_peer(app, p, item_at(records, i));
		else
			json_array_insert(ended, 0, item_at(records, i));
	}
	for (int i = 0; i < MIN(count_of(ended), ENDED_MAX); i++)
		add_peer(app, p, item_at(ended, i));
}

void switcher_show(struct app *app, const char *name)
{
	if (name)
		app->switch_to(app, name);
	else
		open_dialog(app, false);
}

void switcher_next_waiting(struct app *app)
{
	open_dialog(app, true);
}
