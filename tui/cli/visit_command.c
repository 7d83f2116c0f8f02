/* Running a subcommand on another machine, as if it ran here. */
#include <event2/event.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/config/schema.h"
#include "session/records/registry.h"
#include "tui/app/app.h"
#include "tui/cli/cmd_hibernate.h"
#include "tui/cli/cmd_remote.h"
#include "tui/cli/print.h"
#include "tui/cli/relay.h"
#include "tui/cli/summary.h"
#include "tui/remote/hosts.h"
#include "tui/remote/wire.h"

enum { STDIO = 3 };

static const int giving_up[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };

struct call_out {
	struct visit *visit;
	char stdio[STDIO + 1];
	bool has_window, reads_keys;
	bool creates; /* A new session, which may have the name of one that was removed. */
	struct client *command;
	struct jsonl_message streams; /* Its body is set once they have come. */
	struct relay *relay;
	int unread; /* Its standard input, while nothing is sent there. */
	struct event *signals[COUNT(giving_up)];
	bool ended, lost, was_down, started, terminated;
	int status;
	char *window_name;
	int window;
	struct err failure;
};

static bool is_among(const char *word, const char *words)
{
	AUTO_FREE char *spaced = xasprintf(" %s ", word);

	return strstr(words, spaced) != NULL;
}

