#include "session/screen/server.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <fcntl.h>
#include <locale.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/jail.h"
#include "base/jsonl.h"
#include "base/mem.h"
#include "session/screen/extract.h"
#include "session/screen/viewer.h"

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

struct process {
	struct stage stage; /* First, so that its callbacks can find the rest. */
	struct jsonl *control;
	int terminal;
	struct event *readable, *writable, *resume, *overdue;
	struct evbuffer *queue;
	size_t unread_replies;
	int64_t colours_until;
	struct buf waiting; /* Output that asks for colours. */
	struct buf modes;   /* As last reported. */
};

static void after(struct event *timer, int64_t ms)
{
	struct timeval wait = clock_timeval(ms);

	evtimer_add(timer, &wait);
}

static void on_writable(UNUSED int fd, UNUSED short what, void *arg)
{
	struct process *p = arg;

	if (evbuffer_write(p->queue, p->terminal) < 0 && errno != EAGAIN && errno != EINTR)
		evbuffer_drain(p->queue, evbuffer_get_length(p->queue));
	if (evbuffer_get_length(p->queue))
		event_add(p->writable, NULL);
	else
		p->unread_replies = 0;
}

static void send_to_task(struct process *p, const struct buf *bytes)
{
	if (!bytes->len || evbuffer_get_length(p->queue) > QUEUE_MAX)
		return;
	evbuffer_add(p->queue, bytes->data, bytes->len);
	on_writable(p->terminal, EV_WRITE, p);
}

static void on_input(struct stage *stage, const char *base64)
{
	AUTO_BUF struct buf bytes = { 0 };

	base64_decode(&bytes, base64);
	send_to_task((struct process *)stage, &bytes);
}

/* The supervisor keeps them for the next process, should this one die. */
static void report_modes(void *arg)
{
	struct process *p = arg;
	AUTO_BUF struct buf now = { 0 };

	emulator_describe_modes(p->stage.em, &now);
	if (!strcmp(buf_text(&now), buf_text(&p->modes)) || jsonl_backlog(p->control))
		return;
	jsonl_send(p->control, json_pack("{ssss}", "op", "modes", "text", buf_text(&now)));
	buf_resize(&p->modes, 0);
	buf_puts(&p->modes, buf_text(&now));
}

static void on_settled(void *arg)
{
	struct process *p = arg;

	evtimer_del(p->overdue);
	p->stage.held = false;
	viewers_update(&p->stage);
}

static void on_overdue(UNUSED int fd, UNUSED short what, void *arg)
{
	struct process *p = arg;

	p->stage.em->modes.on &= ~(uint32_t)MODE_SYNCHRONIZED;
	on_settled(p);
}

static void feed(struct process *p, const char *bytes, size_t size)
{
	struct emulator *em = p->stage.em;

	emulator_feed(em, bytes, size);
	if (em->replies.len) {
		p->unread_replies += em->replies.len;
		if (p->unread_replies <= UNREAD_REPLIES_MAX || !evbuffer_get_length(p->queue))
			send_to_task(p, &em->replies);
		buf_resize(&em->replies, 0);
	}
	p->stage.held = em->modes.on & MODE_SYNCHRONIZED;
	if (p->stage.held && !evtimer_pending(p->overdue, NULL))
		after(p->overdue, SYNCHRONIZED_MS);
	viewers_update(&p->stage);
}

static bool must_wait_for_colours(struct process *p, const char *bytes, size_t size)
{
	static const char *const questions[] = { "\033]10;?", "\033]11;?", "\033]4;",
						 "\033[?996n" };

	if (p->colours_until && !clock_left(p->colours_until))
		p->colours_until = 0;
	for (size_t i = 0; p->colours_until && i < COUNT(questions); i++)
		if (memmem(bytes, size, questions[i], strlen(questions[i])))
			return true;
	return false;
}

static void read_task(struct process *p, size_t most)
{
	char bytes[READ_SIZE];

	for (size_t total = 0; total < most;) {
		ssize_t size = read(p->terminal, bytes, sizeof bytes);

		if (size <= 0) {
			if (size == 0 || (errno != EAGAIN && errno != EINTR))
				event_del(p->readable);
			break;
		}
		if (must_wait_for_colours(p, bytes, (size_t)size)) {
			buf_add(&p->waiting, bytes, (size_t)size);
			event_del(p->readable);
			after(p->resume, clock_left(p->colours_until));
			break;
		}
		feed(p, bytes, (size_t)size);
		total += (size_t)size;
	}
	report_modes(p);
}

