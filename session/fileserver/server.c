/* The file server's start, its loop, and what the supervisor asks of it. */
#include "session/fileserver/server.h"

#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "backends/sandbox/sandbox.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/fileserver/events.h"
#include "session/fileserver/files.h"
#include "session/fileserver/fileserver.h"
#include "session/fileserver/fuse_requests.h"
#include "session/fileserver/kernel_cache.h"
#include "session/fileserver/threads.h"

enum {
	BURST = 64,         /* Requests that are taken before anything else gets a look. */
	BACKLOG_MAX = 1024, /* Those that are taken before a call is answered. */
	EVENT_REST_MS = 4,  /* The agent's own changes raise most events, so they are batched. */
	LOCK_POLL_MS = 10,  /* Nothing tells of a lock that the host has let go. */
	WALK_SLICE_MS = 2,
};

void server_send(struct server *s, json_t *message)
{
	jsonl_send(s->channel, message);
	jsonl_flush(s->channel, 0);
}

static void on_send(void *s, json_t *message)
{
	server_send(s, message);
}

static void on_retry(void *s)
{
	((struct server *)s)->answered = true;
}

static void on_stale(void *arg, const char *path)
{
	struct server *s = arg;
	struct inode *node = s->threads ? s->inodes.root : NULL;
	AUTO_FREE char *names = xstrdup(path);

	for (char *rest = names, *name; node && (name = strsep(&rest, "/"));)
		node = inodes_child(&s->inodes, node, name);
	if (node)
		cache_drop(s, node);
}

static void on_freeing(void *arg, struct inode *node)
{
	events_unwatch(((struct server *)arg)->events, node);
}

static void reply(struct server *s, const json_t *call)
{
	server_send(s, json_pack("{sI}", "reply", (json_int_t)js_int(call, "call", 0)));
}

static void settle(struct server *s, json_t *call)
{
	enum sandbox_moment moment = (enum sandbox_moment)js_int(call, "moment", MOMENT_TASK);

	if (moment == MOMENT_ENDING)
		requests_stop_waiting(s);
	/* A program does not wait for the server when it closes a file. */
	for (int i = 0; i < BACKLOG_MAX && requests_take(s); i++)
		continue;
	events_drain(s->events);
	if (moment == MOMENT_FROZEN)
		files_freeze(s);
	if (moment == MOMENT_THAWING)
		files_thaw(s);
	json_decref(s->settling);
	s->settling = json_incref(call);
}

static void on_message(void *arg, struct jsonl_message *m)
{
	struct server *s = arg;

	if (json_object_get(m->body, "rule")) {
		guard_receive(s->guard, m->body);
	} else if (js_is(m->body, "op", "ping")) {
		s->active = false;
		server_send(s, json_pack("{ss}", "event", "pong"));
	} else if (s->fuse && js_is(m->body, "op", "settle")) {
		settle(s, m->body);
	} else {
		if (s->fuse && js_is(m->body, "op", "refuse"))
			requests_fail(s, WAIT_USER, EPERM);
		reply(s, m->body);
	}
}

static void on_closed(void *s)
{
	((struct server *)s)->closed = true;
}

static void on_init(UNUSED void *arg, struct fuse_conn_info *c)
{
	c->want = c->capable &
		  (FUSE_CAP_ASYNC_READ | FUSE_CAP_POSIX_LOCKS | FUSE_CAP_FLOCK_LOCKS |
		   FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_READDIRPLUS | FUSE_CAP_PARALLEL_DIROPS |
		   FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_CACHE_SYMLINKS);
	c->max_write = TRANSFER_MAX;
	c->max_background = c->congestion_threshold = BACKLOG_MAX;
}

static int start_fuse(struct server *s, struct err *e)
{
	struct fuse_lowlevel_ops ops = { .init = on_init };
	struct fuse_args args = FUSE_ARGS_INIT(1, ((char *[]){ "bellglass", NULL }));
	AUTO_FREE char *mounted = xasprintf("/dev/fd/%d", s->device);

	directories_serve(&ops);
	names_serve(&ops);
	attributes_serve(&ops);
	files_serve(&ops);
	locks_serve(&ops);
	s->fuse = fuse_session_new(&args, &ops, sizeof ops, s);
	if (!s->fuse || fuse_session_mount(s->fuse, mounted) < 0 || fd_nonblock(s->device) < 0)
		return err_set(e, 0, "libfuse refuses the mounted filesystem");
	s->threads = threads_new(s->fuse);
	s->inherited = requests_handover(s)->handles;
	if (requests_resume(s)) {
		events_rescan(s->events);
		drafts_recover(s);
		locks_recover(s);
		requests_finish_old(s);
		return 0;
	}
	struct found root = { .file.fd = s->root, .node = s->inodes.root };

	events_watch(s->events, &root);
	return 0;
}

static bool walk_a_while(struct server *s)
{
	for (int64_t until = clock_ms() + WALK_SLICE_MS; s->walking && clock_ms() < until;)
		s->walking = guard_step(s->guard);
	return s->walking;
}

