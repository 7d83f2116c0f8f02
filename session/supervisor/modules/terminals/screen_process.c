#include "session/supervisor/modules/terminals/screen_process.h"

#include <event2/event.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "session/cells/lexer.h"
#include "session/supervisor/modules/refusals/refusals.h"
#include "session/supervisor/modules/status/status.h"

enum { NUDGE_MS = 100, QUIET_MS = 1000 };

json_t *screen_process_lines(const struct message *reply)
{
	const char *text = ((const struct screen_text *)reply->body)->text;
	AUTO_BUF struct buf line = { 0 };
	json_t *lines = json_array();
	size_t left = strlen(text);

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

static void on_nudge(UNUSED int fd, UNUSED short what, void *arg)
{
	struct screen_process *k = arg;

	if (k->task)
		task_resize(k->task, k->rows, k->cols);
}

static void on_size(void *arg, struct message *m)
{
	const struct screen_size *size = m->body;
	struct screen_process *k = arg;

	k->rows = (unsigned short)MIN(MAX(size->rows, 1), SCREEN_ROWS_MAX);
	k->cols = (unsigned short)MIN(MAX(size->cols, 1), SCREEN_COLS_MAX);
	on_nudge(-1, 0, k);
}

static void on_modes(void *arg, struct message *m)
{
	struct screen_process *k = arg;

	free(k->modes);
	k->modes = xstrdup(((struct screen_modes *)m->body)->text);
}

static void on_errors(void *k, struct message *m)
{
	const struct screen_errors *named = m->body;

	refusals_errors(((struct screen_process *)k)->session, &named->missing, &named->read_only);
}

static void on_signs(void *arg, struct message *m)
{
	const struct screen_signs *signs = m->body;
	struct screen_process *k = arg;

	if (k->id != 0 || !k->task)
		return;
	if (signs->changed)
		status_stir(k->session);
	status_called(k->session, signs->calls);
}

static int on_started(void *arg, UNUSED struct err *e)
{
	struct screen_process *k = arg;
	int64_t scrollback = settings_number(k->session->settings, "terminal.scrollback");

	channel_send(helper_channel(k->helper), MESSAGE(screen_setup, { k->terminal }, k->rows,
							k->cols, (uint64_t)scrollback, k->modes));
	return 0;
}

static void on_lost(void *arg, const char *why)
{
	struct screen_process *k = arg;

	if (!k->task)
		return;
	if (!clock_left(k->quiet_until))
		session_notice(k->session,
			       "the screen process %s and was restarted; its scrollback is lost",
			       why);
	k->quiet_until = clock_ms() + QUIET_MS;
	/* A change of size, and back, is the one thing that makes every program draw itself again.
	 */
	task_resize(k->task, k->rows, k->cols > 1 ? k->cols - 1 : 2);
	timer_start(k->nudge, NUDGE_MS);
}

static void on_failed(void *k, const struct err *why)
{
	session_abort(((struct screen_process *)k)->session, why->text);
}

struct screen_process *screen_process_start(struct session *s, int id, struct task *task,
					    int terminal, struct err *e)
{
	static const struct handler handlers[] = {
		{ screen_size_layout, on_size },
		{ screen_modes_layout, on_modes },
		{ screen_errors_layout, on_errors },
		{ screen_signs_layout, on_signs },
		{ 0 },
	};
	static const struct helper_spec spec = {
		"bellglass-screen",    "the screen process", handlers,
		.started = on_started, .lost = on_lost,      .failed = on_failed,
	};
	struct screen_process *k = xcalloc(1, sizeof *k);

	*k = (struct screen_process){ .session = s, .id = id, .task = task, .terminal = terminal };
	if (id == 0)
		k->modes = js_bytes(json_object_get(s->remembered, "screen"));
	k->rows = s->rows;
	k->cols = s->cols;
	k->nudge = evtimer_new(s->loop, on_nudge, k);
	if (fd_nonblock(terminal) < 0) {
		err_set(e, errno, "set up the terminal");
	} else if (helper_start(&k->helper, s->loop, &spec, k, e) == 0) {
		helper_watch(k->helper, terminal);
		return k;
	}
	screen_process_free(k);
	return NULL;
}

void screen_process_free(struct screen_process *k)
{
	helper_free(k->helper);
	event_free(k->nudge);
	fd_drop(&k->terminal);
	free(k->modes);
	free(k);
}