static void on_readable(UNUSED int fd, UNUSED short what, void *arg)
{
	read_task(arg, TURN_SIZE);
}

static void on_resume(UNUSED int fd, UNUSED short what, void *arg)
{
	struct process *p = arg;

	feed(p, buf_text(&p->waiting), p->waiting.len);
	buf_free(&p->waiting);
	report_modes(p);
	event_add(p->readable, NULL);
}

static void on_coloured(struct stage *stage)
{
	struct process *p = (struct process *)stage;

	p->colours_until = 0;
	if (p->waiting.len) {
		evtimer_del(p->resume);
		on_resume(-1, EV_TIMEOUT, p);
	}
}

static void on_resize(struct stage *stage, int rows, int cols)
{
	struct process *p = (struct process *)stage;
	unsigned epoch = stage->em->epoch;

	emulator_resize(stage->em, rows, cols);
	if (stage->em->epoch == epoch)
		return;
	jsonl_send(p->control, json_pack("{sssisi}", "op", "size", "rows", stage->em->rows, "cols",
					 stage->em->cols));
	viewers_update(stage);
}

static void send_text(struct process *p, const json_t *request)
{
	AUTO_BUF struct buf text = { 0 };
	const struct emulator *em = p->stage.em;

	if (js_bool(request, "drain")) {
		on_coloured(&p->stage);
		read_task(p, DRAIN_SIZE);
	}

	int64_t top = scrollback_end(&em->history);
	struct position from = { js_bool(request, "history") ? em->history.first : top, 0 };

	/* If it is too much, the newest part is the one that is wanted. */
	while (!extract_text(em, from, (struct position){ top + em->rows, 0 }, &text) &&
	       from.row < top) {
		from.row += (top - from.row + 3) / 4;
		buf_resize(&text, 0);
	}
	jsonl_send(p->control, json_pack("{ssss}", "op", "text", "text", buf_text(&text)));
}

static void on_message(void *arg, struct jsonl_message *m)
{
	struct process *p = arg;

	if (js_is(m->body, "op", "attach"))
		viewer_add(&p->stage, fd_take(&m->fds[0]), m->fds[1]);
	else if (js_is(m->body, "op", "input"))
		on_input(&p->stage, js_str(m->body, "data", ""));
	else if (js_is(m->body, "op", "text"))
		send_text(p, m->body);
}

static void on_closed(UNUSED void *arg)
{
	_exit(0);
}

static int confine(struct err *e)
{
	AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
	    dup2(null, STDERR_FILENO) < 0)
		return err_set(e, errno, "open /dev/null");
	/* Widths of characters come from the locale's files, which are out of reach afterwards. */
	if (!setlocale(LC_CTYPE, "C.UTF-8") && !setlocale(LC_CTYPE, "en_US.UTF-8"))
		(void)setlocale(LC_CTYPE, "");
	jail_forget_environment();
	return jail_enter(&(struct jail){ 0 }, e);
}

static void set_up(struct process *p, const struct screen_server_plan *plan)
{
	struct event_base *loop = p->stage.loop;

	p->stage.em = emulator_new(plan->rows, plan->cols, plan->scrollback);
	p->stage.em->settled = on_settled;
	p->stage.em->arg = p;
	p->readable = event_new(loop, p->terminal, EV_READ | EV_PERSIST, on_readable, p);
	p->writable = event_new(loop, p->terminal, EV_WRITE, on_writable, p);
	p->resume = evtimer_new(loop, on_resume, p);
	p->overdue = evtimer_new(loop, on_overdue, p);
	p->queue = evbuffer_new();
	p->colours_until = clock_ms() + COLOURS_MS;
	buf_puts(&p->waiting, plan->modes ? plan->modes : "");
	after(p->resume, plan->delay_ms);
}

void screen_server_run(const struct screen_server_plan *plan)
{
	static const struct jsonl_handlers handlers = { on_message, on_closed, report_modes };
	struct process p = {
		.stage = { .loop = event_base_new(),
			   .input = on_input,
			   .resize = on_resize,
			   .coloured = on_coloured },
		.terminal = plan->terminal,
	};
	struct err e = { 0 };

	if (!p.stage.loop)
		_exit(1);
	p.control = jsonl_new(p.stage.loop, plan->control, &handlers, &p);
	if (confine(&e) < 0) {
		jsonl_send(p.control,
			   json_pack("{ssso}", "op", "failed", "error", js_text(e.text)));
		_exit(1);
	}
	set_up(&p, plan);
	jsonl_send(p.control, json_pack("{ss}", "op", "ready"));
	event_base_dispatch(p.stage.loop);
	_exit(1);
}
