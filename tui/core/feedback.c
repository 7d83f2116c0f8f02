#include "tui/core/feedback.h"

#include <string.h>

#include "base/clock.h"
#include "tui/core/draw.h"
#include "tui/core/key_hints.h"

enum { MESSAGES_MAX = 200, READING_MS = 3000 };

struct remark {
	int64_t time;
	enum tone tone;
	char *text;
};

struct feedback {
	struct remark kept[MESSAGES_MAX]; /* Newest first. */
	json_t *notices;                  /* The topic, as it last was. */
	int unread;                       /* Notices in a row, of which only the last shows. */
	bool showing;
	int64_t since;
};

void feedback_open(struct app *app)
{
	app->feedback = xcalloc(1, sizeof *app->feedback);
}

void feedback_close(struct app *app)
{
	for (size_t i = 0; i < MESSAGES_MAX; i++)
		free(app->feedback->kept[i].text);
	json_decref(app->feedback->notices);
	mem_drop(&app->feedback);
}

void feedback_add(struct app *app, enum tone tone, const char *fmt, ...)
{
	struct feedback *m = app->feedback;
	va_list args;

	free(m->kept[MESSAGES_MAX - 1].text);
	memmove(m->kept + 1, m->kept, sizeof m->kept - sizeof *m->kept);
	va_start(args, fmt);
	m->kept[0] = (struct remark){ clock_wall_ms(), tone, xvasprintf(fmt, args) };
	va_end(args);
	m->showing = true;
	m->unread = 0;
	m->since = clock_ms();
	draw_paced(app);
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
		feedback_add(app, TONE_WARN, "%s", text);
		m->kept[0].time = clock_parse(js_str(notice, "time", ""));
		m->unread = unread + 1;
	}
	item_keep(&m->notices, notices);
}

void feedback_dismiss(struct app *app, bool at_once)
{
	struct feedback *m = app->feedback;

	if (m->showing && (at_once || clock_ms() - m->since >= READING_MS)) {
		m->showing = false;
		draw_soon(app);
	}
}

static void render(const struct remark *r, struct line *out)
{
	line_add(out, r->tone, r->tone == TONE_BAD ? "✗ " : r->tone == TONE_WARN ? "! " : "");
	line_add(out, r->tone, r->text);
}

void feedback_current(const struct app *app, struct line *out)
{
	const struct feedback *m = app->feedback;

	if (m->showing)
		render(m->kept, out);
	if (m->showing && m->unread > 1)
		line_addf(out, TONE_DIM, " (%s shows %d more)",
			  key_hints_sequence(app, ACTION_MESSAGES).text, m->unread - 1);
}

void feedback_write(const struct app *app, struct page *page)
{
	const struct remark *kept = app->feedback->kept;

	for (size_t i = 0; i < MESSAGES_MAX && kept[i].text; i++) {
		struct line l = { 0 };

		line_add_time(&l, TONE_DIM, clock_stamp(kept[i].time).text);
		line_add(&l, TONE_PLAIN, "  ");

		int indent = l.width;

		render(&kept[i], &l);
		page_wrap(page, &l, indent);
	}
	if (!kept[0].text)
		page_say(page, TONE_DIM, "Nothing has been said yet.");
}
