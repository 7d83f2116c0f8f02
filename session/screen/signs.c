/* Tells the supervisor that the screen is changing, and whether it calls for the user. */
#include <string.h>

#include "base/mem.h"
#include "base/timer.h"
#include "session/policy/question.h"
#include "session/screen/extract.h"
#include "session/screen/private.h"

enum {
	LOOK_MS = 300,
	BEEP_MS = 300, /* A bell this soon after a key is about that key. */
	OUTWORK_MS =
		3000, /* A task that is still writing this long after its bell is not waiting. */
};

static bool asks(const struct emulator *em, const char *text)
{
	int64_t row = scrollback_end(&em->history) + emulator_cursor(em).row;
	AUTO_BUF struct buf line = { 0 };

	extract_text(em, (struct position){ row, 0 }, (struct position){ row, em->cols - 1 },
		     &line);
	return question_at_cursor(buf_text(&line)) || question_in_menu(text);
}

static void on_look(UNUSED int fd, UNUSED short what, void *arg)
{
	struct screen *s = arg;
	struct signs *g = &s->signs;
	int64_t top = scrollback_end(&s->em->history);
	AUTO_BUF struct buf text = { 0 };

	extract_text(s->em, (struct position){ top, 0 }, (struct position){ top + s->em->rows, 0 },
		     &text);
	/* Some programs draw the same thing again and again while they do nothing. */
	bool changed = top != g->top || strcmp(buf_text(&text), buf_text(&g->text)) != 0;

	if (changed && clock_ms() - g->rang > OUTWORK_MS && clock_ms() - g->changed < OUTWORK_MS)
		g->rang = 0;
	if (changed)
		g->changed = clock_ms();
	bool calls = g->rang || asks(s->em, buf_text(&text));

	if (changed || calls != g->calls || !g->told)
		channel_send(s->supervisor, MESSAGE(screen_signs, changed, calls));
	g->told = true;
	g->calls = calls;
	g->top = top;
	buf_resize(&g->text, 0);
	buf_puts(&g->text, buf_text(&text));
}

static void look_soon(struct screen *s)
{
	if (!s->signs.look)
		s->signs.look = evtimer_new(s->loop, on_look, s);
	if (!evtimer_pending(s->signs.look, NULL))
		timer_start(s->signs.look, LOOK_MS);
}

void signs_output(struct screen *s)
{
	struct signs *g = &s->signs;
	unsigned alerts = s->em->effects[EFFECT_BELL].serial + s->em->effects[EFFECT_NOTIFY].serial;

	if (alerts != g->alerts && clock_ms() - g->typed > BEEP_MS)
		g->rang = clock_ms();
	g->alerts = alerts;
	look_soon(s);
}

void signs_input(struct screen *s, struct bytes bytes)
{
	if (!bytes.size)
		return;
	bool enter = memchr(bytes.data, '\r', bytes.size) || memchr(bytes.data, '\n', bytes.size);

	s->signs.typed = enter ? 0 : clock_ms();
	if (s->signs.rang)
		look_soon(s);
	s->signs.rang = 0;
}
