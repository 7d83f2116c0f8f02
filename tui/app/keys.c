#include "tui/app/keys.h"

#include <string.h>

#include "base/clock.h"
#include "tui/app/actions.h"
#include "tui/core/draw.h"
#include "tui/core/feedback.h"
#include "tui/core/prompt.h"
#include "tui/panes/panes.h"
#include "tui/panes/terminal_pane.h"
#include "tui/requests/passphrase_prompt.h"
#include "tui/requests/pending.h"

enum { HELD_MAX = 1024, REPEAT_MS = 600 };

struct keys {
	int64_t repeat_until;        /* Until when the resizing keys need no new prefix. */
	struct input held[HELD_MAX]; /* A paste's text is owned. */
	size_t held_first, held_count;
};

void keys_open(struct app *app)
{
	app->keys = xcalloc(1, sizeof *app->keys);
}

void keys_close(struct app *app)
{
	keys_forget(app);
	mem_drop(&app->keys);
}

static void keep_back(struct app *app, struct input in)
{
	struct keys *k = app->keys;

	if (k->held_count == HELD_MAX) {
		feedback_fail(app, "The session is not answering, and keys are being lost");
		return;
	}
	in.text = in.kind == INPUT_PASTE && in.size ? xmemdup(in.text, in.size) : NULL;
	k->held[k->held_count++] = in;
}

static void wipe(struct input *in)
{
	char *text = (char *)in->text;

	if (text)
		explicit_bzero(text, in->size);
	free(text);
	explicit_bzero(in, sizeof *in);
}

void keys_forget(struct app *app)
{
	struct keys *k = app->keys;

	while (k->held_first < k->held_count)
		wipe(&k->held[k->held_first++]);
	k->held_first = k->held_count = 0;
}

static bool repeats(enum action action)
{
	return action >= ACTION_RESIZE_LEFT && action <= ACTION_RESIZE_DOWN;
}

static void run_prefixed(struct app *app, struct key key)
{
	enum action action = keymap_find(&app->keymap, CONTEXT_PREFIX, key);

	app->prefixed = false;
	app->keys->repeat_until = repeats(action) ? clock_ms() + REPEAT_MS : 0;
	if (action != ACTION_NONE)
		actions_run(app, action, NULL);
	else if (key.code != KEYCODE_ESCAPE)
		feedback_fail(app, "%s %s does nothing", key_short(app->keymap.prefix).text,
			      key_long(key).text);
	draw_soon(app);
}

/* True if the key was the prefix, came after it, or is bound without it. */
static bool run_own(struct app *app, struct key key)
{
	struct keys *k = app->keys;
	enum action direct = keymap_find_direct(&app->keymap, key);

	if (app->prefixed || (clock_ms() < k->repeat_until &&
			      repeats(keymap_find(&app->keymap, CONTEXT_PREFIX, key)))) {
		run_prefixed(app, key);
		return true;
	}
	k->repeat_until = 0;
	app->prefixed = key_equal(key, app->keymap.prefix);
	if (!app->prefixed && direct == ACTION_NONE)
		return false;
	pending_aim(app);
	feedback_dismiss(app, true);
	if (!app->prefixed)
		actions_run(app, direct, NULL);
	draw_soon(app);
	return true;
}

static void run_in_panel(struct app *app, enum context context, struct key key)
{
	enum action action = keymap_find(&app->keymap, context, key);

	if (action == ACTION_NONE)
		action = keymap_find(&app->keymap, CONTEXT_MOVE, key);
	feedback_dismiss(app, true);
	if (action != ACTION_NONE)
		actions_offer(app, action, NULL);
	draw_soon(app);
}

static void deliver(struct app *app, const struct input *in)
{
	enum context context = panes_active(app)->keys(app).context;

	if (rpc_holds_keys(app)) {
		keep_back(app, *in);
	} else if (context != CONTEXT_PREFIX && in->kind == INPUT_KEY) {
		run_in_panel(app, context, in->key);
	} else if (context != CONTEXT_PREFIX) {
		feedback_fail(app, "The paste was dropped: the keys are not with the agent");
	} else {
		feedback_dismiss(app, false);
		terminals_input(app, in);
	}
}

static bool give_to_prompt(struct app *app, const struct input *in)
{
	bool asking = app->passphrase_prompt || prompt_active(app);

	if (asking)
		(app->passphrase_prompt ? passphrase_prompt_input : prompt_input)(app, in);
	return asking;
}

void keys_replay(struct app *app)
{
	struct keys *k = app->keys;

	while (!rpc_holds_keys(app) && k->held_first < k->held_count) {
		struct input in = k->held[k->held_first];

		explicit_bzero(&k->held[k->held_first++], sizeof in);
		if (!give_to_prompt(app, &in))
			deliver(app, &in);
		wipe(&in);
	}
	if (k->held_first == k->held_count)
		k->held_first = k->held_count = 0;
}

void keys_input(struct app *app, const struct input *in)
{
	if (in->kind == INPUT_FOCUS) {
		if (app->client)
			terminals_input(app, in);
		return;
	}
	if (in->kind == INPUT_PASTE_REFUSED) {
		feedback_fail(app, "The paste was dropped: it is over %d MB",
			      INPUT_PASTE_MAX >> 20);
		return;
	}
	pending_attended(app);
	if (in->kind == INPUT_PASTE && app->prefixed) {
		app->prefixed = false;
		draw_soon(app);
	}
	keys_replay(app);
	if (!give_to_prompt(app, in) && (in->kind != INPUT_KEY || !run_own(app, in->key)))
		deliver(app, in);
}
