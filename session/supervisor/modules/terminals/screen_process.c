#include "session/supervisor/modules/terminals/screen_process.h"

#include <event2/event.h>
#include <sys/param.h>

#include "base/base64.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/jsonl.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/cells/frame.h"
#include "session/screen/extract.h"
#include "session/screen/server.h"

enum {
	FALSE_STARTS_MAX = 10,
	MODES_MAX = 256,
	/* A process that died younger than this is followed by one that waits before it reads. */
	YOUNG_MS = 1000,
	BACK_OFF_MS = 250,
	NUDGE_MS = 100,
	LAST_WORDS_MS = 2000,
};

struct text_request {
	STAILQ_ENTRY(text_request) entry;
	screen_process_text_fn *done;
	void *arg;
};

static int spawn(struct screen_process *k, int delay_ms, struct err *e);

static json_t *split_lines(const char *text)
{
	AUTO_BUF struct buf line = { 0 };
	json_t *lines = json_array();
	size_t left = strnlen(text, 2 * (size_t)EXTRACT_MAX);

	while (left && text[left - 1] == '\n')
		left--;
	for (size_t size; left; text += size, left -= size) {
		uint32_t c = REPLACEMENT;

		size = text_decode(text, left, &c);
		size = MAX(size, 1);
		if (c != '\n')
			text_encode(&line, cell_allows(c) ? c : REPLACEMENT);
		if (c == '\n' || size == left) {
			json_array_append_new(lines, js_text(buf_text(&line)));
			buf_resize(&line, 0);
		}
	}
	return lines;
}

static void answer(struct screen_process *k, const char *text)
{
	AUTO_FREE struct text_request *request = STAILQ_FIRST(&k->requests);
	AUTO_JSON json_t *lines = request && text ? split_lines(text) : NULL;

	if (!request)
		return;
	STAILQ_REMOVE_HEAD(&k->requests, entry);
	request->done(request->arg, lines);
}

static void resize(struct screen_process *k, const json_t *size)
{
	k->rows = (unsigned short)MIN(MAX(js_int(size, "rows", 1), 1), SCREEN_ROWS_MAX);
	k->cols = (unsigned short)MIN(MAX(js_int(size, "cols", 1), 1), SCREEN_COLS_MAX);
	if (k->task)
		task_resize(k->task, k->rows, k->cols);
}

static void give_up(struct screen_process *k, const char *why)
{
	AUTO_FREE char *text = xasprintf("start the screen process: %s", why);

	k->ending = true;
	session_abort(k->session, text);
}

static void on_message(void *arg, struct jsonl_message *m)
{
	struct screen_process *k = arg;

	/*
	 * Until it is ready it has read nothing of the task's, so only then may it end the session.
	 */
	if (js_is(m->body, "op", "failed") && !k->ready) {
		give_up(k, js_str(m->body, "error", ""));
	} else if (js_is(m->body, "op", "ready")) {
		k->ready = true;
	} else if (js_is(m->body, "op", "size")) {
		resize(k, m->body);
	} else if (js_is(m->body, "op", "modes")) {
		free(k->modes);
		k->modes = xstrndup(js_str(m->body, "text", ""), MODES_MAX);
	} else if (js_is(m->body, "op", "text")) {
		answer(k, js_str(m->body, "text", ""));
	}
}

static void stop(struct screen_process *k)
{
	jsonl_free(mem_take(&k->channel));
	child_kill(k->pid);
	k->pid = 0;
	while (!STAILQ_EMPTY(&k->requests))
		answer(k, NULL);
}

static void on_nudge(UNUSED int fd, UNUSED short what, void *arg)
{
	struct screen_process *k = arg;

	if (k->task)
		task_resize(k->task, k->rows, k->cols);
}

/* A change of size, and back, is the one thing that makes every program draw itself again. */
static void nudge(struct screen_process *k)
{
	struct timeval wait = clock_timeval(NUDGE_MS);

	if (k->task)
		task_resize(k->task, k->rows, k->cols > 1 ? k->cols - 1 : 2);
	evtimer_add(k->nudge, &wait);
}

