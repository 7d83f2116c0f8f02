/* The connection to a screen process, and drawing what comes over it. */
#include <event2/event.h>
#include <sys/param.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "session/cells/frame_patch.h"
#include "tui/term/private.h"
#include "tui/viewer/private.h"

enum { BELL_MS = 200, NOTIFY_MS = 2000 };

static void attach(struct terminal_view *v);

void view_send(struct terminal_view *v, struct message m)
{
	if (v->channel)
		channel_send(v->channel, m);
}

void view_say(struct terminal_view *v, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);
	v->on.message(v->arg, text);
}

/* Appends the printable characters of text, and with `layout` its tabs, newlines and joiners. */
static void keep_printable(struct buf *out, const char *text, size_t left, bool layout)
{
	for (size_t size; left; text += size, left -= size) {
		uint32_t c = 0;

		size = text_decode(text, left, &c);
		if (size && (layout ? cell_allows(c) || c == '\n' || c == '\t' : text_printable(c)))
			buf_add(out, text, size);
		size = MAX(size, 1);
	}
}

static char *printable(const char *text)
{
	struct buf out = { 0 };

	keep_printable(&out, text, strlen(text), false);
	return buf_take(&out);
}

char *view_squeezed(const char *text, size_t size)
{
	AUTO_BUF struct buf kept = { 0 };
	AUTO_STRV struct strv words = { 0 };

	keep_printable(&kept, text, size, false);
	strv_split(&words, buf_text(&kept), " ");
	return strv_join(&words, "");
}

/* A control could end a bracketed paste, and run the rest in the user's shell. */
size_t view_to_clipboard(struct terminal_view *v, const char *text, size_t size)
{
	AUTO_BUF struct buf kept = { 0 };

	keep_printable(&kept, text, size, true);
	term_copy(v->term, buf_text(&kept), kept.len);
	return kept.len;
}

static void take_clipboard(struct terminal_view *v, const char *base64)
{
	AUTO_BUF struct buf given = { 0 };

	if (!v->clipboard) {
		view_say(v, "the agent tried to write to the clipboard; terminal.clipboard is off");
	} else if (base64_decode(&given, base64)) {
		size_t size = view_to_clipboard(v, buf_text(&given), given.len);

		free(v->term->agents_copy);
		v->term->agents_copy = view_squeezed(buf_text(&given), given.len);
		view_say(v, "the agent copied %s to the clipboard",
			 units_show_size((int64_t)size).text);
	}
}

static bool is_due(struct terminal_view *v, enum effect_kind kind, int interval_ms)
{
	if (clock_left(v->quiet_until[kind]))
		return false;
	v->quiet_until[kind] = clock_ms() + interval_ms;
	return true;
}

static void take_effects(struct terminal_view *v, const struct screen_frame *frame)
{
	if (frame->effects & 1 << EFFECT_TITLE) {
		free(v->title);
		v->title = printable(frame->title);
	}
	if (frame->effects & 1 << EFFECT_BELL && is_due(v, EFFECT_BELL, BELL_MS))
		term_bell(v->term);
	if (frame->effects & 1 << EFFECT_NOTIFY && is_due(v, EFFECT_NOTIFY, NOTIFY_MS)) {
		AUTO_FREE char *said = printable(frame->notify);
		AUTO_FREE char *text = xasprintf("the agent says: %s", said);

		term_notify(v->term, text);
	}
	if (frame->effects & 1 << EFFECT_CLIPBOARD)
		take_clipboard(v, frame->clipboard);
}

static void report_recording(struct terminal_view *v)
{
	struct err *failure = &v->term->recording_failure;

	if (failure->text[0])
		view_say(v, "%s; it has stopped", failure->text);
	failure->text[0] = '\0';
}

static void on_frame(void *arg, struct message *m)
{
	struct terminal_view *v = arg;
	uint32_t epoch = v->frame.head.epoch;

	evtimer_del(v->silence);
	frame_read(&v->frame, v->shared);
	take_effects(v, m->body);
	browse_frame(v, epoch != v->frame.head.epoch);
	feed_release(v);
	report_recording(v);
	v->on.changed(v->arg);
	view_send(v, MESSAGE(screen_next, 0));
}

static void on_patch(void *arg, struct message *m)
{
	struct bytes patch = ((struct screen_patch *)m->body)->bytes;
	struct terminal_view *v = arg;

	if (v->remote)
		frame_patch_apply(v->shared,
				  (struct reader){ .at = patch.data, .left = patch.size });
}

/* A screen on another machine shares no memory, so its patches go into a frame of our own. */
static struct shared_frame *map_frame(const struct terminal_view *v, int shared)
{
	AUTO_FD int own = v->remote ? frame_create(&(struct err){ 0 }) : -1;
	int fd = v->remote ? own : shared;

	return fd < 0 ? NULL : frame_map(fd, v->remote);
}