static int await_mount(struct server *s, const struct fileserver_plan *plan, struct err *e)
{
	struct pollfd fds[] = { { plan->mounted, POLLIN, 0 }, { plan->channel, POLLIN, 0 } };

	while (!s->closed && !fds[0].revents) {
		poll(fds, COUNT(fds), s->walking ? 0 : -1);
		if (fds[1].revents)
			jsonl_pump(s->channel, 0);
		else if (!fds[0].revents)
			walk_a_while(s);
	}
	s->device = launch_peek_served(plan->mounted, &s->shown);
	return s->device < 0 ? err_set(e, errno, "receive the mounted filesystem") : 0;
}

/* Root inside may do anything to its own files, and so may the owner of a user namespace. */
static int gain_power_over_own_files(struct err *e)
{
	AUTO_FREE char *user = xasprintf("%u %u 1", geteuid(), geteuid());
	AUTO_FREE char *group = xasprintf("%u %u 1", getegid(), getegid());

	if (prctl(PR_SET_DUMPABLE, 1) < 0 || unshare(CLONE_NEWUSER) < 0)
		return err_set(e, errno, "make a user namespace");
	if (file_poke(AT_FDCWD, "/proc/self/setgroups", "deny", e) < 0 ||
	    file_poke(AT_FDCWD, "/proc/self/uid_map", user, e) < 0)
		return -1;
	return file_poke(AT_FDCWD, "/proc/self/gid_map", group, e);
}

static int start(struct server *s, const struct fileserver_plan *plan, struct err *e)
{
	const struct guard_hooks hooks = { on_send, on_retry, on_stale, s };
	struct rlimit files;
	uint64_t top_id;

	umask(0);
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	s->privileged = geteuid() == 0;
	s->drafts = open(plan->drafts, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (s->drafts < 0)
		return err_set(e, errno, "open %s", plan->drafts);
	if (plan->root_inside && !s->privileged && gain_power_over_own_files(e) < 0)
		return -1;
	if (guard_enter_jail(plan->config, (char *[]){ (char *)plan->drafts, NULL }, e) < 0 ||
	    !requests_new(s, plan->memory, e) || !(s->guard = guard_new(plan->config, &hooks, e)))
		return -1;
	s->root = guard_root(s->guard);
	errno = find_stat(s, s->root, "", &s->top, &top_id);
	if (errno)
		return err_set(e, errno, "look at the directory");
	s->top_id = top_id;
	s->events = events_new(s);
	inodes_init(&s->inodes, on_freeing, s);
	return await_mount(s, plan, e) < 0 ? -1 : start_fuse(s, e);
}

/* Goes on with whatever was waiting for something that has now happened. */
static void resume(struct server *s)
{
	while (s->answered || s->unlocked) {
		bool answered = s->answered;

		s->answered = s->unlocked = false;
		requests_retry(s, answered ? WAIT_USER : WAIT_LOCK);
		if (answered)
			drafts_retry(s);
	}
	bool wanted = s->settling || requests_waiting(s, WAIT_CACHE) || events_has_news(s->events);

	if (!wanted || requests_cache_busy(s))
		return;
	events_report(s->events);
	requests_retry(s, WAIT_CACHE);
	if (s->settling)
		reply(s, s->settling);
	js_drop(&s->settling);
}

static void take_requests(struct server *s)
{
	if (!s->active)
		server_send(s, json_pack("{ss}", "event", "active"));
	s->active = true;
	for (int i = 0; i < BURST && !s->unlocked && requests_take(s); i++)
		continue;
}

static void serve(struct server *s, int channel)
{
	enum { DEVICE, CHANNEL, EVENTS, THREADS };
	int64_t rest_until = 0, poll_at = 0;

	while (!s->closed) {
		int resting = clock_left(rest_until);
		bool polling = requests_waiting(s, WAIT_LOCK);
		struct pollfd fds[] = {
			[DEVICE] = { s->device, POLLIN, 0 },
			[CHANNEL] = { channel,
				      jsonl_backlog(s->channel) ? POLLIN | POLLOUT : POLLIN, 0 },
			[EVENTS] = { resting ? -1 : events_fd(s->events), POLLIN, 0 },
			[THREADS] = { threads_fd(s->threads), POLLIN, 0 },
		};
		int patience = s->walking ? 1 : resting ? resting : polling ? LOCK_POLL_MS : -1;

		if (poll(fds, COUNT(fds), patience) == 0)
			walk_a_while(s);
		if (fds[EVENTS].revents) {
			events_drain(s->events);
			rest_until = clock_ms() + EVENT_REST_MS;
		}
		if (fds[DEVICE].revents)
			take_requests(s);
		if (fds[CHANNEL].revents)
			jsonl_pump(s->channel, 0);
		if (fds[THREADS].revents)
			eventfd_read(fds[THREADS].fd, &(eventfd_t){ 0 });
		if (polling && !clock_left(poll_at)) {
			s->unlocked = true;
			poll_at = clock_ms() + LOCK_POLL_MS;
		}
		resume(s);
	}
}

int fileserver_run(const struct fileserver_plan *plan)
{
	static const struct jsonl_handlers handlers = { .message = on_message,
							.closed = on_closed };
	static struct server s = { .walking = true };
	struct err e;

	s.channel = jsonl_new(NULL, plan->channel, &handlers, &s);
	if (start(&s, plan, &e) < 0) {
		server_send(&s, json_pack("{ss so}", "event", "failed", "error", js_text(e.text)));
		return 1;
	}
	serve(&s, plan->channel);
	return 0;
}