static void on_closed(void *arg)
{
	struct screen_process *k = arg;
	bool young = clock_ms() - k->started < YOUNG_MS;
	struct err e = { 0 };

	stop(k);
	k->false_starts = k->ready ? 0 : k->false_starts + 1;
	if (k->ending)
		return;
	if (k->false_starts > FALSE_STARTS_MAX) {
		give_up(k, "it keeps dying as it starts");
	} else if (spawn(k, young ? BACK_OFF_MS : 0, &e) < 0) {
		give_up(k, e.text);
	} else {
		if (!young || !k->restarted)
			session_notice(k->session, "the screen process died and was restarted; "
						   "its scrollback is lost");
		k->restarted = true;
		nudge(k);
	}
}

static int spawn(struct screen_process *k, int delay_ms, struct err *e)
{
	static const struct jsonl_handlers handlers = { on_message, on_closed, NULL };
	AUTO_FD int ours = -1;
	AUTO_FD int theirs = -1;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket for the screen");

	const struct screen_server_plan plan = {
		.control = theirs,
		.terminal = k->terminal,
		.rows = k->rows,
		.cols = k->cols,
		.scrollback = (size_t)settings_number(k->session->settings, "terminal.scrollback"),
		.modes = k->modes,
		.delay_ms = delay_ms,
	};

	k->pid = child_fork("bellglass-term", (const int[]){ theirs, k->terminal }, 2, e);
	if (k->pid == 0)
		screen_server_run(&plan);
	if (k->pid < 0)
		return -1;
	k->ready = false;
	k->started = clock_ms();
	k->channel = jsonl_new(k->session->loop, fd_take(&ours), &handlers, k);
	return 0;
}

struct screen_process *screen_process_start(struct session *s, int id, struct task *task,
					    int terminal, struct err *e)
{
	struct screen_process *k = xcalloc(1, sizeof *k);

	*k = (struct screen_process){ .session = s, .id = id, .task = task, .terminal = terminal };
	k->rows = s->rows;
	k->cols = s->cols;
	k->nudge = evtimer_new(s->loop, on_nudge, k);
	STAILQ_INIT(&k->requests);
	if (fd_nonblock(terminal) < 0)
		err_set(e, errno, "set up the terminal");
	else if (spawn(k, 0, e) == 0)
		return k;
	screen_process_free(k);
	return NULL;
}

void screen_process_free(struct screen_process *k)
{
	stop(k);
	event_free(k->nudge);
	fd_drop(&k->terminal);
	free(k->modes);
	free(k);
}

int screen_process_attach(struct screen_process *k, int fds[2], struct err *e)
{
	AUTO_FD int memory = frame_create(e);
	AUTO_FD int theirs = -1;

	if (memory < 0)
		return -1;
	if (fd_pair(&fds[0], &theirs) < 0)
		return err_set(e, errno, "make a socket for the screen");
	jsonl_send_fds(k->channel, json_pack("{ss}", "op", "attach"),
		       (const int[]){ theirs, memory }, 2);
	fds[1] = fd_take(&memory);
	return 0;
}

void screen_process_input(struct screen_process *k, const char *bytes, size_t size)
{
	AUTO_BUF struct buf data = { 0 };

	base64_encode(&data, bytes, size);
	jsonl_send(k->channel, json_pack("{ssss}", "op", "input", "data", buf_text(&data)));
}

void screen_process_text(struct screen_process *k, bool history, screen_process_text_fn *done,
			 void *arg)
{
	struct text_request *request = xcalloc(1, sizeof *request);

	*request = (struct text_request){ .done = done, .arg = arg };
	STAILQ_INSERT_TAIL(&k->requests, request, entry);
	jsonl_send(k->channel,
		   json_pack("{sssbsb}", "op", "text", "history", history, "drain", k->ending));
}

static void keep_lines(void *arg, json_t *lines)
{
	*(json_t **)arg = json_incref(lines);
}

json_t *screen_process_last_words(struct screen_process *k)
{
	int64_t deadline = clock_ms() + LAST_WORDS_MS;
	json_t *lines = NULL;

	k->ending = true;
	if (k->channel)
		screen_process_text(k, false, keep_lines, &lines);
	while (k->channel && !STAILQ_EMPTY(&k->requests) && clock_left(deadline))
		if (jsonl_pump(k->channel, clock_left(deadline)) < 0)
			break;
	if (!STAILQ_EMPTY(&k->requests))
		stop(k);
	return lines;
}
