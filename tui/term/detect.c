/*
 * Questions to the terminal. A round ends with the device attributes, which every terminal gives.
 */
#include <event2/event.h>
#include <stdlib.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "tui/term/private.h"

enum { ANSWER_MS = 2000 };

#define JOINED_EMOJI "\U0001f469\u200d\U0001f4bb"
#define TONED_EMOJI "\U0001f44d\U0001f3fd"

void detect_ask(struct term *t, bool everything)
{
	AUTO_BUF struct buf out = { 0 };

	if (t->info.modest) {
		t->detected.serial++;
		return;
	}
	buf_puts(&out, "\033]10;?\033\\\033]11;?\033\\");
	for (int i = 0; i < 16; i++)
		buf_printf(&out, "\033]4;%d;?\033\\", i);
	if (everything && !t->info.truecolour)
		buf_puts(&out, "\033[38;2;1;2;3m\033P$qm\033\\\033[0m");
	if (everything && t->utf8)
		buf_puts(&out, "\033[H\033[8m" JOINED_EMOJI "\033[6n\r" TONED_EMOJI
			       "\033[6n\033[0m\r\033[K");
	buf_puts(&out, "\033[c");
	term_write(t, out.data, out.len);
	t->detected.awaited++;
	timer_start(t->unanswered, ANSWER_MS);
}

static void end_round(struct term *t)
{
	if (t->detected.awaited && --t->detected.awaited == 0)
		evtimer_del(t->unanswered);
	t->detected.serial++;
	t->on.changed(t->arg);
}

void detect_give_up(UNUSED int fd, UNUSED short what, void *term)
{
	struct term *t = term;

	t->detected.awaited = 0;
	end_round(t);
}

static void take_colour(struct detected *p, const char *text)
{
	char *rest;
	long command = strtol(text, &rest, 10), slot = COLOUR_FOREGROUND + (command == 11);

	if (command == 4 && *rest == ';')
		slot = strtol(rest + 1, &rest, 10);
	else if (command != 10 && command != 11)
		return;
	if (*rest == ';' && slot >= 0 && slot < COLOUR_SLOTS)
		p->colours[slot] = style_parse_colour(rest + 1);
	p->colours[COLOUR_CURSOR] = p->colours[COLOUR_FOREGROUND];
}

bool detect_answer(void *term, const struct token *token)
{
	struct term *t = term;
	struct detected *p = &t->detected;

	if (token->kind == TOKEN_OSC) {
		take_colour(p, token->text);
	} else if (token->kind == TOKEN_DCS) {
		p->truecolour |= text_starts(token->text, "1$r") &&
				 (strstr(token->text, "1:2:3") || strstr(token->text, "2;1;2;3"));
	} else if (token->code == 'R' && t->utf8 && !t->info.modest && p->widths < 2) {
		*(p->widths++ ? &p->joins_tones : &p->joins_emoji) = token_param(token, 1, 0) == 3;
	} else if (token->code == SEQUENCE('?', 0, 'c')) {
		p->widths = 2;
		end_round(t);
	} else if (token->code == SEQUENCE('?', 0, 'n') && token_param(token, 0, 0) == 997) {
		detect_ask(t, false); /* It has changed between light and dark. */
	} else {
		return false;
	}
	t->repaints++;
	return true;
}
