/* Opening, lending and closing the terminal, and reading from it. */
#include <event2/event.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/timer.h"
#include "tui/term/private.h"
#include "tui/term/tty.h"

/* The title is saved; pastes, focus and theme changes are reported; keys are told apart. */
#define MODES_ON "\033[22;2t\033[?2004h\033[?1004h\033[?2031h\033[>4;2m\033[>5u"
#define KEYS_OFF "\033[<u\033[>4m"
#define MODES_OFF "\033[?2026l\033[?2031l\033[?1004l\033[?2004l\033[0 q\033[23;2t"

/* How long the rest of a key, of an answer and of a paste may take to come. */
enum { KEY_MS = 50, ANSWER_MS = 300, PASTE_MS = 30000 };
enum { TYPED_MAX = 64, SIDE_MAX = 4096 };

static void hang_up(struct term *t)
{
	t->gone = true;
	event_del(t->readable);
	t->on.hangup(t->arg);
}

static void on_input(void *arg, const struct input *in)
{
	struct term *t = arg;

	t->on.input(t->arg, in);
}

static void on_readable(int fd, UNUSED short what, void *arg)
{
	struct term *t = arg;
	char bytes[4096];
	ssize_t size = read(fd, bytes, sizeof bytes);

	if (size <= 0) {
		if (size == 0 || (errno != EAGAIN && errno != EINTR))
			hang_up(t);
		return;
	}
	evtimer_del(t->patience);

	enum decode_wait left = decode_feed(&t->decoder, bytes, (size_t)size);
	int key_ms = t->detected.awaited && left == DECODE_PARTIAL ? ANSWER_MS : KEY_MS;

	explicit_bzero(bytes, (size_t)size);
	/* Only a long burst, or answers, are likely to have been cut just after an ESC. */
	if (left == DECODE_ESCAPE && size < TYPED_MAX && !t->detected.awaited)
		decode_flush(&t->decoder);
	else if (left != DECODE_DONE)
		timer_start(t->patience, left == DECODE_PASTING ? PASTE_MS : key_ms);
}

static void on_patience(UNUSED int fd, UNUSED short what, void *arg)
{
	struct term *t = arg;

	if (fd_wait(STDIN_FILENO, POLLIN, 0) <= 0)
		decode_flush(&t->decoder);
}

static void measure(struct term *t)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	resize_term(size.ws_row ? MIN(size.ws_row, SIDE_MAX) : 24,
		    size.ws_col ? MIN(size.ws_col, SIDE_MAX) : 80);
	term_repaint(t);
}

static int enter(struct term *t, struct err *e)
{
	const struct terminfo *info = &t->info;
	AUTO_FREE char *on =
		xasprintf("%s\033[r\033[4l\033[?7h%s%s%s", info->enter, info->hide_cursor,
			  info->modest ? "" : MODES_ON, t->mouse && !info->modest ? MOUSE_ON : "");
	/* CAN ends a sequence that a signal cut short. */
	AUTO_FREE char *off = xasprintf("\030\033[0m\033(B%s%s%s",
					info->modest ? "" : MOUSE_OFF KEYS_OFF MODES_OFF,
					info->show_cursor, info->leave);

	if (tty_enter(on, off, e) < 0)
		return -1;
	memset(&t->cursor_sent, 0, sizeof t->cursor_sent);
	t->motion_sent = false;
	free(mem_take(&t->title));
	measure(t);
	return 0;
}

static bool await_attributes(void *arg, const struct token *token)
{
	struct term *t = arg;

	t->detected.awaited -= token->kind == TOKEN_CSI && token->code == SEQUENCE('?', 0, 'c');
	return true;
}

static void ignore_input(UNUSED void *arg, UNUSED const struct input *in)
{
}

/* Answers that are still on their way would be typed into the user's shell. */
static void leave(struct term *t)
{
	struct decoder late = { .input = ignore_input, .answer = await_attributes, .arg = t };
	int64_t deadline = clock_ms() + ANSWER_MS;
	char bytes[1024];

	while (t->detected.awaited > 0 && !t->gone && clock_left(deadline) &&
	       fd_wait(STDIN_FILENO, POLLIN, clock_left(deadline)) > 0) {
		ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);

		if (size <= 0)
			break;
		decode_feed(&late, bytes, (size_t)size);
	}
	decode_free(&late);
	t->detected.awaited = 0;
	tty_leave();
}

static void come_back(struct term *t)
{
	struct err e = { 0 };

	if (enter(t, &e) < 0)
		hang_up(t);
	else
		t->on.changed(t->arg);
}

void term_suspend(struct term *t)
{
	const struct sigaction usual = { .sa_handler = SIG_DFL };
	struct sigaction stop, resume;

	leave(t);
	sigaction(SIGTSTP, &usual, &stop);
	sigaction(SIGCONT, &usual, &resume);
	kill(0, SIGTSTP);
	come_back(t);
	sigaction(SIGTSTP, &stop, NULL);
	sigaction(SIGCONT, &resume, NULL);
}

