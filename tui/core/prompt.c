#include "tui/core/prompt.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "tui/core/draw.h"
#include "tui/core/key_hints.h"
#include "tui/core/rpc.h"
#include "tui/widgets/field.h"

enum { HISTORY_MAX = 100 };

struct prompt {
	char *label; /* NULL while nothing is being asked. */
	json_t *about;

	/* For a line of text. */
	enum prompt_kind kind;
	prompt_done_fn *done;
	struct field field;
	struct strv history[PROMPT_KINDS];
	size_t recalled;
	char *stem; /* What was typed before Tab began to offer completions. */

	struct rpc confirmed; /* For yes or no: the call to make. */
};

void prompt_open(struct app *app)
{
	app->prompt = xcalloc(1, sizeof *app->prompt);
}

void prompt_cancel(struct app *app)
{
	struct prompt *p = app->prompt;

	free(mem_take(&p->label));
	free(mem_take(&p->stem));
	js_drop(&p->about);
	buf_free(&p->field.text);
	rpc_free(&p->confirmed);
}

void prompt_close(struct app *app)
{
	prompt_cancel(app);
	for (size_t i = 0; i < PROMPT_KINDS; i++)
		strv_free(&app->prompt->history[i]);
	mem_drop(&app->prompt);
}

bool prompt_active(const struct app *app)
{
	return app->prompt->label != NULL;
}

void prompt_ask(struct app *app, enum prompt_kind kind, const char *label, const char *initial,
		prompt_done_fn *done, json_t *about)
{
	struct prompt *p = app->prompt;

	prompt_cancel(app);
	p->label = xstrdup(label);
	p->about = about;
	p->kind = kind;
	p->done = done;
	p->recalled = p->history[kind].count;
	field_set(&p->field, initial);
}

void prompt_confirm(struct app *app, struct rpc call, const char *fmt, ...)
{
	struct prompt *p = app->prompt;
	va_list list;

	prompt_cancel(app);
	va_start(list, fmt);
	p->label = xvasprintf(fmt, list);
	va_end(list);
	p->confirmed = call;
}

static void answer(struct app *app, const struct input *in)
{
	struct prompt *p = app->prompt;

	if (in->kind == INPUT_KEY &&
	    keymap_find(&app->keymap, CONTEXT_CONFIRM, in->key) == ACTION_CONFIRM)
		rpc_send(app, rpc_copy(&p->confirmed));
	prompt_cancel(app);
}

static void submit(struct app *app)
{
	struct prompt *p = app->prompt;
	struct strv *history = &p->history[p->kind];
	AUTO_FREE char *typed = xstrdup(buf_text(&p->field.text));
	AUTO_JSON json_t *about = json_incref(p->about);
	const char *text = text_trim(typed);

	prompt_cancel(app);
	if (!*text)
		return;
	if (!history->count || strcmp(history->items[history->count - 1], text) != 0)
		strv_add(history, text);
	if (history->count > HISTORY_MAX)
		strv_remove(history, 0);
	p->done(app, text, about);
}

static void recall(struct prompt *p, bool older)
{
	const struct strv *history = &p->history[p->kind];

	if (older ? p->recalled == 0 : p->recalled == history->count)
		return;
	p->recalled = older ? p->recalled - 1 : p->recalled + 1;
	field_set(&p->field, p->recalled < history->count ? history->items[p->recalled] : "");
}

static bool begins(enum action action, const char *stem)
{
	return strncasecmp(action_spec(action)->name, stem, strlen(stem)) == 0;
}

/* Each Tab offers the next action that begins with what was typed. */
static void complete(struct prompt *p)
{
	struct err unused;
	enum action from = p->stem ? action_find(buf_text(&p->field.text), &unused) : ACTION_NONE;

	if (!p->stem)
		p->stem = xstrdup(buf_text(&p->field.text));
	for (unsigned n = 1; n <= ACTIONS; n++) {
		enum action action = (from + n) % ACTIONS;

		if (action != ACTION_NONE && begins(action, p->stem)) {
			field_set(&p->field, action_spec(action)->name);
			return;
		}
	}
}

void prompt_input(struct app *app, const struct input *in)
{
	struct prompt *p = app->prompt;
	struct key key = in->kind == INPUT_KEY ? in->key : (struct key){ 0 };

	draw_soon(app);
	if (key.code != KEYCODE_TAB)
		free(mem_take(&p->stem));
	if (p->confirmed.op)
		answer(app, in);
	else if (field_cancels(key))
		prompt_cancel(app);
	else if (key.code == KEYCODE_ENTER)
		submit(app);
	else if (key.code == KEYCODE_UP || key_equal(key, (struct key){ 'p', KEYMOD_CTRL }))
		recall(p, true);
	else if (key.code == KEYCODE_DOWN || key_equal(key, (struct key){ 'n', KEYMOD_CTRL }))
		recall(p, false);
	else if (key.code == KEYCODE_TAB && p->kind == PROMPT_COMMAND)
		complete(p);
	else
		field_input(&p->field, in);
}

/* The actions that the text could become, or what the one that it names does. */
static void explain(const struct prompt *p, struct line *help)
{
	const char *text = buf_text(&p->field.text);
	AUTO_FREE char *word = xstrndup(text, strcspn(text, " "));
	struct err unused;
	enum action named = action_find(word, &unused);

	if (named != ACTION_NONE) {
		const struct action_spec *spec = action_spec(named);

		line_addf(help, TONE_KEY, "%s%s%s", spec->name, spec->argument ? " " : "",
			  spec->argument ? spec->argument : "");
		line_addf(help, TONE_DIM, "  %s", spec->help);
		return;
	}
	for (enum action a = ACTION_NONE + 1; a < ACTIONS; a++)
		if (begins(a, word))
			line_addf(help, TONE_DIM, "%s%s", help->count ? "  " : "",
				  action_spec(a)->name);
}

int prompt_render(const struct app *app, int width, struct line *out, struct line *help)
{
	static const struct hint choices[] = { { ACTION_CONFIRM, "yes" },
					       { ACTION_CANCEL, "no" },
					       { 0 } };
	const struct prompt *p = app->prompt;
	const char *text = buf_text(&p->field.text);

	line_add(out, TONE_BOLD, p->label);
	if (p->confirmed.op) {
		struct line keys = { 0 };

		line_add(&keys, TONE_PLAIN, "  ");
		key_hints_add(app, choices, width, &keys);
		line_clip(out, width - keys.width);
		line_join(out, &keys);
		return -1;
	}
	line_addn(out, TONE_PLAIN, text, p->field.cursor);
	line_clip_start(out, width - 1);

	int cursor = out->width;

	line_add(out, TONE_PLAIN, text + p->field.cursor);
	if (p->kind == PROMPT_COMMAND)
		explain(p, help);
	return cursor;
}