static void detach(struct terminal_view *v)
{
	channel_free(mem_take(&v->channel));
	frame_unmap(mem_take(&v->shared));
}

static void on_closed(void *arg, UNUSED const struct err *why)
{
	struct terminal_view *v = arg;

	detach(v);
	terminal_view_follow(v);
	attach(v);
}

static void send_size(struct terminal_view *v)
{
	if (v->area.rows > 0 && v->area.cols > 0)
		view_send(v, MESSAGE(screen_size, v->area.rows, v->area.cols));
}

static void send_colours(struct terminal_view *v)
{
	const struct detected *detected = &v->term->detected;
	uint32_t slots[COLOUR_SLOTS];

	if (!v->channel || v->colours_sent == detected->serial)
		return;
	memcpy(slots, detected->colours, sizeof slots);
	for (size_t i = COLOUR_FOREGROUND; i < COLOUR_SLOTS; i++)
		if (!slots[i] && term_light(v->term))
			slots[i] = COLOUR_RGB(i == COLOUR_BACKGROUND ? COLOUR_VALUE : 0);
	view_send(v, MESSAGE(screen_colours, { slots, sizeof slots }));
	v->colours_sent = detected->serial;
}

static void on_attached(void *arg, struct jsonl_message *reply)
{
	static const struct handler handlers[] = { { screen_frame_layout, on_frame },
						   { screen_patch_layout, on_patch },
						   { 0 } };
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	struct terminal_view *v = arg;

	v->remote = js_bool(reply->body, "remote");
	v->shared = reply->fds[0] < 0 ? NULL : map_frame(v, reply->fds[1]);
	if (!v->shared) {
		v->on.ended(v->arg);
		return;
	}
	v->clipboard = js_bool(reply->body, "clipboard");
	if (!v->workspace)
		v->workspace = js_bytes(json_object_get(reply->body, "workspace"));
	v->paste_key = js_bool(reply->body, "paste_key");
	v->channel = channel_new(fd_take(&reply->fds[0]), &owner, v);
	channel_attach(v->channel, v->term->loop);
	v->colours_sent = 0;
	if (reply->fds[2] >= 0)
		term_record(v->term, fd_take(&reply->fds[2]), js_int(reply->body, "since", 0));
	send_size(v);
	send_colours(v);
	view_send(v, MESSAGE(screen_next, 0));
}

static void attach(struct terminal_view *v)
{
	client_send(v->client, "screen-attach", json_pack("{si}", "task", v->task), on_attached, v);
}

struct terminal_view *terminal_view_open(struct term *t, struct client *c, int task,
					 const struct terminal_view_handlers *on, void *arg)
{
	struct terminal_view *v = xcalloc(1, sizeof *v);

	*v = (struct terminal_view){ .term = t, .client = c, .task = task, .on = *on, .arg = arg };
	feed_init(v);
	attach(v);
	return v;
}

void terminal_view_close(struct terminal_view *v)
{
	if (!v)
		return;
	feed_close(v);
	client_cancel(v->client, v);
	detach(v);
	if (v->task == 0)
		asciicast_close(mem_take(&v->term->recording));
	frame_free(&v->frame);
	buf_free(&v->held);
	free(v->browse.needle);
	free(v->title);
	free(v->workspace);
	free(v);
}

/* Where the cursor is in the frame. Returns whether it should be shown. */
static bool find_cursor(const struct terminal_view *v, struct point *at)
{
	const struct frame_head *head = &v->frame.head;
	const struct browse *b = &v->browse;
	int64_t row = b->on ? b->cursor.row : head->live + head->cursor_row;

	*at = (struct point){ (int)MAX(MIN(row - head->top, head->rows - 1), 0),
			      b->on ? b->cursor.col : head->cursor_col };
	return v->frame.cells && (b->on ? !b->by_mouse : head->modes.on & MODE_CURSOR);
}

void terminal_view_draw(struct terminal_view *v, struct rect area, bool focused)
{
	struct painting p = { .frame = &v->frame, .area = area };
	bool resized = area.rows != v->area.rows || area.cols != v->area.cols;
	struct point at;
	bool shown = find_cursor(v, &at);

	v->area = area;
	if (resized)
		send_size(v);
	send_colours(v);
	/* While another client has made the screen larger, this is the part around the cursor. */
	v->skip = p.skip =
		(struct point){ MAX(at.row - area.rows + 1, 0), MAX(at.col - area.cols + 1, 0) };
	browse_mark(v, &p);
	paint_frame(v->term, &p, &v->painted);
	v->term->motion |= (v->frame.head.modes.on & MODE_MOUSE_MOVE) != 0;
	if (focused && shown && area.rows > 0 && area.cols > 0)
		term_cursor(v->term, area.top + at.row - p.skip.row,
			    area.left + at.col - p.skip.col,
			    v->browse.on ? 0 : v->frame.head.modes.shape);
}

const char *terminal_view_title(const struct terminal_view *v)
{
	return v->title ? v->title : "";
}
