/* The way from the user's keys and mouse to a task. */
#include <event2/event.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "secrets/pasted_key.h"
#include "tui/term/encode.h"
#include "tui/term/private.h"
#include "tui/viewer/image_paste.h"
#include "tui/viewer/private.h"

/* The longest that a prompt's Enter waits for its text to show, and for the sandbox to pause. */
enum { ECHO_MS = 80, PAUSE_MS = 1000 };
enum { CHUNK_SIZE = 1 << 20, WHEEL_KEYS = 3, SILENCE_MS = 1000 };
enum { IMAGE_MS = 20000, PATHS_MAX = 16384 };

static void send_bytes(struct terminal_view *v, const struct buf *bytes, bool passive)
{
	for (size_t at = 0; at < bytes->len; at += CHUNK_SIZE)
		view_send(v,
			  MESSAGE(screen_input,
				  { bytes->data + at, MIN(bytes->len - at, CHUNK_SIZE) }, passive));
	if (bytes->len && !evtimer_pending(v->silence, NULL))
		timer_start(v->silence, SILENCE_MS);
}

/* Keys do not pass the supervisor, which needs work for the screen to notice that it hangs. */
static void on_silence(UNUSED int fd, UNUSED short what, void *arg)
{
	struct terminal_view *v = arg;

	client_send(v->client, "screen-text", json_pack("{si}", "task", v->task), NULL, NULL);
}

static void send_held(struct terminal_view *v)
{
	if (!v->channel)
		return;
	send_bytes(v, &v->held, false);
	buf_free(&v->held);
}

static void end_wait(struct terminal_view *v)
{
	evtimer_del(v->patience);
	v->waiting = ENTER_FREE;
	image_paste_free(mem_take(&v->image));
	send_bytes(v, &v->instead_of, false);
	buf_free(&v->instead_of);
	send_held(v);
}

/* The reply comes once the sandbox is frozen, so nothing that Enter starts is in the checkpoint. */
static void on_paused(void *arg, UNUSED struct jsonl_message *reply)
{
	struct terminal_view *v = arg;

	if (v->waiting == ENTER_FOR_PAUSE)
		end_wait(v);
}

static void wait_for(struct terminal_view *v, enum enter_wait what, int ms)
{
	v->waiting = what;
	timer_start(v->patience, ms);
}

static void submit(struct terminal_view *v, bool overdue)
{
	AUTO_BUF struct buf label = { 0 };

	if (!typed_label(&v->prompt, &v->frame, &label) && !overdue)
		return;
	explicit_bzero(&v->prompt, sizeof v->prompt);
	wait_for(v, ENTER_FOR_PAUSE, PAUSE_MS);
	client_send(v->client, "screen-prompted",
		    json_pack("{ss}", "text", label.len ? text_trim(label.data) : ""), on_paused,
		    v);
}

static void on_overdue(UNUSED int fd, UNUSED short what, void *arg)
{
	struct terminal_view *v = arg;

	if (v->waiting == ENTER_FOR_IMAGE)
		view_say(v, "the image took too long, and was not copied into the sandbox");
	if (v->waiting == ENTER_FOR_KEY)
		view_say(v, "the key was not pasted: the session does not answer");
	if (v->waiting == ENTER_FOR_ECHO)
		submit(v, true);
	else
		end_wait(v);
}

void feed_init(struct terminal_view *v)
{
	v->patience = evtimer_new(v->term->loop, on_overdue, v);
	v->silence = evtimer_new(v->term->loop, on_silence, v);
}

void feed_close(struct terminal_view *v)
{
	end_wait(v);
	event_free(v->patience);
	event_free(v->silence);
}

void feed_release(struct terminal_view *v)
{
	if (v->waiting == ENTER_FOR_ECHO)
		submit(v, false);
	else if (v->waiting == ENTER_FREE)
		send_held(v);
}

static void follow_prompt(struct terminal_view *v, const struct input *in)
{
	if (v->task != 0 || !typed_follow(&v->typed, in))
		return;
	if (v->waiting == ENTER_FREE) {
		v->prompt = v->typed;
		wait_for(v, ENTER_FOR_ECHO, ECHO_MS);
	}
	explicit_bzero(&v->typed, sizeof v->typed);
}

static void paste_instead(void *arg, const char *text)
{
	struct terminal_view *v = arg;

	if (text) {
		buf_free(&v->instead_of);
		encode_input(
			&(struct input){ .kind = INPUT_PASTE, .text = text, .size = strlen(text) },
			&v->frame.head.modes, &v->instead_of);
	}
	end_wait(v);
}

static void on_image_message(void *v, const char *text)
{
	view_say(v, "%s", text);
}

/* The agent can write to the clipboard, and must not choose which of the user's files it gets. */
static bool is_users_own(const struct terminal_view *v, const struct input *in)
{
	AUTO_FREE char *squeezed = view_squeezed(in->text, in->size);

	return !v->term->agents_copy || strcmp(v->term->agents_copy, squeezed) != 0;
}

