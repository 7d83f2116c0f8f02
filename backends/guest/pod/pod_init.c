#include "backends/guest/pod/pod_init.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "backends/guest/pod/private.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

enum { FILES_OPEN_MAX = 1 << 16 };

/* Places in the list to poll. */
enum {
	AT_LINK,
	AT_HOST,
	AT_SIGNALS,
	AT_NETWORK,
	AT_FILES,
	AT_KNOCK = AT_FILES + GUEST_SYNC_FDS,
	AT_ENTRANCE = AT_KNOCK + POD_TARGETS_MAX,
	AT_END = AT_ENTRANCE + ENTRANCE_FDS,
};
_Static_assert((int)AT_END <= (int)POD_POLL_MAX, "the guest init has room for them");

struct pod {
	struct entrance entrance;
	struct link *link;
	int far[POD_STREAMS]; /* The link's ends of the host's streams, until it opens them. */
	int64_t linger_ms, deadline; /* With a carrier there is no deadline. */
	int signals;
	struct channel *host;
	struct freeze freeze;
	struct files *files;
	struct network *network; /* NULL until pod_begin. */
	struct knock knock;
};

static int on_stream(void *arg, const char *label)
{
	unsigned which = (unsigned)(*label - '0');

	return which < POD_STREAMS ? fd_take(&((struct pod *)arg)->far[which]) : -1;
}

static void on_joined(void *pod)
{
	((struct pod *)pod)->deadline = 0;
}

static void on_lost(void *arg, UNUSED const struct err *why)
{
	struct pod *pod = arg;

	if (!pod->deadline)
		pod->deadline = clock_ms() + pod->linger_ms;
}

/* The end of pid 1 is the end of every task. */
static void on_link_closed(UNUSED void *pod, const struct err *why)
{
	_exit(why->code != 0);
}

static void on_begin(void *arg, struct message *m)
{
	struct pod *pod = arg;
	AUTO_STRV struct strv env = { 0 };
	struct err e;

	strv_add_all(&env, environ);
	if (!pod->network && !(pod->network = network_new(pod->link, m->body, &e)))
		channel_refuse(pod->host, m->call, &e);
	else
		channel_reply(pod->host, m->call, MESSAGE(pod_begun, env));
}

static void on_knock(void *pod, struct message *m)
{
	knock_begin(&((struct pod *)pod)->knock, m);
}

static void on_host_closed(UNUSED void *pod, UNUSED const struct err *why)
{
	_exit(0);
}

/* A sender outside the pod's pid namespace has no pid in it. The grace period saves the files. */
static void take_signal(struct pod *pod)
{
	struct signalfd_siginfo info;

	if (read(pod->signals, &info, sizeof info) <= 0 || info.ssi_pid || pod->freeze.for_good)
		return;
	/* Before pod_begin there has been no task, and the host may never come. */
	if (!pod->network)
		_exit(0);
	pod->freeze.for_good = true;
	freeze_tasks(&pod->freeze);
	files_hurry(pod->files);
	channel_send(pod->host, MESSAGE(pod_stopping, 0));
}

static void lower(int *timeout_ms, int other)
{
	if (other >= 0 && (*timeout_ms < 0 || other < *timeout_ms))
		*timeout_ms = other;
}

size_t pod_init_poll(struct pod *pod, struct pollfd *fds, int *timeout_ms)
{
	fds[AT_LINK] = (struct pollfd){ link_fd(pod->link), POLLIN, 0 };
	fds[AT_HOST] = (struct pollfd){ channel_fd(pod->host), POLLIN, 0 };
	fds[AT_SIGNALS] = (struct pollfd){ pod->signals, POLLIN, 0 };
	fds[AT_NETWORK] = (struct pollfd){ -1, 0, 0 };
	if (pod->network)
		lower(timeout_ms, network_poll(pod->network, fds + AT_NETWORK));
	lower(timeout_ms, files_poll(pod->files, fds + AT_FILES));
	lower(timeout_ms, knock_poll(&pod->knock, fds + AT_KNOCK));
	lower(timeout_ms, pod->deadline ? clock_left(pod->deadline) : -1);
	entrance_poll(&pod->entrance, fds + AT_ENTRANCE);
	return AT_END;
}

