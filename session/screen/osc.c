/* Operating system commands: titles, hyperlinks, notifications and the clipboard. */
#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/screen/emulator_private.h"
#include "session/screen/messages.h"

void osc_effect(struct emulator *em, enum effect_kind kind, const char *text, size_t most)
{
	struct effect *effect = &em->effects[kind];

	free(effect->text);
	effect->text = xstrndup(text, most);
	effect->serial++;
}

void osc_stack_title(struct emulator *em, bool push)
{
	AUTO_FREE char *pushed = mem_take(&em->pushed_title);
	const char *title = em->effects[EFFECT_TITLE].text;

	if (push)
		em->pushed_title = xstrdup(title ? title : "");
	else if (pushed)
		osc_effect(em, EFFECT_TITLE, pushed, SCREEN_TITLE_MAX);
}

static const char *after_field(const char *text)
{
	const char *end = strchr(text, ';');

	return end ? end + 1 : "";
}

static void notify(struct emulator *em, int command, const char *rest)
{
	/* OSC 9 with a number first is ConEmu's: progress bars and the like. */
	if (command == 9 && isdigit((unsigned char)rest[0]) && (rest[1] == ';' || !rest[1]))
		return;
	if (command == 777 && !text_starts(rest, "notify;"))
		return;

	AUTO_FREE char *text = xstrndup(command == 9 ? rest : after_field(rest), SCREEN_NOTIFY_MAX);
	char *between = command == 777 ? strchr(text, ';') : NULL;

	if (between)
		*between = ' ';
	if (*text)
		osc_effect(em, EFFECT_NOTIFY, text, SCREEN_NOTIFY_MAX);
}

void osc_run(struct emulator *em, const struct token *t)
{
	const char *rest = after_field(t->text), *last = after_field(rest);
	long command = isdigit((unsigned char)t->text[0]) ? strtol(t->text, NULL, 10) : -1;

	if (command == 0 || command == 2)
		osc_effect(em, EFFECT_TITLE, rest, SCREEN_TITLE_MAX);
	else if (command == 4 || (command >= 10 && command <= 12))
		queries_colour(em, (int)command, rest, t);
	else if (command == 8)
		em->pen.link = cell_allows_link(last) ? symbols_link(&em->symbols, last) : 0;
	else if (command == 9 || command == 99 || command == 777)
		notify(em, (int)command, rest);
	else if (command == 52 && *last && *last != '?')
		osc_effect(em, EFFECT_CLIPBOARD, last, TOKEN_STRING_MAX);
}
