#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "backends/guest/init.h"
#include "base/fd.h"
#include "base/mem.h"

void init_reply(struct init *init, const struct frame *request, int error, const struct buf *rest)
{
	AUTO_BUF struct buf body = { 0 };

	wire_number(&body, (uint32_t)error);
	if (rest && rest->len)
		buf_add(&body, rest->data, rest->len);
	link_send(init->link, FRAME_REPLY, request->id, &body);
}

static void take_filter(struct reader *r, struct buf *out)
{
	struct reader field = reader_field(r, 4, FRAME_MAX);

	buf_free(out);
	if (field.left)
		buf_add(out, field.at, field.left);
}

static void hello(struct init *init, struct frame *request)
{
	bool understood = reader_u32(&request->body) == GUEST_VERSION;

	take_filter(&request->body, &init->confining);
	take_filter(&request->body, &init->watching);
	init_reply(init, request,
		   understood && !request->body.bad ? confine_try(init) : EPROTONOSUPPORT, NULL);
}

static void hush(struct init *init, struct frame *request)
{
	init->hushed = request->type == FRAME_HUSH;
	link_hush(init->link, init->hushed);
	init_reply(init, request, 0, NULL);
}

static void rejoin(struct init *init, struct frame *request)
{
	AUTO_BUF struct buf ours = { 0 };

	/* The reply goes first: the host must have rejoined before any stream speaks. */
	link_describe(init->link, &ours);
	job_describe(init, &ours);
	init_reply(init, request, 0, &ours);
	link_rejoin(init->link, &request->body);
	job_keep_only(init, wire_take_list(&request->body));
}

static void (*const handlers[])(struct init *, struct frame *) = {
	[FRAME_HELLO] = hello,
	[FRAME_LOOK] = look_answer,
	[FRAME_SPAWN] = job_spawn,
	[FRAME_DIAL] = door_dial,
	[FRAME_LISTEN] = door_listen,
	[FRAME_HUSH] = hush,
	[FRAME_WAKE] = hush,
	[FRAME_REJOIN] = rejoin,
	[FRAME_RESIZE] = job_resize,
	[FRAME_SIGNAL] = job_signal,
	[FRAME_UNLISTEN] = door_unlisten,
	[FRAME_REPLAY] = replay_edits,
};

static void on_frame(void *arg, struct frame *frame)
{
	if (frame->type < COUNT(handlers) && handlers[frame->type])
		handlers[frame->type](arg, frame);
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
 * After a restore, gVisor tells epoll of a host's descriptor only once it has been polled itself.
 * Its poll stops registering at the first descriptor that is ready, so that one comes first.
 */
static int turn(struct init *init, int children, int in)
{
	struct pollfd fds[3 + DOORS_MAX] = { { init->hushed ? in : -1, POLLIN, 0 },
					     { children, POLLIN, 0 },
					     { link_fd(init->link), POLLIN, 0 } };
	size_t doors = init->hushed ? 0 : init->door_count;
	struct signalfd_siginfo info;

	for (size_t i = 0; i < doors; i++)
		fds[3 + i] = (struct pollfd){ init->doors[i].sock, POLLIN, 0 };
	if (poll(fds, 3 + doors, -1) < 0 && errno != EINTR)
		return -1;
	for (size_t i = 0; i < doors; i++)
		if (fds[3 + i].revents)
			door_accept(init, &init->doors[i]);
	if (fds[1].revents && read(children, &info, sizeof info) > 0)
		job_reap(init);
	if (link_work(init->link) < 0)
		return -1;
	if (!init->hushed)
		job_report(init);
	return 0;
}

int init_serve(int in, int out, bool passes)
{
	struct init init = { 0 };
	AUTO_FD int children = watch_children();

	/* Tasks have the init's uid. This keeps them from its memory and its descriptors. */
	prctl(PR_SET_DUMPABLE, 0);
	init.link = link_new(in, out, passes, on_frame, &init);
	if (!init.link || children < 0)
		return 1;
	link_sift(init.link, signal_relay_sift);
	while (turn(&init, children, in) == 0)
		;
	return errno == EPIPE ? 0 : 1;
}
