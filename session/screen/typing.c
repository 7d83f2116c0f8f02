/* Types a whole message into a task, as a person would who pastes it, looks, and presses Enter. */
#include <event2/buffer.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "session/screen/extract.h"
#include "session/screen/glance.h"
#include "session/screen/private.h"

enum {
	LOOK_MS = 20,
	PROMPT_MS = 60000, /* How long an agent may take to come to its prompt. */
	YOUNG_MS = 30000,  /* One that has no bracketed paste by then may have none at all. */
	READ_MS = 15000,   /* And to take a message and show it. */
	ECHO_MS = 1000,    /* Other programs need not show it. */
	/* Agents take an Enter that follows text more closely for a part of that text. */
	REST_MS = 200,
	RESTLESS_MS = 1000,
	/* An agent may turn on bracketed paste well before it has a prompt. */
	FIRST_REST_MS = 1000,
	FIRST_RESTLESS_MS = 5000,
	EFFECT_MS = 500,
	ENTER_AGAIN_MS = 2000,
	ENTERS_MAX = 3,
};

enum typing_state { AWAIT_PROMPT, AWAIT_ECHO, AWAIT_REST, AWAIT_ENTER, AWAIT_EFFECT };

struct typing {
	enum typing_state state;
	uint32_t call;
	struct event *look;
	int64_t asked;
	int64_t since, changed; /* When this state began, and when the screen last changed. */
	char *text;
	const char *rest; /* What is left to type of it. */
	char *before, *seen;
	int enters;
	bool agent, pasted, echoed, entering;
	struct buf held; /* Other input, which must not get into the message. */
};

void typing_other(struct screen *s, struct bytes bytes)
{
	if (!s->typing || s->typing->state == AWAIT_PROMPT)
		screen_type(s, bytes);
	else if (s->typing->held.len < CHANNEL_FRAME_MAX)
		buf_add(&s->typing->held, bytes.data, bytes.size);
}

static void finish(struct screen *s)
{
	AUTO_FREE struct typing *t = mem_take(&s->typing);

	screen_type(s, (struct bytes){ t->held.data, t->held.len });
	event_free(t->look);
	buf_free(&t->held);
	free(t->text);
	free(t->before);
	free(t->seen);
}

static void give_up(struct screen *s, const char *why)
{
	struct err e = { 0 };

	err_set(&e, 0, "%s", why);
	channel_refuse(s->supervisor, s->typing->call, &e);
	finish(s);
}

static char *read_screen(const struct screen *s)
{
	int64_t top = scrollback_end(&s->em->history);
	struct buf text = { 0 };

	extract_text(s->em, (struct position){ top, 0 }, (struct position){ top + s->em->rows, 0 },
		     &text);
	return buf_take(&text);
}

/* An escape could end the paste, and outside one even a tab is a key. */
static void add_text(struct buf *out, const char *text, size_t left, bool pasted)
{
	for (size_t size; left; text += size, left -= size) {
		uint32_t c = 0;

		size = MAX(text_decode(text, left, &c), 1);
		if (c == '\t')
			buf_puts(out, pasted ? "\t" : "    ");
		else if (c == '\n' || cell_allows(c))
			buf_add(out, text, size);
		else
			text_escape(out, text, size);
	}
}

static void enter_state(struct typing *t, enum typing_state state)
{
	t->state = state;
	t->since = t->changed = clock_ms();
	timer_start(t->look, LOOK_MS);
}

static void type_part(struct screen *s, size_t size)
{
	struct typing *t = s->typing;
	AUTO_BUF struct buf out = { 0 };

	buf_puts(&out, t->pasted ? "\033[200~" : "");
	add_text(&out, t->rest, size, t->pasted);
	t->rest += size;
	/* After these an agent's Enter would complete a file's name, or begin a line. */
	if (t->agent && t->pasted &&
	    (*glance_last_word(t->text) == '@' || text_ends(t->text, "\\")))
		buf_putc(&out, ' ');
	buf_puts(&out, t->pasted ? "\033[201~" : "");
	screen_type(s, (struct bytes){ out.data, out.len });
}

/* Outside a paste, a line's end may set the task going, so that waits for the checkpoint. */
static void begin(struct screen *s)
{
	struct typing *t = s->typing;

	s->prompted = true;
	t->pasted = s->em->modes.on & MODE_PASTE;
	t->before = xstrdup(t->seen);
	type_part(s, t->pasted ? strlen(t->text) : strcspn(t->text, "\n"));
	enter_state(t, AWAIT_ECHO);
}

/* An agent that ignores a paste is showing a menu, where Enter would agree to something. */
static void await_echo(struct screen *s, int64_t waited)
{
	struct typing *t = s->typing;
	bool taken = !evbuffer_get_length(s->queue), must_show = t->agent && t->pasted;

	t->echoed = glance_shows(t->text, t->before, t->seen);
	if (taken && (t->echoed || (!must_show && waited >= ECHO_MS)))
		enter_state(t, AWAIT_REST);
	else if (waited >= READ_MS)
		give_up(s,
			taken ? "the agent did not show the text, so Enter was not pressed; "
				"attach, and see whether it is asking a question"
			      : "the agent is not reading its terminal, so Enter was not pressed");
}

