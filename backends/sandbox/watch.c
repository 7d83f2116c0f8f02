#include "backends/sandbox/watch.h"

#include <event2/event.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <sys/syscall.h>

#include "backends/linux/program.h"
#include "backends/linux/syscall_filter.h"
#include "backends/net/socket_address.h"
#include "backends/sandbox/activity_log.h"
#include "backends/sandbox/nesting.h"
#include "backends/sandbox/runaway.h"
#include "backends/sandbox/setgid.h"
#include "base/fd.h"
#include "base/mem.h"

/* From Linux 6.6: the caller and the supervisor take turns on one CPU, which is quicker. */
#define NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
enum { NOTIF_SYNC_WAKE_UP = 1, PROGRAMS = 256 };

struct notifier {
	LIST_ENTRY(notifier) entry;
	struct watch *watch;
	struct event *event;
};

struct watch {
	struct sandbox *box;
	struct buf filter;
	LIST_HEAD(, notifier) notifiers;
	struct activity_log activity_log;
	uint32_t serial; /* Of the latest program, from 1. */
	struct sandbox_program programs[PROGRAMS];
	uint32_t tcp[UINT16_MAX + 1], udp[UINT16_MAX + 1]; /* A program's serial, by source port. */
};

/* A call to connect, sendto or bind, held in the kernel. */
struct held {
	const struct seccomp_notif *call;
	struct sockaddr_storage address;
	socklen_t size;
	struct endpoint at;
	int protocol;
	struct sandbox_program program;
};

static bool read_address(struct held *h)
{
	const __u64 *args = h->call->data.args + (h->call->data.nr == SYS_sendto ? 4 : 1);
	size_t size =
		(socklen_t)args[1] < sizeof h->address ? (socklen_t)args[1] : sizeof h->address;

	h->size = (socklen_t)size;
	return program_peek((pid_t)h->call->pid, args[0], &h->address, size) &&
	       endpoint_of((struct sockaddr *)&h->address, &h->at);
}

/* Names the caller, and returns its socket. */
static int inspect(struct held *h)
{
	char status[4096];
	socklen_t size = sizeof h->protocol;

	program_read((pid_t)h->call->pid, "status", status, sizeof status);
	pid_t pid = (pid_t)strtol(program_status(status, "Tgid:").text, NULL, 10);
	struct status_value numbers = program_status(status, "NStgid:");
	const char *innermost = strrchr(numbers.text, '\t');

	h->program.pid = innermost ? (int)strtol(innermost, NULL, 10) : pid;
	program_describe(pid, &h->program);

	AUTO_FD int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	AUTO_FD int sock = (int)syscall(SYS_pidfd_getfd, pidfd, (int)h->call->data.args[0], 0);

	if (sock < 0 || getsockopt(sock, SOL_SOCKET, SO_PROTOCOL, &h->protocol, &size) < 0)
		return -1;
	return h->protocol == IPPROTO_TCP || h->protocol == IPPROTO_UDP ? fd_take(&sock) : -1;
}

static uint16_t local_port(int sock, struct sockaddr_storage *name)
{
	socklen_t size = sizeof *name;
	struct endpoint at = { 0 };

	if (getsockname(sock, (struct sockaddr *)name, &size) == 0)
		endpoint_of((struct sockaddr *)name, &at);
	return at.port;
}

/* The kernel would choose a port only after the call goes on, so it is made to choose now. */
static uint16_t source_port(int sock)
{
	struct sockaddr_storage name = { 0 };
	uint16_t port = local_port(sock, &name);

	if (port || bind(sock, (struct sockaddr *)&name, sizeof name) < 0)
		return port;
	return local_port(sock, &name);
}

static void remember(struct watch *w, const struct held *h, uint16_t port)
{
	const struct sandbox_program *last = &w->programs[w->serial % PROGRAMS];

	if (!w->serial || last->pid != h->program.pid ||
	    strcmp(last->command, h->program.command) != 0)
		w->programs[++w->serial % PROGRAMS] = h->program;
	(h->protocol == IPPROTO_TCP ? w->tcp : w->udp)[port] = w->serial;
}

static bool to_proxy(const struct sandbox *box, const struct endpoint *to)
{
	struct sockaddr_storage name = { 0 };

	return box->listeners.count && box->listeners.items[0].kind == LISTENER_PROXY &&
	       endpoint_loopback(to) && local_port(box->listeners.items[0].fd, &name) == to->port;
}

static void note_sending(struct watch *w, const struct held *h, int sock)
{
	const struct sandbox *box = w->box;
	const struct sandbox_hooks *hooks = &box->hooks;
	bool captured = box->listeners.count && box->listeners.items[0].kind != LISTENER_PROXY;
	bool local = endpoint_loopback(&h->at) && h->at.port != 53;

	if (to_proxy(box, &h->at) || (captured && !local)) {
		remember(w, h, source_port(sock));
	} else if (!box->row->contains || box->plan->weaken & WEAKEN_HOST_NETWORK) {
		if (hooks->bypassed)
			hooks->bypassed(hooks->arg, h->protocol,
					(const struct sockaddr *)&h->address, &h->program);
	} else if (local && h->protocol == IPPROTO_TCP && hooks->dialled) {
		hooks->dialled(hooks->arg, h->at.port, &h->program);
	}
}

