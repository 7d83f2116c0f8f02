#include "tui/remote/dialer.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/ipc/link.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/protocol/jsonl.h"
#include "tui/remote/local_ports.h"
#include "tui/remote/ssh.h"
#include "tui/remote/wire.h"

enum {
	UNTAKEN_MAX = 32,
	GREETING_MS = 30000,
	SSH_EXIT_MS = 1000,
	LEAVING_MS = 3000,
	LAST_PUMPS = 64,
	RETRY_MIN_MS = 100,
	RETRY_MAX_MS = 10000,
	RETRY_DENIED_MS = 120000, /* Servers ban an address that fails to log in too often. */
	STEADY_MS = 2000,
};

struct dialer {
	struct event_base *loop;
	struct jsonl *client; /* NULL once it has gone. */
	struct link *link;
	struct link_owner owner;
	struct ssh_target target;
	struct ssh ssh;
	struct local_ports *local_ports;
	struct event *retry, *leave;
	int retry_ms;
	int64_t joined_at, lost_at; /* 0 before the first time. */
	bool begun, ending, gone;
	struct {
		int64_t number;
		int fd;
	} untaken[UNTAKEN_MAX]; /* A ring: each displaces the oldest. */
	size_t opened;
};

static void tell(const struct dialer *d, enum remote_state state, const char *text)
{
	if (d->client)
		jsonl_send(d->client,
			   json_pack("{ss s{si so sb}}", "event", "state", "data", "state", state,
				     "text", js_text(text), "gone", d->gone));
}

static _Noreturn void quit(struct dialer *d, const char *why)
{
	tell(d, REMOTE_OVER, why);
	link_free(mem_take(&d->link));
	ssh_finish(&d->ssh, SSH_EXIT_MS);
	_exit(0);
}

static void silence(int fd)
{
	AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	dup2(null, fd);
}

static void dial(UNUSED int fd, UNUSED short what, void *arg)
{
	struct dialer *d = arg;
	int carrier[2];
	struct err e;

	d->ssh = (struct ssh){ .asks = d->ssh.asks };
	d->owner.greeting_ms = d->ssh.asks ? 0 : GREETING_MS;
	if (ssh_start(&d->ssh, d->loop, &d->target, d->joined_at != 0, carrier, &e) < 0)
		quit(d, e.text);
	link_carry(d->link, carrier[0], carrier[1]);
}

static void on_joined(void *arg)
{
	struct dialer *d = arg;

	if (!d->joined_at) {
		setsid();
		silence(STDERR_FILENO);
	}
	d->ssh.asks = false;
	d->joined_at = clock_ms();
	d->lost_at = 0;
	tell(d, REMOTE_UP, "");
}

static int next_wait(struct dialer *d)
{
	if (!d->lost_at && clock_ms() - d->joined_at > STEADY_MS)
		d->retry_ms = 0;
	else if (!d->lost_at)
		d->retry_ms = RETRY_MIN_MS;
	else
		d->retry_ms = MIN(MAX(2 * d->retry_ms, RETRY_MIN_MS), RETRY_MAX_MS);
	return strstr(d->ssh.said, "Permission denied") ? RETRY_DENIED_MS : d->retry_ms;
}

static void on_lost(void *arg, const struct err *why)
{
	struct dialer *d = arg;
	int status = ssh_finish(&d->ssh, why->code == EPIPE ? SSH_EXIT_MS : 0);
	struct err e;

	if (!d->joined_at) {
		ssh_explain(&d->ssh, &d->target, status, &e);
		quit(d, e.text);
	}
	if (d->ending && status == 0)
		quit(d, "");
	d->gone = status == WIRE_EXIT_GONE;
	if (d->gone || (d->lost_at && clock_ms() - d->lost_at > WIRE_LINGER_MS)) {
		err_set(&e, 0, "the connection to %s was lost, and cannot be taken up again",
			d->target.host);
		quit(d, e.text);
	}
	tell(d, REMOTE_DOWN, d->lost_at && *d->ssh.said ? d->ssh.said : why->text);
	timer_start(d->retry, next_wait(d));
	if (!d->lost_at)
		d->lost_at = clock_ms();
}

static void on_closed(void *arg, const struct err *why)
{
	struct dialer *d = arg;
	struct err e;

	err_set(&e, 0, "the connection to %s has ended: %s", d->target.host, why->text);
	if (why->code == EPROTONOSUPPORT || !d->joined_at)
		err_hint(&e, "install bellglass " WIRE_VERSION " there");
	quit(d, e.text);
}

/* It leads nowhere unless the client takes it. */
static int on_accept(void *arg, const char *label)
{
	struct dialer *d = arg;
	size_t slot = d->opened++ % UNTAKEN_MAX;
	int ours;

	fd_drop(&d->untaken[slot].fd);
	d->untaken[slot].number = strtoll(label, NULL, 10);
	return fd_pair(&ours, &d->untaken[slot].fd) < 0 ? -1 : ours;
}

