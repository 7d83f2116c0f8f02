/* bellglass-screen: the jailed program that reads one task's terminal, and keeps its screen. */
#include <event2/buffer.h>
#include <event2/event.h>
#include <locale.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/screen/extract.h"
#include "session/screen/private.h"

enum {
	READ_SIZE = 16 << 10,
	TURN_SIZE = 32 << 10, /* Of output, before keys and clients get their turn. */
	DRAIN_SIZE = 4 << 20,
	QUEUE_MAX = 32 << 20,
	UNREAD_REPLIES_MAX = 64 << 10,
	SYNCHRONIZED_MS = 1000,
	/* How long after the start a question about colours waits for a client that knows them. */
	COLOURS_MS = 400,
};

static void on_writable(UNUSED int fd, UNUSED short what, void *arg)
{
	struct screen *s = arg;

	if (evbuffer_write(s->queue, s->terminal) < 0 && errno != EAGAIN && errno != EINTR)
		evbuffer_drain(s->queue, evbuffer_get_length(s->queue));
	if (evbuffer_get_length(s->queue))
		event_add(s->writable, NULL);
	else
		s->unread_replies = 0;
}

void screen_type(struct screen *s, struct bytes bytes)
{
	if (!bytes.size || evbuffer_get_length(s->queue) > QUEUE_MAX)
		return;
	evbuffer_add(s->queue, bytes.data, bytes.size);
	on_writable(s->terminal, EV_WRITE, s);
}

/* The supervisor keeps them for the next process, should this one die. */
static void report_modes(void *arg)
{
	struct screen *s = arg;
	AUTO_BUF struct buf now = { 0 };

	emulator_describe_modes(s->em, &now);
	if (!strcmp(buf_text(&now), buf_text(&s->modes)) || channel_backlog(s->supervisor))
		return;
	channel_send(s->supervisor, MESSAGE(screen_modes, now.data));
	buf_resize(&s->modes, 0);
	buf_puts(&s->modes, buf_text(&now));
}

static void on_settled(void *arg)
{
	struct screen *s = arg;

	evtimer_del(s->overdue);
	s->synchronizing = false;
	viewers_update(s);
}

static void on_overdue(UNUSED int fd, UNUSED short what, void *arg)
{
	struct screen *s = arg;

	s->em->modes.on &= ~(uint32_t)MODE_SYNCHRONIZED;
	on_settled(s);
}

static void feed(struct screen *s, const char *bytes, size_t size)
{
	struct emulator *em = s->em;

	path_errors_note(s, bytes, size);
	emulator_feed(em, bytes, size);
	signs_output(s);
	if (em->replies.len) {
		s->unread_replies += em->replies.len;
		if (s->unread_replies <= UNREAD_REPLIES_MAX || !evbuffer_get_length(s->queue))
			screen_type(s, (struct bytes){ em->replies.data, em->replies.len });
		buf_resize(&em->replies, 0);
	}
	s->synchronizing = em->modes.on & MODE_SYNCHRONIZED;
	if (s->synchronizing && !evtimer_pending(s->overdue, NULL))
		timer_start(s->overdue, SYNCHRONIZED_MS);
	viewers_update(s);
}

static bool must_wait_for_colours(struct screen *s, const char *bytes, size_t size)
{
	static const char *const questions[] = { "\033]10;?", "\033]11;?", "\033]4;",
						 "\033[?996n" };

	if (s->colours_until && !clock_left(s->colours_until))
		s->colours_until = 0;
	for (size_t i = 0; s->colours_until && i < COUNT(questions); i++)
		if (memmem(bytes, size, questions[i], strlen(questions[i])))
			return true;
	return false;
}

static void read_task(struct screen *s, size_t most)
{
	char bytes[READ_SIZE];

	for (size_t total = 0; total < most;) {
		ssize_t size = read(s->terminal, bytes, sizeof bytes);

		if (size <= 0) {
			if (size == 0 || (errno != EAGAIN && errno != EINTR))
				event_del(s->readable);
			break;
		}
		if (must_wait_for_colours(s, bytes, (size_t)size)) {
			buf_add(&s->waiting, bytes, (size_t)size);
			event_del(s->readable);
			timer_start(s->resume, clock_left(s->colours_until));
			break;
		}
		feed(s, bytes, (size_t)size);
		total += (size_t)size;
	}
	report_modes(s);
}

