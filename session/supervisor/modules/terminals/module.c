/* The screens' control operations. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <termios.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/ipc/await.h"
#include "base/mem.h"
#include "session/cells/frame.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/terminals/screen_process.h"
#include "session/supervisor/modules/terminals/terminals.h"

enum { SEND_MAX = 1 << 20, TEXT_MS = 30000, LAST_WORDS_MS = 2000 };

struct screens {
	LIST_HEAD(, screen_process) processes;
	int recording; /* Clients write it; -1 for none. */
	int64_t recording_since;
};

static struct screen_process *find(const struct session *s, int64_t id)
{
	struct screen_process *k = NULL;

	if (s->screens)
		LIST_FOREACH (k, &s->screens->processes, entry)
			if (k->id == id)
				break;
	return k;
}

void screen_environment(struct strv *env)
{
	static const char *const outer[] = {
		"TERM_PROGRAM",    "TERM_PROGRAM_VERSION", "TMUX",    "TMUX_PANE",
		"KITTY_WINDOW_ID", "VTE_VERSION",          "COLUMNS", "LINES"
	};

	strv_setenv(env, "TERM", "xterm-256color");
	strv_setenv(env, "COLORTERM", "truecolor");
	for (size_t i = 0; i < COUNT(outer); i++)
		strv_setenv(env, outer[i], NULL);
}

int screen_add(struct session *s, int task_id, struct task *task, int terminal_fd, struct err *e)
{
	struct screen_process *k = screen_process_start(s, task_id, task, terminal_fd, e);

	if (!k)
		return -1;
	LIST_INSERT_HEAD(&s->screens->processes, k, entry);
	return 0;
}

void screen_task_ended(struct session *s, int task_id)
{
	struct screen_process *k = find(s, task_id);

	if (k)
		k->task = NULL;
	if (k && task_id != 0) {
		LIST_REMOVE(k, entry);
		screen_process_free(k);
	}
}

static struct screen_process *find_running(struct session *s, int64_t id, struct err *e)
{
	struct screen_process *k = find(s, id);

	if (k && helper_running(k->helper))
		return k;
	if (id == 0 && !s->terminal)
		err_set(e, 0, "this session is headless, so it has no screen");
	else
		err_set(e, 0, "task %lld has no screen", (long long)id);
	return NULL;
}

struct channel *screen_of_agent(struct session *s, struct err *e)
{
	struct screen_process *k = find_running(s, 0, e);

	return k ? helper_channel(k->helper) : NULL;
}

bool screen_agent_reads_lines(const struct session *s)
{
	const struct screen_process *k = find(s, 0);
	struct termios modes;

	return k && tcgetattr(k->terminal, &modes) == 0 && modes.c_lflag & ICANON;
}

void screen_forget_calls(struct session *s, const void *arg)
{
	struct screen_process *k = find(s, 0);

	if (k && helper_channel(k->helper))
		channel_forget(helper_channel(k->helper), arg);
}

/* The screen that a call names. Without one, the call has been refused. */
static struct screen_process *named(struct session *s, struct call *call, const json_t *args)
{
	struct err e = { 0 };
	struct screen_process *k = find_running(s, js_int(args, "task", 0), &e);

	if (!k)
		call_fail(call, &e);
	return k;
}

static void op_attach(struct session *s, struct call *call, json_t *args)
{
	struct screen_process *k = named(s, call, args);
	AUTO_FD int ours = -1, theirs = -1, frame = -1;
	struct err e = { 0 };

	if (!k)
		return;
	if ((frame = frame_create(&e)) < 0 ||
	    (fd_pair(&ours, &theirs) < 0 && err_set(&e, errno, "make a socket for the screen"))) {
		call_fail(call, &e);
		return;
	}

	int fds[] = { theirs, frame, k->id == 0 ? s->screens->recording : -1 };
	const char *profile = settings_text(s->settings, "agent.profile");
	json_t *reply = json_object();

	call_attend(call);
	channel_send(helper_channel(k->helper), MESSAGE(screen_attach, { ours }, { frame }));
	js_set_bool(reply, "clipboard", settings_bool(s->settings, "terminal.clipboard"));
	js_set_text(reply, "workspace", backend_contains(s->row) ? s->workspace : NULL);
	js_set_bool(reply, "paste_key", k->id == 0 && profile && strcmp(profile, "none") != 0);
	js_set_int(reply, "since", s->screens->recording_since);
	call_reply_fds(call, reply, fds, fds[2] < 0 ? 2 : 3);
}

