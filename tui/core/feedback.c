#include "tui/core/feedback.h"

#include "base/clock.h"
#include "tui/app/bar.h"
#include "tui/core/draw.h"
#include "tui/dialogs/dialog.h"

enum { MESSAGES_MAX = 200, READING_MS = 3000 };

struct feedback {
	json_t *kept; /* Of {time, text, tone}, newest first. */
	json_t *notices;
	int unread; /* Notices in a row, of which only the last shows. */
	bool showing;
	int64_t since;
};

void feedback_open(struct app *app)
{
	app->feedback = xcalloc(1, sizeof *app->feedback);
	app->feedback->kept = json_array();
}

void feedback_close(struct app *app)
{
	json_decref(app->feedback->kept);
	json_decref(app->feedback->notices);
	mem_drop(&app->feedback);
}

static void add(struct app *app, enum tone tone, const char *text, const char *time)
{
	struct feedback *m = app->feedback;

	json_array_insert_new(m->kept, 0,
			      json_pack("{sssosi}", "time",
					time ? time : clock_stamp(clock_wall_ms()).text, "text",
					js_text(text), "tone", (int)tone));
	json_array_remove(m->kept, MESSAGES_MAX);
	m->showing = true;
	m->unread = 0;
	m->since = clock_ms();
	draw_paced(app);
}

void feedback_say(struct app *app, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);
	add(app, TONE_PLAIN, text, NULL);
}

void feedback_fail(struct app *app, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);
	add(app, TONE_BAD, text, NULL);
}

static bool was_said(const struct feedback *m, const json_t *notice)
{
	for (int i = 0; i < count_of(m->notices); i++)
		if (json_equal(item_at(m->notices, i), notice))
			return true;
	return false;
}

void feedback_notices(struct app *app)
{
	struct feedback *m = app->feedback;
	json_t *notices = app->topics[TOPIC_NOTICES];

	for (int i = 0; i < count_of(notices); i++) {
		const json_t *notice = item_at(notices, i);
		AUTO_FREE char *text = js_bytes(json_object_get(notice, "text"));
		int unread = m->showing ? m->unread : 0;

		if (!text || was_said(m, notice))
			continue;
		add(app, TONE_WARN, text, js_str(notice, "time", NULL));
		m->unread = unread + 1;
	}
	json_decref(m->notices);
	m->notices = json_incref(notices);
}

void feedback_dismiss(struct app *app, bool at_once)
{
	struct feedback *m = app->feedback;

	if (m->showing && (at_once || clock_ms() - m->since >= READING_MS)) {
		m->showing = false;
		draw_soon(app);
	}
}

static void render(const json_t *message, struct line *out)
{
	enum tone tone = (enum tone)number_of(message, "tone");

	line_add(out, tone, tone == TONE_BAD ? "✗ " : tone == TONE_WARN ? "! " : "");
	line_add_member(out, tone, message, "text");
}

void feedback_current(const struct app *app, struct line *out)
{
	const struct feedback *m = app->feedback;

	if (m->showing)
		render(item_at(m->kept, 0), out);
	if (m->showing && m->unread > 1)
		line_addf(out, TONE_DIM, " (%s shows %d more)",
			  bar_sequence(app, ACTION_MESSAGES).text, m->unread - 1);
}

static void build(struct app *app, struct dialog *s)
{
	const json_t *kept = app->feedback->kept;

	for (int i = 0; i < count_of(kept); i++) {
		struct line l = { 0 };

		line_add_time(&l, TONE_DIM, js_str(item_at(kept, i), "time", NULL));
		line_add(&l, TONE_PLAIN, "  ");

		int indent = l.width;

		render(item_at(kept, i), &l);
		page_wrap(&s->page, &l, indent);
	}
	if (!count_of(kept))
		page_say(&s->page, TONE_DIM, "Nothing has been said yet.");
}

void messages_show(struct app *app, UNUSED const char *argument)
{
	static const struct dialog_kind kind = { .title = "messages", .build = build };

	dialog_open(app, &kind);
}
