#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "backends/guest/init.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

enum { FIRST_LOOK_MS = 500, LAST_LOOK_MS = 32000 };

static void hello(void *arg, struct message *m)
{
	struct init *init = arg;

	init->filters = mem_take(&m->body);
	channel_reply(init->host, m->call, MESSAGE(guest_outcome, confine_try(init)));
}

static void hush(void *arg, struct message *m)
{
	struct init *init = arg;

	init->hushed = ((struct guest_hush *)m->body)->hushed;
	stream_pause(init->host, init->hushed);
	channel_reply(init->host, m->call, MESSAGE(guest_outcome, 0));
}

static void rejoin(void *arg, struct message *m)
{
	const struct guest_rejoin *theirs = m->body;
	AUTO_BUF struct buf streams = { 0 }, tasks = { 0 };
	struct init *init = arg;
	const struct task *task;

	stream_describe(init->host, &streams);
	LIST_FOREACH (task, &init->tasks, entry) {
		buf_number(&tasks, task->id, 4);
		if (task->pid && !guest_rejoin_has(theirs, task->id))
			kill(-task->group, SIGKILL);
	}
	/* The reply goes first: the host must have rejoined before any stream speaks. */
	channel_reply(
		init->host, m->call,
		MESSAGE(guest_rejoin, { streams.data, streams.len }, { tasks.data, tasks.len }));
	stream_rejoin(init->host, theirs->streams);
}

/* With a slash at its end, the kernel lets a path lead to nothing but a directory. */
static void chmod_directory(void *arg, struct message *m)
{
	const struct guest_chmod *order = m->body;
	AUTO_FREE char *path = xasprintf("./%s/", order->path);
	int error = fchmodat(order->start.fd, path, order->mode, 0) < 0 ? errno : 0;

	channel_reply(((struct init *)arg)->host, m->call, MESSAGE(guest_outcome, error));
}

static const struct handler handlers[] = {
	{ guest_hello_layout, hello },
	{ guest_inspect_layout, inspect_answer },
	{ guest_spawn_layout, tasks_spawn },
	{ guest_resize_layout, tasks_resize },
	{ guest_signal_layout, tasks_signal },
	{ guest_chmod_layout, chmod_directory },
	{ guest_show_layout, show_path },
	{ guest_dial_layout, loopback_dial },
	{ guest_listen_layout, loopback_listen },
	{ guest_unlisten_layout, loopback_unlisten },
	{ guest_who_layout, processes_who },
	{ guest_list_processes_layout, processes_list },
	{ guest_list_ports_layout, processes_ports },
	{ guest_list_files_layout, processes_files },
	{ guest_replay_layout, replay_edits },
	{ guest_hush_layout, hush },
	{ guest_rejoin_layout, rejoin },
	{ 0 },
};

static void on_closed(void *init, const struct err *why)
{
	((struct init *)init)->end = why->code;
}

/* With every signal blocked, none that a task sends can end the init, pid 1 or not. */
static int watch_children(void)
{
	sigset_t set;

	signal(SIGCHLD, SIG_DFL);
	sigfillset(&set);
	sigprocmask(SIG_SETMASK, &set, NULL);
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

/*
 * On another kernel than the host's, nothing tells of a new listener. So the ports are looked at
 * after whatever stirs the init, such as a task's output, and ever more rarely until it rests.
 */
static void look_at_ports(struct init *init, bool stirred)
{
	if (stirred && init->look_gap != FIRST_LOOK_MS) {
		init->look_gap = FIRST_LOOK_MS;
		init->look_at = clock_ms() + FIRST_LOOK_MS;
	}
	if (!init->look_gap || clock_left(init->look_at))
		return;
	if (!init->hushed && processes_ports_changed(init))
		channel_send(init->host, MESSAGE(guest_ports_changed, 0));
	init->look_gap = init->look_gap < LAST_LOOK_MS ? 2 * init->look_gap : 0;
	init->look_at = clock_ms() + init->look_gap;
}

/*
 * After a restore, gVisor tells epoll of a host's descriptor only once it has been polled itself.
 * Its poll stops registering at the first descriptor that is ready, so that one comes first.
 */
static void turn(struct init *init, int children, int in, bool passes_fds)
{
	struct pollfd fds[3 + FORWARDS_MAX + POD_POLL_MAX] = {
		{ init->hushed ? in : -1, POLLIN, 0 },
		{ children, POLLIN, 0 },
		{ channel_fd(init->host), POLLIN, 0 }
	};
	/* A channel can hold only so many descriptors for a host that is slow to take them. */
	bool accepts = !init->hushed && !(passes_fds && channel_backlog(init->host));
	size_t forwards = accepts ? init->forward_count : 0;
	struct signalfd_siginfo info;

	for (size_t i = 0; i < forwards; i++)
		fds[3 + i] = (struct pollfd){ init->forwards[i].sock, POLLIN, 0 };
	int timeout_ms = init->look_gap ? clock_left(init->look_at) : -1;
	size_t more = init->pod ? pod_init_poll(init->pod, fds + 3 + forwards, &timeout_ms) : 0;
	int ready = poll(fds, 3 + forwards + more, timeout_ms);

	if (ready < 0 && errno != EINTR)
		init->end = errno;
	if (init->pod)
		pod_init_work(init->pod, fds + 3 + forwards);
	for (size_t i = 0; i < forwards; i++)
		if (fds[3 + i].revents)
			loopback_accept(init, &init->forwards[i]);
	if (fds[1].revents && read(children, &info, sizeof info) > 0)
		tasks_reap(init);
	channel_pump(init->host, 0);
	if (!init->hushed && !pod_init_is_frozen(init->pod))
		tasks_report(init);
	if (init->filters && !init->filters->watching.size)
		look_at_ports(init, init->pod ? fds[1].revents || fds[2].revents : ready > 0);
}

static int serve(int in, int out, void (*heard)(void *init), struct pod *pod)
{
	struct channel_owner owner = { .handlers = handlers, .closed = on_closed, .heard = heard };
	struct init init = { .pod = pod };
	AUTO_FD int children = watch_children();

	/* Tasks have the init's uid. This keeps them from its memory and its descriptors. */
	prctl(PR_SET_DUMPABLE, 0);
	if (in < 0 || children < 0)
		return 1;
	init.host = channel_over(in, out, &owner, &init);
	stream_filter(init.host, signal_relay_filter);
	while (!init.end)
		turn(&init, children, in, out < 0);
	return init.end == EPIPE ? 0 : 1;
}

int init_serve(int in, int out, void (*heard)(void *init))
{
	return serve(in, out, heard, NULL);
}

int init_serve_pod(int in, int out, struct pod *pod)
{
	return serve(in, out, NULL, pod);
}