static void on_readable(UNUSED int fd, UNUSED short what, void *arg)
{
	read_task(arg, TURN_SIZE);
}

static void on_resume(UNUSED int fd, UNUSED short what, void *arg)
{
	struct screen *s = arg;

	feed(s, buf_text(&s->waiting), s->waiting.len);
	buf_free(&s->waiting);
	report_modes(s);
	event_add(s->readable, NULL);
}

void screen_knows_colours(struct screen *s)
{
	s->colours_until = 0;
	if (s->waiting.len) {
		evtimer_del(s->resume);
		on_resume(-1, EV_TIMEOUT, s);
	}
}

void screen_resize(struct screen *s, int rows, int cols)
{
	unsigned epoch = s->em->epoch;

	emulator_resize(s->em, rows, cols);
	if (s->em->epoch == epoch)
		return;
	channel_send(s->supervisor, MESSAGE(screen_size, s->em->rows, s->em->cols));
	viewers_update(s);
}

static void on_read(void *arg, struct message *m)
{
	const struct screen_read *request = m->body;
	AUTO_BUF struct buf text = { 0 };
	struct screen *s = arg;

	if (request->drain) {
		screen_knows_colours(s);
		read_task(s, DRAIN_SIZE);
		path_errors_report(s);
	}
	if (request->replay) {
		emulator_replay(s->em, SCREEN_TEXT_MAX, &text);
		channel_reply(s->supervisor, m->call,
			      MESSAGE(screen_text, .text = text.len < 2 * (size_t)SCREEN_TEXT_MAX
								   ? text.data
								   : ""));
		return;
	}

	int64_t top = scrollback_end(&s->em->history);
	struct position from = { request->history ? s->em->history.first : top, 0 };

	/* If it is too much, the newest part is the one that is wanted. */
	while (!extract_text(s->em, from, (struct position){ top + s->em->rows, 0 }, &text) &&
	       from.row < top) {
		from.row += (top - from.row + 3) / 4;
		buf_resize(&text, 0);
	}
	channel_reply(s->supervisor, m->call, MESSAGE(screen_text, .text = text.data));
}

static void on_attach(void *s, struct message *m)
{
	viewer_add(s, m->body);
}

static void on_input(void *s, struct message *m)
{
	signs_input(s, ((struct screen_input *)m->body)->bytes);
	typing_other(s, ((struct screen_input *)m->body)->bytes);
}

static void on_setup(void *arg, struct message *m)
{
	struct screen_setup *setup = m->body;
	struct screen *s = arg;

	s->terminal = fd_take(&setup->terminal.fd);
	s->em = emulator_new(setup->rows, setup->cols, setup->scrollback);
	s->em->settled = on_settled;
	s->em->arg = s;
	s->readable = event_new(s->loop, s->terminal, EV_READ | EV_PERSIST, on_readable, s);
	s->writable = event_new(s->loop, s->terminal, EV_WRITE, on_writable, s);
	s->resume = evtimer_new(s->loop, on_resume, s);
	s->overdue = evtimer_new(s->loop, on_overdue, s);
	s->queue = evbuffer_new();
	s->started = clock_ms();
	s->colours_until = s->started + COLOURS_MS;
	emulator_feed(s->em, setup->modes, strlen(setup->modes));
	jailed_begin(s->supervisor);
	event_add(s->readable, NULL);
}

static void on_closed(UNUSED void *arg, UNUSED const struct err *why)
{
	_exit(0);
}

int main(UNUSED int argc, char *argv[])
{
	static const struct handler handlers[] = {
		{ screen_setup_layout, on_setup },
		{ screen_attach_layout, on_attach },
		{ screen_input_layout, on_input },
		{ screen_read_layout, on_read },
		{ screen_message_layout, typing_on_text },
		{ screen_enter_layout, typing_on_enter },
		{ 0 },
	};
	static const struct channel_owner owner = { handlers, on_closed, report_modes, NULL };
	static struct screen s;

	s.supervisor = jailed_connect(argv, &owner, &s);
	/* Widths of characters come from the locale's files, which are out of reach in the jail. */
	(void)setlocale(LC_CTYPE, "C.UTF-8");
	/* It has no business in the supervisor's log. */
	if (!freopen("/dev/null", "w", stderr) || !(s.loop = event_base_new()))
		return 1;
	jailed_enter(s.supervisor, &(struct jail){ 0 });
	channel_attach(s.supervisor, s.loop);
	return event_base_dispatch(s.loop);
}
