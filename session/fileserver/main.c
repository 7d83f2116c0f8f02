/* The file server's start, its loop, and what the supervisor asks of it. */
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "backends/sandbox/sandbox.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/fileserver/events.h"
#include "session/fileserver/files.h"
#include "session/fileserver/fuse_requests.h"
#include "session/fileserver/kernel_cache.h"
#include "session/fileserver/threads.h"
#include "session/overlay/overlay.h"

enum {
	BURST = 64,         /* Requests that are taken before anything else gets a look. */
	BACKLOG_MAX = 1024, /* Those that are taken before a call is answered. */
	EVENT_REST_MS = 4,  /* The agent's own changes raise most events, so they are batched. */
	LOCK_POLL_MS = 10,  /* Nothing tells of a lock that the host has let go. */
	WALK_SLICE_MS = 2,
};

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
	watches_remove(&((struct server *)arg)->events.watches, node->watch);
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

	s->device = launch_peek_served(s->setup->mounted.fd, &s->shown);
	if (s->device < 0)
		return err_set(e, errno, "receive the mounted filesystem");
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
		events_rescan(s);
		drafts_recover(s);
		locks_recover(s);
		requests_finish_old(s);
		return 0;
	}
	struct found root = { .file.fd = s->root, .node = s->inodes.root };

	events_watch(s, &root);
	return 0;
}

static bool walk_a_while(struct server *s)
{
	for (int64_t until = clock_ms() + WALK_SLICE_MS; s->walking && clock_ms() < until;)
		s->walking = guard_step(s->guard);
	return s->walking;
}

static bool mount_if_sent(struct server *s)
{
	struct err e;

	if (!s->fuse && fd_wait(s->setup->mounted.fd, POLLIN, 0) > 0 && start_fuse(s, &e) < 0)
		jailed_fail(s->channel, &e);
	return s->fuse != NULL;
}

static void await_mount(struct server *s)
{
	struct pollfd fds[] = { { s->setup->mounted.fd, POLLIN, 0 },
				{ channel_fd(s->channel), POLLIN, 0 } };

	while (!s->closed && !mount_if_sent(s)) {
		if (poll(fds, COUNT(fds), s->walking ? 0 : -1) == 0)
			walk_a_while(s);
		if (fds[1].revents)
			channel_pump(s->channel, 0);
	}
}

static void keep_busy(void *channel)
{
	jailed_busy(channel);
}