static bool begin_image(struct terminal_view *v, const struct input *in)
{
	struct image_paste_owner owner = { v->term->loop, v->client,        v->workspace,
					   paste_instead, on_image_message, v };

	if (v->waiting != ENTER_FREE || !v->channel || !v->workspace)
		return false;
	if (in->kind == INPUT_KEY && v->paste_key && in->key.mods == KEYMOD_CTRL &&
	    in->key.code == 'v') {
		v->image = image_paste_clipboard(&owner);
	} else if (in->kind == INPUT_PASTE && in->size && in->size < PATHS_MAX &&
		   is_users_own(v, in)) {
		AUTO_FREE char *text = xstrndup(in->text, in->size);

		v->image = image_paste_paths(&owner, text);
	}
	if (!v->image)
		return false;
	send_held(v);
	encode_input(in, &v->frame.head.modes, &v->instead_of);
	wait_for(v, ENTER_FOR_IMAGE, IMAGE_MS);
	return true;
}

static void on_masked(void *arg, struct jsonl_message *reply)
{
	struct terminal_view *v = arg;
	const char *text = js_str(reply->body, "text", NULL);

	if (v->waiting != ENTER_FOR_KEY)
		return;
	if (!text)
		view_say(v, "the key was not pasted: %s", js_str(reply->body, "error", ""));
	paste_instead(v, text);
}

/* Nothing is pasted until the supervisor has said what stands for the key. */
static bool begin_key(struct terminal_view *v, const struct input *in)
{
	if (in->kind != INPUT_PASTE || !in->size || in->size >= PATHS_MAX)
		return false;

	AUTO_FREE char *copy = xstrndup(in->text, in->size);
	const char *key = text_trim(copy), *after = key + strlen(key);
	struct input rest = { .kind = INPUT_PASTE,
			      .text = in->text + (after - copy),
			      .size = in->size - (size_t)(after - copy) };

	if (!pasted_key_issuer(key))
		return false;
	if (v->waiting == ENTER_FOR_KEY || v->waiting == ENTER_FOR_IMAGE) {
		view_say(v, "the key was not pasted, since the last paste is not through yet");
		return true;
	}
	end_wait(v);
	/* What follows it, such as a newline, comes after the placeholder. */
	if (rest.size)
		encode_input(&rest, &v->frame.head.modes, &v->held);
	wait_for(v, ENTER_FOR_KEY, IMAGE_MS);
	client_send(v->client, "mask-paste", json_pack("{ss}", "text", key), on_masked, v);
	return true;
}

static void type(struct terminal_view *v, const struct input *in)
{
	terminal_view_follow(v);
	if (begin_key(v, in))
		return;
	follow_prompt(v, in);
	if (begin_image(v, in))
		return;
	encode_input(in, &v->frame.head.modes, &v->held);
	if (v->waiting == ENTER_FREE || (in->kind == INPUT_KEY && in->key.code == KEYCODE_ENTER))
		feed_release(v);
}

static void report(struct terminal_view *v, const struct input *in, int times, bool passive)
{
	AUTO_BUF struct buf bytes = { 0 };

	for (int i = 0; i < times; i++)
		encode_input(in, &v->frame.head.modes, &bytes);
	send_bytes(v, &bytes, passive);
}

static void point(struct terminal_view *v, struct mouse m)
{
	const struct frame_head *head = &v->frame.head;
	const uint32_t wheel_keys = MODE_ALTERNATE | MODE_WHEEL_KEYS;
	struct input in = { .kind = INPUT_KEY };

	m.row += v->skip.row - v->area.top;
	m.col += v->skip.col - v->area.left;
	if (!v->browse.on && head->modes.on & MODE_MOUSE) {
		m.row = MAX(MIN(m.row, head->rows - 1), 0);
		m.col = MAX(MIN(m.col, head->cols - 1), 0);
		report(v, &(struct input){ .kind = INPUT_MOUSE, .mouse = m }, 1,
		       m.action == MOUSE_MOVE);
	} else if (!v->browse.on && (head->modes.on & wheel_keys) == wheel_keys &&
		   m.action == MOUSE_WHEEL && m.button <= WHEEL_DOWN) {
		in.key.code = m.button == WHEEL_UP ? KEYCODE_UP : KEYCODE_DOWN;
		report(v, &in, WHEEL_KEYS, false);
	} else if (v->frame.cells) {
		browse_mouse(v, &m);
	}
}

void terminal_view_input(struct terminal_view *v, const struct input *in)
{
	if (in->kind == INPUT_MOUSE)
		point(v, in->mouse);
	else if (in->kind == INPUT_FOCUS)
		report(v, in, 1, !in->focused);
	else
		type(v, in);
}
