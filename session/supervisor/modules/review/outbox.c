#include "session/supervisor/modules/review/outbox.h"

#include <string.h>

#include "base/mem.h"
#include "base/timer.h"
#include "session/screen/messages.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/terminals/terminals.h"

enum { ANSWER_MS = 90000, THAW_MS = 50, CANONICAL_LINE_MAX = 4095 };

struct letter {
	STAILQ_ENTRY(letter) queued;
	char *text, *label;
	outbox_done *done;
	void *arg;
};

struct outbox {
	struct session *session;
	STAILQ_HEAD(, letter) letters;
	struct event *turn;
	enum { TO_TYPE, BUSY, TO_ENTER } state; /* Of the first letter. */
};

bool outbox_has_agent(const struct session *s)
{
	const char *profile = settings_text(s->settings, "agent.profile");

	return profile && strcmp(profile, "none") != 0;
}

static void conclude(struct outbox *o, const struct err *why)
{
	AUTO_FREE struct letter *l = STAILQ_FIRST(&o->letters);

	STAILQ_REMOVE_HEAD(&o->letters, queued);
	o->state = TO_TYPE;
	timer_start(o->turn, THAW_MS);
	l->done(l->arg, why);
	free(l->text);
	free(l->label);
}

static void ask_screen(struct outbox *o, struct message m, layout_fn *reply, channel_done *done)
{
	struct err e = { 0 };
	struct channel *screen = screen_of_agent(o->session, &e);

	if (screen)
		channel_call(screen, m, reply, ANSWER_MS, done, o);
	else
		conclude(o, &e);
}

static void on_entered(void *o, struct message *reply, const struct err *why)
{
	conclude(o, reply ? NULL : why);
}

static void on_checkpoint(void *arg, UNUSED json_t *reply)
{
	struct outbox *o = arg;

	o->state = TO_ENTER;
	timer_start(o->turn, 0);
}

/* What the terminal did not show may be a password, so it is no label. */
static void on_typed(void *arg, struct message *reply, const struct err *why)
{
	struct outbox *o = arg;

	if (!reply) {
		conclude(o, why);
		return;
	}
	bool echoed = ((const struct screen_typed *)reply->body)->echoed;

	control_call(
		o->session, "screen-prompted",
		json_pack("{so}", "text", js_text(echoed ? STAILQ_FIRST(&o->letters)->label : "")),
		on_checkpoint, o);
}

static bool has_long_line(const char *text)
{
	for (size_t size; *text; text += size + (text[size] != '\0'))
		if ((size = strcspn(text, "\n")) > CANONICAL_LINE_MAX)
			return true;
	return false;
}

/* A frozen agent would show nothing, and find all that was typed meanwhile in one read. */
static void on_turn(UNUSED int fd, UNUSED short what, void *arg)
{
	struct outbox *o = arg;
	const struct letter *l = STAILQ_FIRST(&o->letters);

	if (!l || o->state == BUSY)
		return;
	if (o->session->checkpoints->frozen) {
		timer_start(o->turn, THAW_MS);
		return;
	}
	bool typed = o->state == TO_ENTER;

	o->state = BUSY;
	if (typed)
		ask_screen(o, MESSAGE(screen_enter, 0), done_layout, on_entered);
	else if (has_long_line(l->text) && screen_agent_reads_lines(o->session))
		conclude(o, &(struct err){
				    0, "the program reads whole lines, which its terminal would "
				       "cut at 4095 bytes; send shorter lines" });
	else
		ask_screen(o, MESSAGE(screen_message, l->text, outbox_has_agent(o->session)),
			   screen_typed_layout, on_typed);
}

void outbox_send(struct outbox *o, const char *text, const char *label, outbox_done *done,
		 void *arg)
{
	struct letter *l = xcalloc(1, sizeof *l);

	*l = (struct letter){ .text = xstrdup(text), .label = xstrdup(label), done, arg };
	STAILQ_INSERT_TAIL(&o->letters, l, queued);
	if (!evtimer_pending(o->turn, NULL))
		on_turn(-1, 0, o);
}

struct outbox *outbox_new(struct session *s)
{
	struct outbox *o = xcalloc(1, sizeof *o);

	o->session = s;
	o->turn = evtimer_new(s->loop, on_turn, o);
	STAILQ_INIT(&o->letters);
	return o;
}

void outbox_free(struct outbox *o)
{
	screen_forget_calls(o->session, o);
	control_forget(o->session, o);
	while (!STAILQ_EMPTY(&o->letters))
		conclude(o, &(struct err){ 0, "the session ended before the message was entered" });
	event_free(o->turn);
	free(o);
}