/*
 * sendmsg is too common to watch, so a datagram socket that may use it is noted when it is bound.
 * Returns true if the bind has been done for the caller, which is the way to learn a chosen port.
 */
static bool note_binding(struct watch *w, const struct held *h, int sock)
{
	struct sockaddr_storage name = { 0 };

	if (h->protocol == IPPROTO_TCP && w->box->hooks.bound)
		w->box->hooks.bound(w->box->hooks.arg, &h->program);
	if (h->protocol != IPPROTO_UDP || !w->box->row->contains)
		return false;
	bool bound = !h->at.port && bind(sock, (const struct sockaddr *)&h->address, h->size) == 0;

	remember(w, h, bound ? local_port(sock, &name) : h->at.port);
	return bound;
}

/* Returns whether the call has been made on the caller's behalf. */
static bool note_socket(struct watch *w, int listener, const struct seccomp_notif *call)
{
	struct held h = { .call = call };
	AUTO_FD int sock = read_address(&h) ? inspect(&h) : -1;

	nesting_note_address(w->box, (pid_t)call->pid, &h.address);
	/* While the call is still held, its pid cannot have passed to another process. */
	if (sock < 0 || ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0)
		return false;
	if (call->data.nr == SYS_bind)
		return note_binding(w, &h, sock);
	if (h.at.port) /* Port 0 is how libc asks for a route. */
		note_sending(w, &h, sock);
	return false;
}

static void note_command(struct watch *w, const struct seccomp_notif *call)
{
	const struct sandbox_hooks *hooks = &w->box->hooks;
	AUTO_STRV struct strv argv = { 0 };
	char dir[PATH_MAX] = "";
	bool climbs = false;

	if (!activity_log_command(&w->activity_log, call, &argv) || !hooks->ran)
		return;
	for (size_t i = 0; i < argv.count; i++)
		climbs |= strstr(argv.items[i], "../") != NULL;
	AUTO_FREE char *link = climbs ? xasprintf("/proc/%u/cwd", call->pid) : NULL;

	hooks->ran(hooks->arg, &argv, link && readlink(link, dir, sizeof dir - 1) > 0 ? dir : NULL);
}

static void note_refusal(struct watch *w, const struct seccomp_notif *call)
{
	struct sandbox_program by = { 0 };
	const char *name = activity_log_blocked(&w->activity_log, call, &by);

	if (w->box->hooks.refused)
		w->box->hooks.refused(w->box->hooks.arg, name, &by);
}

/* Only the call's number decides, which the caller cannot change. All but four are refused. */
static void attend(struct watch *w, int listener)
{
	struct seccomp_notif call = { 0 };

	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
		return;
	struct seccomp_notif_resp verdict = { .id = call.id, .error = -EPERM };
	int number = call.data.nr;

	if (number == SYS_connect || number == SYS_sendto || number == SYS_bind) {
		verdict.error = 0;
		if (!note_socket(w, listener, &call))
			verdict.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	} else if (number == SYS_execve) {
		verdict.error = 0;
		verdict.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
		runaway_stir(w->box->runaway);
		note_command(w, &call);
	} else if (nesting_attend(w->box, listener, &call) ||
		   setgid_attend(w->box, listener, &call, note_refusal)) {
		return;
	} else {
		note_refusal(w, &call);
	}
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &verdict);
}

static void notifier_free(struct notifier *n)
{
	int fd = event_get_fd(n->event);

	LIST_REMOVE(n, entry);
	event_free(n->event);
	close(fd);
	free(n);
}

static void on_notifier(int fd, UNUSED short what, void *arg)
{
	struct notifier *n = arg;
	int events = fd_wait(fd, POLLIN, 0);

	if (events & POLLIN)
		attend(n->watch, fd);
	else if (events & POLLHUP)
		notifier_free(n);
}

void watch_add(struct watch *w, int listener)
{
	struct notifier *n = xcalloc(1, sizeof *n);

	ioctl(listener, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP);
	n->watch = w;
	n->event = event_new(w->box->loop, listener, EV_READ | EV_PERSIST, on_notifier, n);
	event_add(n->event, NULL);
	LIST_INSERT_HEAD(&w->notifiers, n, entry);
}

struct watch *watch_new(struct sandbox *box, struct err *e)
{
	struct watch *w = xcalloc(1, sizeof *w);

	w->box = box;
	if (syscall_filter_watching(&box->filter, &w->filter, e) == 0)
		return w;
	watch_free(w);
	return NULL;
}

void watch_free(struct watch *w)
{
	if (!w)
		return;
	for (struct notifier *n = LIST_FIRST(&w->notifiers), *next; n; n = next) {
		next = LIST_NEXT(n, entry);
		notifier_free(n);
	}
	buf_free(&w->filter);
	activity_log_free(&w->activity_log);
	free(w);
}

const struct buf *watch_filter(const struct watch *w)
{
	return w ? &w->filter : NULL;
}

void watch_describe(const struct watch *w, json_t *out)
{
	if (w)
		activity_log_describe(&w->activity_log, w->box->filter.len > 0, out);
}

bool watch_recall(const struct watch *w, int protocol, uint16_t port, struct sandbox_program *out)
{
	uint32_t serial = !w ? 0 : protocol == IPPROTO_TCP ? w->tcp[port] : w->udp[port];

	if (!serial || w->serial - serial >= PROGRAMS)
		return false;
	*out = w->programs[serial % PROGRAMS];
	return true;
}