static void succeed(struct screen *s)
{
	channel_reply(s->supervisor, s->typing->call, MESSAGE(done, 0));
	finish(s);
}

static void press_enter(struct screen *s)
{
	struct typing *t = s->typing;
	const struct modes *modes = &s->em->modes;
	const char *key = modes->kitty & KITTY_ALL_KEYS ? "\033[13u"
			  : modes->on & MODE_NEWLINE    ? "\r\n"
							: "\r";

	signs_input(s, (struct bytes){ "\r", 1 });
	screen_type(s, (struct bytes){ key, strlen(key) });
	if (!t->agent || !t->pasted) {
		succeed(s);
		return;
	}
	free(t->before);
	t->before = read_screen(s);
	t->enters++;
	enter_state(t, AWAIT_EFFECT);
}

/* A busy Gemini CLI takes Enter for a new line. Another is safe while the text is there. */
static void await_effect(struct screen *s, int64_t waited)
{
	struct typing *t = s->typing;
	bool left_prompt = !(s->em->modes.on & MODE_PASTE); /* All that aider does at first. */
	bool moved_on = waited >= EFFECT_MS && !glance_same_words(t->before, t->seen) &&
			!glance_grew_a_line(t->text, t->before, t->seen);

	if (left_prompt || moved_on)
		succeed(s);
	else if (waited >= ENTER_AGAIN_MS && t->enters < ENTERS_MAX)
		press_enter(s);
	else if (waited >= ENTER_AGAIN_MS)
		give_up(s, "the text is at the agent's prompt, but Enter had no effect; attach, "
			   "and look");
}

static void rested(struct screen *s)
{
	struct typing *t = s->typing;

	if (t->entering) {
		press_enter(s);
		return;
	}
	t->state = AWAIT_ENTER;
	evtimer_del(t->look);
	channel_reply(s->supervisor, t->call, MESSAGE(screen_typed, t->echoed));
}

static bool has_rested(const struct typing *t, int rest_ms, int restless_ms)
{
	return clock_ms() - t->changed >= rest_ms || clock_ms() - t->since >= restless_ms;
}

/* Bracketed paste is the sign that an agent listens. Without it, each line would be a message. */
static void await_prompt(struct screen *s)
{
	struct typing *t = s->typing;
	bool listens = s->em->modes.on & MODE_PASTE, blank = !t->seen[strspn(t->seen, " \n")];
	bool can_do_without = !clock_left(s->started + YOUNG_MS) && !strchr(t->text, '\n');
	bool ready =
		listens ? !blank && (s->prompted || has_rested(t, FIRST_REST_MS, FIRST_RESTLESS_MS))
			: can_do_without;

	if (!t->agent || ready)
		begin(s);
	else if (!clock_left(t->asked + PROMPT_MS))
		give_up(s, "the agent is not at its prompt, so nothing was typed; try again when "
			   "it is");
	else if (!listens || blank)
		t->since = t->changed = clock_ms();
}

static void on_look(UNUSED int fd, UNUSED short what, void *arg)
{
	struct screen *s = arg;
	struct typing *t = s->typing;
	AUTO_FREE char *earlier = t->seen;
	int64_t now = clock_ms();

	t->seen = read_screen(s);
	if (earlier && strcmp(earlier, t->seen) != 0)
		t->changed = now;
	timer_start(t->look, LOOK_MS);
	if (t->state == AWAIT_ECHO)
		await_echo(s, now - t->since);
	else if (t->state == AWAIT_PROMPT)
		await_prompt(s);
	else if (t->state == AWAIT_EFFECT)
		await_effect(s, now - t->since);
	else if (t->state == AWAIT_REST && has_rested(t, REST_MS, RESTLESS_MS))
		rested(s);
}

void typing_on_text(void *arg, struct message *m)
{
	const struct screen_message *message = m->body;
	struct screen *s = arg;

	if (s->typing)
		finish(s);
	s->typing = xcalloc(1, sizeof *s->typing);
	s->typing->call = m->call;
	s->typing->asked = clock_ms();
	s->typing->agent = message->agent;
	s->typing->rest = s->typing->text = xstrdup(message->text);
	s->typing->look = evtimer_new(s->loop, on_look, s);
	enter_state(s->typing, AWAIT_PROMPT);
}

void typing_on_enter(void *arg, struct message *m)
{
	struct screen *s = arg;
	struct typing *t = s->typing;

	if (!t || t->state != AWAIT_ENTER) {
		channel_refuse(s->supervisor, m->call,
			       &(struct err){ 0, "the screen process was restarted, so Enter was "
						 "not pressed" });
		return;
	}
	t->call = m->call;
	t->entering = true;
	if (!*t->rest) {
		press_enter(s);
		return;
	}
	type_part(s, strlen(t->rest));
	enter_state(t, AWAIT_REST);
}
