/* A client's pane, as the screen sees it. */
#include <event2/event.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/cells/frame_patch.h"
#include "session/screen/extract.h"
#include "session/screen/private.h"

/*
 * Frames are paced, except for the first few after a key, which may be its echo. Nobody can read
 * text that scrolls by a screenful between two frames, and drawing it takes time from the task.
 */
enum { FRAME_MS = 16, FLOOD_FRAME_MS = 50, ECHO_FRAMES = 2 };
/* On their way to another machine at once, so that an echo does not wait for an acknowledgement. */
enum { REMOTE_FRAMES = 16 };

struct viewer {
	LIST_ENTRY(viewer) entry;
	struct screen *screen;
	struct channel *channel;
	struct shared_frame *shared;
	struct event *pace, *resized;
	int64_t top, due;
	int64_t live;            /* The number of the screen's top row in the last frame. */
	struct screen_size size; /* Its pane's; 0 until it has said. */
	int hurry;
	int ready; /* For how many more frames. */
	bool stale, remote;
	struct frame_sent sent;
	unsigned serials[EFFECT_KINDS];
};

static void announce(struct viewer *v)
{
	const char *texts[EFFECT_KINDS] = { 0 };
	unsigned effects = 0;

	for (unsigned i = 0; i < EFFECT_KINDS; i++) {
		const struct effect *effect = &v->screen->em->effects[i];

		if (v->serials[i] == effect->serial)
			continue;
		v->serials[i] = effect->serial;
		texts[i] = effect->text;
		effects |= 1U << i;
	}
	channel_send(v->channel, MESSAGE(screen_frame, effects, texts[EFFECT_TITLE],
					 texts[EFFECT_NOTIFY], texts[EFFECT_CLIPBOARD]));
}

static void send_patch(struct viewer *v)
{
	AUTO_BUF struct buf patch = { 0 };

	frame_patch_make(&v->sent, v->shared, &patch);
	channel_send(v->channel, MESSAGE(screen_patch, { patch.data, patch.len }));
}

static void offer(struct viewer *v)
{
	if (!v->ready || !v->stale || v->screen->synchronizing)
		return;

	int64_t now = clock_ms();

	if (now < v->due && !v->hurry) {
		if (!evtimer_pending(v->pace, NULL))
			timer_start(v->pace, v->due - now);
		return;
	}
	emulator_write_frame(v->screen->em, v->top, v->shared);
	channel_cork(v->channel, true);
	if (v->remote)
		send_patch(v);
	announce(v);
	channel_cork(v->channel, false);
	v->ready--;
	v->stale = false;
	v->hurry = MAX(v->hurry - 1, 0);

	int64_t live = scrollback_end(&v->screen->em->history);

	v->due = now + (live - v->live > v->screen->em->rows ? FLOOD_FRAME_MS : FRAME_MS);
	v->live = live;
}

static void on_pace(UNUSED int fd, UNUSED short what, void *arg)
{
	offer(arg);
}

void viewers_update(struct screen *s)
{
	struct viewer *v;

	LIST_FOREACH (v, &s->viewers, entry) {
		v->stale = true;
		offer(v);
	}
}

/* The screen has the size of the viewer that was used last. */
static void lead(struct viewer *v)
{
	LIST_REMOVE(v, entry);
	LIST_INSERT_HEAD(&v->screen->viewers, v, entry);
	if (v->size.rows)
		screen_resize(v->screen, v->size.rows, v->size.cols);
}

static void on_next(void *arg, UNUSED struct message *m)
{
	struct viewer *v = arg;

	v->ready = MIN(v->ready + 1, v->remote ? REMOTE_FRAMES : 1);
	offer(v);
}

static void on_remote(void *arg, UNUSED struct message *m)
{
	struct viewer *v = arg;

	v->remote = true;
	v->ready = REMOTE_FRAMES;
	offer(v);
}

