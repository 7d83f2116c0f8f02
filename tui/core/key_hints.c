#include "tui/core/key_hints.h"

const struct hint *key_hints_add(const struct app *app, const struct hint *hints, int width,
				 struct line *out)
{
	const char *gap = "";

	for (; hints->action; hints++) {
		struct key key = keymap_key(&app->keymap, hints->action);
		AUTO_LINE struct line one = { 0 };

		if (key.code == KEYCODE_NONE)
			continue;
		line_add(&one, TONE_PLAIN, gap);
		line_add(&one, TONE_KEY, key_short(key).text);
		line_addf(&one, TONE_PLAIN, " %s", hints->label);
		if (out->width + one.width > width)
			break;
		line_join(out, &one);
		gap = "  ";
	}
	return hints;
}

void key_hints_prefix(const struct app *app, struct line *out)
{
	if (app->prefixed) {
		line_addf(out, TONE_BADGE, "%s then", key_short(app->keymap.prefix).text);
		line_add(out, TONE_PLAIN, "  ");
	} else {
		line_add(out, TONE_KEY, key_short(app->keymap.prefix).text);
		line_add(out, TONE_DIM, " then  ");
	}
}

struct key_hints_text key_hints_sequence(const struct app *app, enum action action)
{
	struct key key = keymap_key(&app->keymap, action);
	struct key_hints_text out;

	if (key.code == KEYCODE_NONE)
		snprintf(out.text, sizeof out.text, ":%s", action_spec(action)->name);
	else
		snprintf(out.text, sizeof out.text, "%s %s", key_short(app->keymap.prefix).text,
			 key_short(key).text);
	return out;
}
