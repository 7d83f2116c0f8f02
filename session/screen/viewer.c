#include "session/screen/viewer.h"

#include <event2/event.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/jsonl.h"
#include "base/mem.h"
#include "session/cells/frame.h"
#include "session/screen/extract.h"

/* Frames are paced, except for the first few after a key, which may be its echo. */
enum { FRAME_MS = 16, ECHO_FRAMES = 2 };

struct viewer {
	LIST_ENTRY(viewer) entry;
	struct stage *stage;
	struct jsonl *channel;
	struct shared_frame *shared;
	struct event *pace;
	int64_t top, due;
	int rows, cols; /* Its pane's; 0 until it has said. */
	int hurry;
	bool ready, stale;
	unsigned serials[EFFECT_KINDS];
};

static json_t *announcement(struct viewer *v)
{
	static const char *const names[EFFECT_KINDS] = { "bell", "title", "notify", "clipboard" };
	json_t *message = json_pack("{ss}", "op", "frame");

	for (size_t i = 0; i < EFFECT_KINDS; i++) {
		const struct effect *effect = &v->stage->em->effects[i];

		if (v->serials[i] != effect->serial)
			js_set_text(message, names[i], effect->text);
		v->serials[i] = effect->serial;
	}
	return message;
}

static void offer(struct viewer *v)
{
	if (!v->ready || !v->stale || v->stage->held)
		return;

	int64_t now = clock_ms();

	if (now < v->due && !v->hurry) {
		struct timeval wait = clock_timeval(v->due - now);

		if (!evtimer_pending(v->pace, NULL))
			evtimer_add(v->pace, &wait);
		return;
	}
	frame_write(v->shared, v->stage->em, v->top);
	jsonl_send(v->channel, announcement(v));
	v->ready = v->stale = false;
	v->hurry = MAX(v->hurry - 1, 0);
	v->due = now + FRAME_MS;
}

static void on_pace(UNUSED int fd, UNUSED short what, void *arg)
{
	offer(arg);
}

void viewers_update(struct stage *stage)
{
	struct viewer *v;

	LIST_FOREACH (v, &stage->viewers, entry) {
		v->stale = true;
		offer(v);
	}
}

static int number(const json_t *body, const char *key)
{
	return (int)MIN(MAX(js_int(body, key, 0), 0), SCREEN_COLS_MAX);
}

/* The screen has the size of the client that was used last, which is first in the list. */
static void lead(struct viewer *v)
{
	LIST_REMOVE(v, entry);
	LIST_INSERT_HEAD(&v->stage->viewers, v, entry);
	if (v->rows)
		v->stage->resize(v->stage, v->rows, v->cols);
}

static void take_colours(struct viewer *v, const json_t *colours)
{
	for (size_t i = 0; i < COLOUR_SLOTS; i++) {
		const json_t *colour = json_array_get(colours, i);

		if (json_is_integer(colour))
			v->stage->em->colours[i] = (uint32_t)json_integer_value(colour);
	}
	v->stage->coloured(v->stage);
}

static void search(struct viewer *v, const json_t *body)
{
	struct position at = { js_int(body, "row", 0), number(body, "col") }, end;
	json_t *reply = json_pack("{ss}", "op", "found");

	if (extract_search(v->stage->em, js_str(body, "text", ""), js_bool(body, "backward"), &at,
			   &end)) {
		js_set_int(reply, "row", at.row);
		js_set_int(reply, "col", at.col);
		js_set_int(reply, "end_row", end.row);
		js_set_int(reply, "end_col", end.col);
	}
	jsonl_send(v->channel, reply);
}

static void copy(struct viewer *v, const json_t *body)
{
	AUTO_BUF struct buf text = { 0 };
	struct position from = { js_int(body, "row", 0), number(body, "col") };
	struct position to = { js_int(body, "end_row", 0), number(body, "end_col") };
	bool whole = extract_text(v->stage->em, from, to, &text);

	jsonl_send(v->channel,
		   json_pack("{sssssb}", "op", "copied", "text", buf_text(&text), "whole", whole));
}

static void on_message(void *arg, struct jsonl_message *m)
{
	struct viewer *v = arg;

	if (js_is(m->body, "op", "next")) {
		v->ready = true;
	} else if (js_is(m->body, "op", "input")) {
		v->stage->input(v->stage, js_str(m->body, "data", ""));
		v->hurry = ECHO_FRAMES;
		if (!js_bool(m->body, "passive"))
			lead(v);
	} else if (js_is(m->body, "op", "size")) {
		v->rows = number(m->body, "rows");
		v->cols = number(m->body, "cols");
		v->hurry = 1;
		lead(v);
	} else if (js_is(m->body, "op", "top")) {
		v->top = js_int(m->body, "row", -1);
		v->stale = true;
		v->hurry = 1;
	} else if (js_is(m->body, "op", "colours")) {
		take_colours(v, json_object_get(m->body, "colours"));
	} else if (js_is(m->body, "op", "search")) {
		search(v, m->body);
	} else if (js_is(m->body, "op", "copy")) {
		copy(v, m->body);
	}
	offer(v);
}

static void on_closed(void *arg)
{
	struct viewer *v = arg;

	LIST_REMOVE(v, entry);
	if (!LIST_EMPTY(&v->stage->viewers))
		lead(LIST_FIRST(&v->stage->viewers));
	jsonl_free(v->channel);
	event_free(v->pace);
	frame_unmap(v->shared);
	free(v);
}

void viewer_add(struct stage *stage, int sock, int memory)
{
	static const struct jsonl_handlers handlers = { on_message, on_closed, NULL };
	struct shared_frame *shared = frame_map(memory, true);

	if (!shared) {
		fd_drop(&sock);
		return;
	}

	struct viewer *v = xcalloc(1, sizeof *v);

	*v = (struct viewer){ .stage = stage, .shared = shared, .top = -1, .stale = true };
	v->channel = jsonl_new(stage->loop, sock, &handlers, v);
	v->pace = evtimer_new(stage->loop, on_pace, v);
	/* The title stands; bells and the like were for whoever was there. */
	for (size_t i = 0; i < EFFECT_KINDS; i++)
		v->serials[i] = i == EFFECT_TITLE ? 0 : stage->em->effects[i].serial;
	LIST_INSERT_HEAD(&stage->viewers, v, entry);
}