static int take(struct dialer *d, int64_t number)
{
	for (size_t i = 0; i < UNTAKEN_MAX; i++)
		if (d->untaken[i].fd >= 0 && d->untaken[i].number == number)
			return fd_take(&d->untaken[i].fd);
	return -1;
}

static void on_call(void *arg, struct jsonl_message *m)
{
	struct dialer *d = arg;
	json_t *reply = json_pack("{sO*}", "call", json_object_get(m->body, "call"));
	unsigned short host_port = (unsigned short)js_int(m->body, "host_port", 0);
	AUTO_FD int fd = -1;
	struct err e;

	/* A port that is taken fails the command before the other machine has been troubled. */
	if (!d->begun && !js_is(m->body, "op", "listen")) {
		d->begun = true;
		dial(-1, 0, d);
	}
	if (js_is(m->body, "op", "open"))
		link_open(d->link, js_str(m->body, "label", ""), fd_take(&m->fds[0]));
	else if (js_is(m->body, "op", "take"))
		fd = take(d, js_int(m->body, "stream", -1));
	else if (js_is(m->body, "op", "forward"))
		local_ports_lead(d->local_ports, host_port, js_str(m->body, "name", NULL),
				 (unsigned short)js_int(m->body, "port", 0));
	else if (js_is(m->body, "op", "listen") &&
		 local_ports_listen(d->local_ports, &host_port, &e) < 0)
		js_set_text(reply, "error", e.text);
	js_set_int(reply, "host_port", host_port);
	jsonl_send_fds(d->client, reply, &fd, fd >= 0);
}

static void on_leave(UNUSED int fd, UNUSED short what, void *d)
{
	quit(d, "");
}

/* What the client sent last is still delivered, unless it left because the link was down. */
static void leave_if_idle(void *arg)
{
	struct dialer *d = arg;

	if (d->client || local_ports_count(d->local_ports) || d->ending)
		return;
	if (!link_is_joined(d->link)) {
		ssh_finish(&d->ssh, 0);
		quit(d, "");
	}
	d->ending = true;
	timer_start(d->leave, LEAVING_MS);
	for (int i = 0; i < LAST_PUMPS && link_pump(d->link, 0) == 0; i++)
		continue;
	link_end(d->link);
}

static void on_client_gone(void *arg)
{
	struct dialer *d = arg;

	jsonl_free(mem_take(&d->client));
	local_ports_drop_unused(d->local_ports);
	leave_if_idle(d);
}

static void on_link(UNUSED int fd, UNUSED short what, void *arg)
{
	link_pump(((struct dialer *)arg)->link, 0);
}

static _Noreturn void run(int sock, const char *host, const char *program, bool asks)
{
	static const struct jsonl_handlers handlers = { on_call, on_client_gone, NULL };
	struct dialer d = { .loop = event_base_new(),
			    .owner = { WIRE_SILENCE_MS, 0, on_accept, on_joined, on_lost,
				       on_closed },
			    .target = { host, program, "" },
			    .ssh.asks = asks };
	unsigned char id[sizeof d.target.link / 2];
	struct err e;

	for (size_t i = 0; i < UNTAKEN_MAX; i++)
		d.untaken[i].fd = -1;
	randombytes_buf(id, sizeof id);
	sodium_bin2hex(d.target.link, sizeof d.target.link, id, sizeof id);
	d.client = jsonl_new(d.loop, sock, &handlers, &d);
	if (!(d.link = link_new(&d.owner, &d, &e)))
		quit(&d, e.text);
	d.local_ports = local_ports_new(d.loop, d.link, leave_if_idle, &d);
	d.retry = evtimer_new(d.loop, dial, &d);
	d.leave = evtimer_new(d.loop, on_leave, &d);
	event_add(event_new(d.loop, link_fd(d.link), EV_READ | EV_PERSIST, on_link, &d), NULL);
	event_base_dispatch(d.loop);
	_exit(1);
}

int dialer_start(const char *host, const char *program, bool asks, struct err *e)
{
	static const int ignored[] = { SIGINT, SIGQUIT, SIGHUP, SIGTSTP };
	AUTO_FD int ours = -1, theirs = -1;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	pid_t pid = child_fork("bellglass-dial", &theirs, 1, e);

	if (pid != 0) {
		if (pid > 0 && child_wait(pid, -1) != 0)
			return err_set(e, 0, "cannot start a process for ssh");
		return pid < 0 ? -1 : fd_take(&ours);
	}
	for (size_t i = 0; i < COUNT(ignored); i++)
		signal(ignored[i], SIG_IGN);
	/* It may outlive the client, so it is not the client's child, and holds none of its output.
	 */
	if ((pid = fork()) != 0)
		_exit(pid < 0);
	for (int fd = 0; fd <= (asks ? STDOUT_FILENO : STDERR_FILENO); fd++)
		silence(fd);
	run(theirs, host, program, asks);
}