void pod_init_work(struct pod *pod, const struct pollfd *fds)
{
	entrance_work(&pod->entrance, fds + AT_ENTRANCE, pod->link);
	if (fds[AT_LINK].revents)
		link_pump(pod->link, 0);
	if (fds[AT_HOST].revents)
		channel_pump(pod->host, 0);
	if (fds[AT_SIGNALS].revents)
		take_signal(pod);
	if (pod->network)
		network_work(pod->network, fds + AT_NETWORK);
	files_work(pod->files, fds + AT_FILES);
	knock_work(&pod->knock, pod->host);
	if (pod->deadline && !clock_left(pod->deadline))
		_exit(POD_EXIT_ABANDONED);
}

bool pod_init_is_frozen(const struct pod *pod)
{
	return pod && pod->freeze.frozen;
}

void pod_init_watch(struct pod *pod, int listener)
{
	if (pod->network)
		network_watch(pod->network, listener);
	else
		close(listener);
}

/* The kubelet's SIGTERM is read from the descriptor that this returns. */
static int prepare_process(void)
{
	struct rlimit files = { 0 };
	sigset_t set;

	prctl(PR_SET_DUMPABLE, 0);
	umask(0);
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = MAX(files.rlim_cur, MIN(files.rlim_max, FILES_OPEN_MAX));
	setrlimit(RLIMIT_NOFILE, &files);
	sigfillset(&set);
	sigprocmask(SIG_SETMASK, &set, NULL);
	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Returns the guest init's end of the guest channel. */
static int open_pod(struct pod *pod, struct err *e)
{
	static const struct link_owner link_owner = { .silence_ms = POD_SILENCE_MS,
						      .greeting_ms = POD_SILENCE_MS,
						      .accept = on_stream,
						      .joined = on_joined,
						      .lost = on_lost,
						      .closed = on_link_closed };
	static const struct handler handlers[] = { { pod_begin_layout, on_begin },
						   { pod_knock_layout, on_knock },
						   { 0 } };
	static const struct channel_owner owner = { .handlers = handlers,
						    .closed = on_host_closed };
	int near[POD_STREAMS];

	if ((pod->signals = prepare_process()) < 0 || sodium_init() < 0)
		return err_set(e, errno, "set itself up");
	for (size_t i = 0; i < POD_STREAMS; i++)
		if (fd_pair(&near[i], &pod->far[i]) < 0)
			return err_set(e, errno, "make a socket pair");
	if (!(pod->link = link_new(&link_owner, pod, e)) || entrance_open(&pod->entrance, e) < 0)
		return -1;
	pod->host = channel_over(near[POD_CHANNEL], fcntl(near[POD_CHANNEL], F_DUPFD_CLOEXEC, 3),
				 &owner, pod);
	pod->files = files_new(near[POD_FILE_CHANNEL], pod->host, &pod->freeze);
	return near[POD_GUEST_CHANNEL];
}

int pod_init_run(char **args, pod_serve *serve)
{
	struct pod pod = { .linger_ms = args[0] ? strtoll(args[0], NULL, 10) * 1000 : 0 };
	struct pollfd fds[POD_POLL_MAX];
	struct err e;

	if (getpid() != 1 || pod.linger_ms <= 0)
		return 2;
	pod.deadline = clock_ms() + MAX(pod.linger_ms, POD_SILENCE_MS);
	int guest = open_pod(&pod, &e);

	if (guest < 0) {
		fprintf(stderr, "bellglass-init: %s\n", e.text);
		return 1;
	}
	serve(guest, fcntl(guest, F_DUPFD_CLOEXEC, 3), &pod);
	/* The host fetches the last changes after it has closed the guest channel. */
	for (;;) {
		int timeout_ms = -1;
		size_t count = pod_init_poll(&pod, fds, &timeout_ms);

		poll(fds, count, timeout_ms);
		pod_init_work(&pod, fds);
	}
}