static int start(struct server *s, const struct fileserver_setup *setup, struct err *e)
{
	struct rlimit files;
	uint64_t top_id;

	umask(0);
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	s->privileged = geteuid() == 0;
	s->drafts = open(setup->drafts, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (s->drafts < 0)
		return err_set(e, errno, "open %s", setup->drafts);
	/* Root inside may do anything to its own files. */
	if (setup->root_inside && guard_own_users_files(e) < 0)
		return -1;
	if (guard_start(s->guard, &setup->tree, setup->drafts, e) < 0 ||
	    requests_open(s, setup->memory.fd, e) < 0)
		return -1;
	s->root = guard_root(s->guard);
	if (setup->tree.is_overlay)
		overlay_mend(s->root, keep_busy, s->channel);
	errno = find_stat(s, s->root, "", &s->top, &top_id);
	if (errno)
		return err_set(e, errno, "look at the directory");
	s->top_id = top_id;
	s->events.round = 1;
	watches_open(&s->events.watches);
	inodes_init(&s->inodes, on_freeing, s);
	return 0;
}

/* A server that replaces another finds the mount there, and must not answer a call without it. */
static void on_setup(void *arg, struct message *m)
{
	struct server *s = arg;
	struct err e;

	s->setup = mem_take(&m->body);
	if (start(s, s->setup, &e) < 0)
		jailed_fail(s->channel, &e);
	jailed_begin(s->channel);
	s->walking = true;
	mount_if_sent(s);
}

static void on_rule(void *s, struct message *m)
{
	guard_receive(((struct server *)s)->guard, m);
}

static void on_settle(void *arg, struct message *m)
{
	struct server *s = arg;
	enum sandbox_moment moment = ((struct guard_settle *)m->body)->moment;

	if (!mount_if_sent(s)) {
		channel_reply(s->channel, m->call, MESSAGE(guard_settled, 0));
		return;
	}
	if (moment == MOMENT_ENDING)
		requests_stop_waiting(s);
	/* A program does not wait for the server when it closes a file. */
	for (int i = 0; i < BACKLOG_MAX && requests_take(s); i++)
		continue;
	drafts_settle(s);
	events_drain(s);
	if (moment == MOMENT_FROZEN)
		files_freeze(s);
	if (moment == MOMENT_THAWING) {
		events_catch_up(s);
		files_thaw(s);
	}
	s->settling = m->call;
}

static void on_refuse(void *s, UNUSED struct message *m)
{
	requests_fail(s, WAIT_USER, EPERM);
}

static void on_heard(void *s)
{
	((struct server *)s)->active = false;
}

static void on_closed(void *s, UNUSED const struct err *why)
{
	((struct server *)s)->closed = true;
}

static bool awaits_drops(const struct server *s)
{
	return s->settling || requests_waiting(s, WAIT_CACHE) || s->events.changed.count;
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
	requests_retry(s, WAIT_REPLAY);
	requests_retry_opens(s);
	if (!awaits_drops(s) || requests_cache_busy(s, 0))
		return;
	events_report(s);
	requests_retry(s, WAIT_CACHE);
	if (s->settling)
		channel_reply(s->channel, s->settling, MESSAGE(guard_settled, 0));
	s->settling = 0;
}

static void take_requests(struct server *s)
{
	if (!s->active)
		channel_send(s->channel, MESSAGE(guard_active, 0));
	s->active = true;
	for (int i = 0; i < BURST && !s->unlocked && requests_take(s); i++)
		continue;
}

static void serve(struct server *s)
{
	enum { DEVICE, CHANNEL, EVENTS, THREADS };
	int64_t rest_until = 0, poll_at = 0;

	for (resume(s); !s->closed; resume(s)) {
		int resting = clock_left(rest_until);
		bool polling = requests_waiting(s, WAIT_LOCK) || requests_waiting(s, WAIT_REPLAY) ||
			       (awaits_drops(s) && requests_waiting(s, WAIT_USER));
		struct pollfd fds[] = {
			[DEVICE] = { s->device, POLLIN, 0 },
			[CHANNEL] = { channel_fd(s->channel), POLLIN, 0 },
			[EVENTS] = { resting ? -1 : s->events.watches.fd, POLLIN, 0 },
			[THREADS] = { threads_fd(s->threads), POLLIN, 0 },
		};
		int patience = s->walking ? 1 : resting ? resting : polling ? LOCK_POLL_MS : -1;

		if (patience < 0 && s->drafts_due)
			patience = clock_left(s->drafts_due);
		if (poll(fds, COUNT(fds), patience) == 0)
			walk_a_while(s);
		if (s->drafts_due && !clock_left(s->drafts_due))
			drafts_settle(s);
		if (fds[EVENTS].revents) {
			events_drain(s);
			rest_until = clock_ms() + EVENT_REST_MS;
		}
		if (fds[DEVICE].revents)
			take_requests(s);
		if (fds[CHANNEL].revents)
			channel_pump(s->channel, 0);
		if (fds[THREADS].revents)
			eventfd_read(fds[THREADS].fd, &(eventfd_t){ 0 });
		if (polling && !clock_left(poll_at)) {
			s->unlocked = true;
			poll_at = clock_ms() + LOCK_POLL_MS;
		}
	}
}

/* It ends once the filesystem is unmounted or the supervisor has gone. */
int main(UNUSED int argc, char *argv[])
{
	static const struct handler handlers[] = { GUARD_HANDLERS(on_rule),
						   { fileserver_setup_layout, on_setup },
						   { guard_settle_layout, on_settle },
						   { fileserver_refuse_layout, on_refuse },
						   { 0 } };
	static const struct channel_owner owner = { handlers, on_closed, NULL, on_heard };
	static struct server s;

	s.channel = jailed_connect(argv, &owner, &s);
	s.guard = guard_new(s.channel, &(struct guard_hooks){ on_retry, on_stale, &s });
	while (!s.setup && !s.closed)
		channel_pump(s.channel, -1);
	if (!s.closed)
		await_mount(&s);
	if (!s.closed)
		serve(&s);
	_exit(0);
}