static void on_input(void *arg, struct message *m)
{
	const struct screen_input *input = m->body;
	struct viewer *v = arg;

	typing_other(v->screen, input->bytes);
	v->hurry = ECHO_FRAMES;
	if (!input->passive) {
		signs_input(v->screen, input->bytes);
		lead(v);
	}
	offer(v);
}

static void on_resized(UNUSED int fd, UNUSED short what, void *v)
{
	lead(v);
}

/* Each resize lays out the scrollback again, so of those that have queued up only the last counts.
 */
static void on_size(void *arg, struct message *m)
{
	struct viewer *v = arg;

	v->size = *(struct screen_size *)m->body;
	v->hurry = 1;
	event_active(v->resized, 0, 0);
}

static void on_scroll(void *arg, struct message *m)
{
	struct viewer *v = arg;

	v->top = ((struct screen_scroll *)m->body)->top;
	v->stale = true;
	v->hurry = 1;
	offer(v);
}

static void on_colours(void *arg, struct message *m)
{
	struct bytes given = ((struct screen_colours *)m->body)->slots;
	struct screen *s = ((struct viewer *)arg)->screen;
	uint32_t slots[COLOUR_SLOTS] = { 0 };

	memcpy(slots, given.data, MIN(given.size, sizeof slots));
	for (size_t i = 0; i < COLOUR_SLOTS; i++)
		if (slots[i])
			s->em->colours[i] = slots[i] & COLOUR_VALUE;
	screen_knows_colours(s);
}

static void on_search(void *arg, struct message *m)
{
	const struct screen_search *search = m->body;
	struct screen_range match = { .from = search->from };
	struct viewer *v = arg;

	if (extract_search(v->screen->em, search->text, search->backward, &match.from, &match.to))
		channel_reply(v->channel, m->call, MESSAGE_AT(screen_range, &match));
	else
		channel_refuse(v->channel, m->call, &(struct err){ ENOENT, "not found" });
}

static void on_copy(void *arg, struct message *m)
{
	const struct screen_range *range = m->body;
	AUTO_BUF struct buf text = { 0 };
	struct viewer *v = arg;
	bool whole = extract_text(v->screen->em, range->from, range->to, &text);

	channel_reply(v->channel, m->call, MESSAGE(screen_text, text.data, whole));
}

static void on_closed(void *arg, UNUSED const struct err *why)
{
	AUTO_FREE struct viewer *v = arg;

	LIST_REMOVE(v, entry);
	if (!LIST_EMPTY(&v->screen->viewers))
		lead(LIST_FIRST(&v->screen->viewers));
	channel_free(v->channel);
	event_free(v->pace);
	event_free(v->resized);
	frame_unmap(v->shared);
	frame_sent_free(&v->sent);
}

void viewer_add(struct screen *s, struct screen_attach *attach)
{
	static const struct handler handlers[] = {
		{ screen_next_layout, on_next },
		{ screen_input_layout, on_input },
		{ screen_size_layout, on_size },
		{ screen_scroll_layout, on_scroll },
		{ screen_colours_layout, on_colours },
		{ screen_search_layout, on_search },
		{ screen_range_layout, on_copy },
		{ screen_remote_layout, on_remote },
		{ 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	struct shared_frame *shared = frame_map(attach->frame.fd, true);

	if (!shared)
		return;

	struct viewer *v = xcalloc(1, sizeof *v);

	*v = (struct viewer){ .screen = s, .shared = shared, .top = -1, .stale = true };
	v->channel = channel_new(fd_take(&attach->socket.fd), &owner, v);
	channel_attach(v->channel, s->loop);
	v->pace = evtimer_new(s->loop, on_pace, v);
	v->resized = evtimer_new(s->loop, on_resized, v);
	/* The title stands; bells and the like were for whoever was there. */
	for (size_t i = 0; i < EFFECT_KINDS; i++)
		v->serials[i] = i == EFFECT_TITLE ? 0 : s->em->effects[i].serial;
	LIST_INSERT_HEAD(&s->viewers, v, entry);
}