int term_run(struct term *t, const char *path, char *const argv[], char *const env[], struct err *e)
{
	const struct sigaction ignore = { .sa_handler = SIG_IGN },
			       usual = { .sa_handler = SIG_DFL };
	struct sigaction interrupt, quit, stop;

	leave(t);
	/* The keys that send these are the program's now, and it stops with its parent. */
	sigaction(SIGINT, &ignore, &interrupt);
	sigaction(SIGQUIT, &ignore, &quit);
	sigaction(SIGTSTP, &usual, &stop);

	pid_t pid = child_fork(argv[0], NULL, 0, e);

	if (pid == 0)
		_exit(child_exec(path, argv, env));

	int status = pid < 0 ? -1 : child_wait(pid, -1);

	sigaction(SIGINT, &interrupt, NULL);
	sigaction(SIGQUIT, &quit, NULL);
	sigaction(SIGTSTP, &stop, NULL);
	come_back(t);
	return status;
}

static void on_signal(int signo, UNUSED short what, void *arg)
{
	struct term *t = arg;

	if (signo == SIGWINCH) {
		measure(t);
		t->on.changed(t->arg);
	} else if (signo == SIGTSTP) {
		term_suspend(t);
	} else if (signo == SIGCONT) {
		/* After SIGSTOP, which cannot be caught, the shell has had the terminal. */
		leave(t);
		come_back(t);
	} else {
		t->on.hangup(t->arg);
	}
}

/* Before ncurses starts, which then installs no handlers of its own. */
static void listen_for_events(struct term *t)
{
	static const int signals[TERM_SIGNALS] = { SIGWINCH, SIGTSTP, SIGCONT,
						   SIGHUP,   SIGINT,  SIGTERM };

	for (size_t i = 0; i < TERM_SIGNALS; i++) {
		t->signals[i] = evsignal_new(t->loop, signals[i], on_signal, t);
		event_add(t->signals[i], NULL);
	}
	t->decoder = (struct decoder){ .input = on_input, .answer = detect_answer, .arg = t };
	t->patience = evtimer_new(t->loop, on_patience, t);
	t->unanswered = evtimer_new(t->loop, detect_give_up, t);
	t->readable = event_new(t->loop, STDIN_FILENO, EV_READ | EV_PERSIST, on_readable, t);
	event_add(t->readable, NULL);
}

static int start_curses(struct term *t, struct err *e)
{
	AUTO_FD int fd = memfd_create("bellglass-curses", MFD_CLOEXEC);
	AUTO_BUF struct buf unwanted = { 0 };

	t->drawn = fd < 0 ? NULL : fdopen(fd, "w");
	if (!t->drawn)
		return err_set(e, errno, "make a buffer for the screen");
	fd_take(&fd);
	t->screen = terminfo_start(&t->info, t->drawn, stdin);
	if (!t->screen)
		return err_set(e, 0, "ncurses cannot start on this terminal; check TERM");
	typeahead(-1);
	/* What ncurses says first is said by enter, each time. */
	doupdate();
	term_take_drawn(t, &unwanted);
	return 0;
}

int term_check(struct err *e)
{
	struct terminfo info = { 0 };
	int result = terminfo_load(&info, e);

	terminfo_free(&info);
	return result;
}

struct term *term_open(struct event_base *loop, const struct term_handlers *on, void *arg,
		       struct err *e)
{
	struct term *t = xcalloc(1, sizeof *t);
	const char *no_colour = getenv("NO_COLOR"), *name = getenv("LANG");

	*t = (struct term){ .loop = loop, .on = *on, .arg = arg, .mouse = true };
	/* Over ssh, LANG often names a locale that only the user's own machine has. */
	if (!setlocale(LC_CTYPE, "") && (!name || strcasestr(name, "utf")))
		(void)setlocale(LC_CTYPE, "C.UTF-8");
	t->utf8 = !strcmp(nl_langinfo(CODESET), "UTF-8");
	t->no_colour = no_colour && *no_colour;
	listen_for_events(t);
	if (terminfo_load(&t->info, e) < 0 || start_curses(t, e) < 0 || enter(t, e) < 0) {
		term_close(t);
		return NULL;
	}
	detect_ask(t, true);
	return t;
}

void term_close(struct term *t)
{
	if (!t)
		return;
	leave(t);
	if (t->screen) {
		endwin();
		delscreen(t->screen);
	}
	if (t->drawn)
		(void)fclose(t->drawn);
	for (size_t i = 0; i < TERM_SIGNALS; i++)
		event_free(t->signals[i]);
	event_free(t->readable);
	event_free(t->patience);
	event_free(t->unanswered);
	decode_free(&t->decoder);
	overprint_free(&t->overprints);
	terminfo_free(&t->info);
	free(t->title);
	free(t->agents_copy);
	free(t);
}