static void on_text(void *call, struct message *reply, UNUSED const struct err *why)
{
	if (reply)
		call_reply(call, json_pack("{so}", "lines", screen_process_lines(reply)));
	else
		call_refuse(call, "the screen process ended before it answered; try again");
}

static void op_text(struct session *s, struct call *call, json_t *args)
{
	struct screen_process *k = named(s, call, args);

	if (k)
		channel_call(helper_channel(k->helper),
			     MESSAGE(screen_read, .history = js_bool(args, "history")),
			     screen_text_layout, TEXT_MS, on_text, call);
}

static void op_send(struct session *s, struct call *call, json_t *args)
{
	AUTO_FREE char *text = js_bytes(json_object_get(args, "text"));

	if (!text || strlen(text) > SEND_MAX) {
		call_refuse(call, "screen-send needs \"text\", a string of at most 1 MiB");
		return;
	}

	struct screen_process *k = named(s, call, args);

	if (k) {
		channel_send(helper_channel(k->helper),
			     MESSAGE(screen_input, .bytes = { text, strlen(text) }));
		call_reply(call, NULL);
	}
}

static int open_recording(struct session *s, const char *path, struct err *e)
{
	const int flags = O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
	struct stat st;

	if (!s->terminal)
		return err_set(e, 0,
			       "a headless session has no screen; redirect its output instead");

	AUTO_FD int fd = open(path, flags, 0600);

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_set(e, errno, "open %s", path);
	if (!S_ISREG(st.st_mode) || (st.st_size > 0 && !s->waking))
		return err_set(e, 0, "%s exists; remove it, or name another file", path);
	s->screens->recording = fd_take(&fd);
	s->screens->recording_since = clock_ms();
	return 0;
}

static int prepare(struct session *s, struct err *e)
{
	const char *path = settings_text(s->settings, "terminal.record");

	s->screens = xcalloc(1, sizeof *s->screens);
	s->screens->recording = -1;
	return path && open_recording(s, path, e) < 0 ? err_wrap(e, "--record") : 0;
}

static void on_last_words(void *summary, struct message *reply, UNUSED const struct err *why)
{
	if (reply)
		json_object_set_new(summary, "screen", screen_process_lines(reply));
}

static void finish(struct session *s, json_t *summary)
{
	struct screen_process *k = find(s, 0);

	if (!k)
		return;
	k->task = NULL;
	helper_retire(k->helper);

	struct channel *c = helper_channel(k->helper);

	channel_call(c, MESSAGE(screen_read, .drain = true), screen_text_layout, LAST_WORDS_MS,
		     on_last_words, summary);
	while (channel_has_calls(c) && channel_pump(c, -1) == 0)
		continue;
}

static void remember(struct session *s, json_t *state)
{
	const struct screen_process *k = find(s, 0);

	if (!k)
		return;
	js_set_int(state, "rows", k->rows);
	js_set_int(state, "cols", k->cols);
	js_set_text(state, "screen", k->modes);

	AUTO_MESSAGE struct screen_text *drawn = channel_await(
		helper_channel(k->helper), MESSAGE(screen_read, .drain = true, .replay = true),
		screen_text_layout, TEXT_MS, &(struct err){ 0 });

	if (drawn && *drawn->text)
		js_set_text(state, "screen", drawn->text);
}

static void close_screens(struct session *s)
{
	if (!s->screens)
		return;
	for (struct screen_process *k = LIST_FIRST(&s->screens->processes), *next; k; k = next) {
		next = LIST_NEXT(k, entry);
		screen_process_free(k);
	}
	fd_drop(&s->screens->recording);
	free(mem_take(&s->screens));
}

static const struct op ops[] = {
	{ .name = "screen-attach", .run = op_attach },
	{ .name = "screen-text", .run = op_text },
	{ .name = "screen-send", .run = op_send },
	{ 0 },
};

const struct module terminals_module = {
	.ops = ops,
	.prepare = prepare,
	.finish = finish,
	.remember = remember,
	.close = close_screens,
};