static bool is_same_file(int one, int other)
{
	struct stat a, b;

	return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

/* The terminal goes raw only for a program that may need it. A script's input is not eaten. */
static void choose_stdio(struct call_out *c, const char *subcommand)
{
	bool terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
	bool reads = is_among(subcommand, " run resume exec demo ");

	c->has_window =
		terminal && !c->visit->windowless && is_among(subcommand, " run resume attach ");
	c->reads_keys = !c->has_window && !settings_bool(c->visit->settings, "session.detach") &&
			(reads || (isatty(STDIN_FILENO) &&
				   !is_among(subcommand, " ls log diff wait stop ")));
	for (int fd = 0; fd < STDIO; fd++)
		c->stdio[fd] = isatty(fd) ? WIRE_LINES : WIRE_PIPE;
	if (!c->reads_keys && !c->has_window)
		c->stdio[STDIN_FILENO] = WIRE_NOTHING;
	if (is_same_file(STDOUT_FILENO, STDERR_FILENO))
		c->stdio[STDERR_FILENO] = WIRE_SAME;
	if (terminal && is_among(subcommand, " exec commit edit demo "))
		memcpy(c->stdio, (char[]){ WIRE_TERMINAL, WIRE_SAME, WIRE_SAME }, STDIO);
}

static json_t *describe(const struct call_out *c, const char *subcommand, struct err *e)
{
	static const char *const variables[] = { "TERM", "COLORTERM", "NO_COLOR" };
	AUTO_FREE char *dir = remote_client_directory();
	unsigned short pane_rows = 0, pane_cols = 0;
	struct winsize size = { 0 };

	if (c->has_window && app_check(c->visit->settings, &pane_rows, &pane_cols, e) < 0)
		return NULL;
	json_t *env = json_object();

	for (size_t i = 0; i < COUNT(variables); i++)
		js_set_text(env, variables[i], getenv(variables[i]));
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	bool needs_dir = strcmp(subcommand, "run") == 0 && !c->visit->names_workspace;

	return json_pack("{so ss sb so sb so ss si si si si}", "argv",
			 js_texts(c->visit->argv.items), "host", c->visit->host, "by_name",
			 c->visit->by_name, "dir", js_text(dir), "needs_dir", needs_dir, "env", env,
			 "stdio", c->stdio, "rows", size.ws_row, "cols", size.ws_col, "pane_rows",
			 pane_rows, "pane_cols", pane_cols);
}

static void end(struct call_out *c)
{
	c->ended = true;
	event_base_loopbreak(c->visit->loop);
}

static void give_up(struct call_out *c, int signo)
{
	print_notice("gave up on %s, where the command may run on; see: bellglass --host %s ls",
		     c->visit->host, c->visit->host);
	c->status = 128 + signo;
	c->lost = true;
	end(c);
}

/* While the link is down, nothing else could end this process. */
static void on_signal(int signo, UNUSED short what, void *arg)
{
	struct call_out *c = arg;

	c->terminated |= signo == SIGTERM;
	if (remote_state(c->visit->remote) != REMOTE_UP)
		give_up(c, signo);
}

static void catch_signals(struct call_out *c)
{
	for (size_t i = 0; i < COUNT(giving_up); i++) {
		struct sigaction present;

		if (sigaction(giving_up[i], NULL, &present) == 0 && present.sa_handler == SIG_IGN)
			continue;
		c->signals[i] = evsignal_new(c->visit->loop, giving_up[i], on_signal, c);
		evsignal_add(c->signals[i], NULL);
	}
}

/* Whether a raw terminal's Ctrl-C is this process's, and not the command's. */
static void keep_interrupt(const struct call_out *c, bool kept)
{
	struct termios modes;

	if (*c->stdio != WIRE_TERMINAL || !c->relay || tcgetattr(STDIN_FILENO, &modes) < 0)
		return;
	modes.c_lflag = kept ? modes.c_lflag | ISIG : modes.c_lflag & ~(tcflag_t)ISIG;
	modes.c_oflag = kept ? modes.c_oflag | OPOST : modes.c_oflag & ~(tcflag_t)OPOST;
	tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

static void on_link_changed(void *arg, struct remote *r)
{
	struct call_out *c = arg;
	bool down = remote_state(r) == REMOTE_DOWN;

	if (down == c->was_down || remote_state(r) == REMOTE_OVER)
		return;
	c->was_down = down;
	keep_interrupt(c, down);
	/* The link may have been dead already, and a script sends SIGTERM only once. */
	if (down && c->terminated)
		give_up(c, SIGTERM);
	else if (down && isatty(STDERR_FILENO))
		print_notice("reconnecting to %s: %s; Ctrl-C gives up", remote_host(r),
			     remote_why(r));
}

static void take_streams(struct call_out *c, json_t *numbers)
{
	int *fds = c->streams.fds;

	c->streams.body = json_object();
	for (size_t i = 0; i < STDIO; i++)
		if (c->stdio[i] != WIRE_NOTHING && c->stdio[i] != WIRE_SAME)
			fds[i] = remote_take(c->visit->remote, json_array_get(numbers, i));
	if (!c->reads_keys)
		c->unread = fd_take(&fds[STDIN_FILENO]);
	/* The relay would take an input alone for a terminal. */
	if (fds[*c->stdio == WIRE_TERMINAL ? STDIN_FILENO : STDOUT_FILENO] < 0)
		err_set(&c->failure, 0, "%s sent nonsense", c->visit->host);
	else
		c->relay = relay_start(c->command, c->visit->loop, &c->streams, &c->failure);
	if (c->relay)
		catch_signals(c);
	else
		end(c);
}

/* The port was taken before the start, so that one in use fails it. */
static void publish(const struct visit *v, const char *name, const char *ports)
{
	AUTO_CLIENT struct client *session = remote_client_open(v->remote, name, false);
	unsigned short host_port = 0, port = 0;
	struct err e;

	port_pair_parse(ports, &host_port, &port, &e);
	AUTO_JSON json_t *reply = client_call(
		session, "publish", json_pack("{ss sb}", "ports", ports, "remote", true), &e);

	if (!reply) {
		remote_client_explain(session, &e);
		print_notice("--publish %s: %s", ports, e.text);
	}
	remote_forward(v->remote, host_port, reply ? name : NULL, port);
}

static void take_start(struct call_out *c, const char *name)
{
	const struct visit *v = c->visit;
	struct err e;

	if (c->started || registry_check_name(name, &e) < 0)
		return;
	c->started = true;
	if (hosts_note(v->host, &v->offered, &e) < 0 ||
	    ((c->creates || v->recording) &&
	     hosts_note_recording(v->host, name, v->recording, &e) < 0))
		print_notice("%s", e.text);
	for (size_t i = 0; i < v->ports.count; i++)
		publish(v, name, v->ports.items[i]);
}

static void on_lost(void *arg);

static void on_event(void *arg, const char *event, json_t *data)
{
	struct call_out *c = arg;
	const char *name = js_str(data, "name", "");

	if (strcmp(event, "streams") == 0 && !c->streams.body) {
		take_streams(c, data);
	} else if (strcmp(event, "borrow") == 0) {
		client_send(c->command, "lend", visit_lend(c->visit, data), NULL, NULL);
	} else if (strcmp(event, "started") == 0 && (c->visit->starts || c->creates)) {
		take_start(c, name);
	} else if (strcmp(event, "window") == 0 && c->has_window && !c->window_name &&
		   registry_check_name(name, &(struct err){ 0 }) == 0) {
		take_start(c, name);
		c->window_name = xstrdup(name);
		c->window = remote_take(c->visit->remote, json_object_get(data, "stream"));
	} else if (strcmp(event, "refused") == 0) {
		on_lost(c);
	} else if (strcmp(event, "exit") == 0) {
		c->status = (int)(js_int(data, "status", EXIT_BELLGLASS) & UINT8_MAX);
		end(c);
	}
}

static void on_lost(void *arg)
{
	struct call_out *c = arg;

	if (c->ended)
		return;
	c->lost = true;
	if (!remote_client_explain(c->command, &c->failure))
		err_set(&c->failure, 0, "%s ended the command without a word", c->visit->host);
	end(c);
}

static void finish_relay(struct call_out *c)
{
	for (size_t i = 0; i < COUNT(giving_up); i++)
		if (c->signals[i])
			event_free(mem_take(&c->signals[i]));
	remote_watch(c->visit->remote, NULL, NULL);
	keep_interrupt(c, true);
	(c->lost ? relay_finish : relay_finish_whole)(mem_take(&c->relay));
	client_close(mem_take(&c->command));
	jsonl_message_free(&c->streams);
	fd_drop(&c->unread);
}

static int show_window(const struct visit *v, const char *name, int sock, struct err *e)
{
	AUTO_CLIENT struct client *client = remote_client_over(v->remote, name, sock);
	AUTO_JSON json_t *ending = NULL;

	if (app_run(&client, v->loop, v->settings, &ending, e) < 0)
		return -1;
	if (json_object_get(ending, "hibernated")) {
		hibernate_report(client_name(client), json_object_get(ending, "hibernated"));
	} else if (ending) {
		summary_print(client_name(client), ending, false);
		return (int)(js_int(ending, "status", EXIT_BELLGLASS) & UINT8_MAX);
	} else if (client) {
		print_notice("detached; return with: bellglass attach %s", client_name(client));
	}
	return 0;
}

static int take_ports(const struct visit *v, struct err *e)
{
	unsigned short host_port, port;

	for (size_t i = 0; i < v->ports.count; i++) {
		if (port_pair_parse(v->ports.items[i], &host_port, &port, e) < 0)
			return -1;
		if (remote_listen(v->remote, &host_port, e) < 0)
			return remote_state(v->remote) == REMOTE_OVER
				       ? -1
				       : err_hint(e, "choose another with HOSTPORT:%u", port);
	}
	return 0;
}

int visit_run(struct visit *v, const char *subcommand, struct err *e)
{
	struct call_out c = { .visit = v, .unread = -1, .window = -1 };

	jsonl_message_init(&c.streams);
	c.creates = is_among(subcommand, " run fork new ");
	choose_stdio(&c, subcommand);
	AUTO_JSON json_t *wanted = describe(&c, subcommand, e);

	if (!wanted || visit_connect(v, e) < 0 || take_ports(v, e) < 0)
		return -1;
	c.command = remote_client_over(v->remote, "",
				       remote_stream(v->remote, WIRE_COMMAND, mem_take(&wanted)));
	client_listen(c.command, on_event, on_lost, &c);
	remote_watch(v->remote, on_link_changed, &c);
	while (!c.ended)
		event_base_dispatch(v->loop);
	finish_relay(&c);

	AUTO_FREE char *name = c.window_name;
	AUTO_FD int window = c.window;

	if (*c.failure.text) {
		*e = c.failure;
		return is_among(subcommand, " exec wait ") ? EXIT_BELLGLASS : -1;
	}
	return name && !c.status ? show_window(v, name, fd_take(&window), e) : c.status;
}
