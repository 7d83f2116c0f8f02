/* The file sync's start, its loop, and what the supervisor asks of it. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include "backends/sandbox/sandbox.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "session/filesync/messages.h"
#include "session/filesync/replica.h"

enum {
	BUSY_MS = 100,
	NEWS_MAX = 20,
	CHANGED_SIZE_MAX = 256 << 10,
	ALONE_QUIET_MS = 200,
	ALONE_MS = 3000,
	LOCK_MS = 60000,
	LOCK_PAUSE_MS = 10,
};

struct filesync {
	struct guard *guard;
	struct channel *channel;
	struct replica *replica;
	struct strv changed;
	size_t changed_size;
	bool ready, frozen, alone, done;
	bool active; /* It has sent guard_active since it last heard from the supervisor. */
	int64_t busy_at;
	unsigned told[REPLICA_LEFT_OVER + 1]; /* Since the last barrier. */
	char boot[40];
};

static void on_retry(void *arg)
{
	struct filesync *f = arg;

	if (f->replica)
		replica_retry(f->replica);
}

static void on_stale(void *arg, const char *path)
{
	struct filesync *f = arg;

	if (f->replica)
		replica_stale(f->replica, path);
}

static void on_busy(void *arg, int64_t paths)
{
	struct filesync *f = arg;

	jailed_busy(f->channel);
	if (f->ready || clock_left(f->busy_at))
		return;
	f->busy_at = clock_ms() + BUSY_MS;
	channel_send(f->channel, MESSAGE(filesync_progress, paths));
	if (f->replica && fd_wait(JAILED_SOCKET, POLLRDHUP, 0) > 0)
		replica_cancel(f->replica);
}

/* A failure comes again with each try, so only the first is told. */
static void on_news(void *arg, enum replica_news what, const char *path, int error)
{
	struct filesync *f = arg;
	bool each =
		what == REPLICA_KEPT_BOTH || what == REPLICA_PUT_BACK || what == REPLICA_LEFT_OVER;

	if (f->told[what]++ < (each ? NEWS_MAX : 1))
		channel_send(f->channel, MESSAGE(filesync_news, what, error, path));
}

static void on_changed(void *arg, const char *path)
{
	struct filesync *f = arg;

	f->changed_size += strlen(path) + 1;
	if (f->changed_size <= CHANGED_SIZE_MAX)
		strv_add(&f->changed, path);
}

static void report_changes(struct filesync *f)
{
	if (f->changed.count)
		channel_send(f->channel, MESSAGE(guard_changed, f->changed));
	strv_free(&f->changed);
	f->changed_size = 0;
}

static void on_settle(void *arg, struct message *m)
{
	struct filesync *f = arg;
	enum sandbox_moment moment = ((struct guard_settle *)m->body)->moment;

	if (moment == MOMENT_ENDING) {
		replica_drain(f->replica);
	} else if (!f->frozen || moment != MOMENT_TASK) {
		f->told[REPLICA_KEPT_BOTH] = f->told[REPLICA_PUT_BACK] = 0;
		f->told[REPLICA_NOT_SAVED] = 0;
		replica_flush(f->replica, moment == MOMENT_FROZEN);
		f->frozen = moment == MOMENT_FROZEN;
	}
	report_changes(f);
	channel_reply(f->channel, m->call,
		      MESSAGE(guard_settled, (int64_t)replica_waiting(f->replica)));
}

static void on_mapped(void *f, struct message *m)
{
	const struct strv *paths = &((struct filesync_mapped *)m->body)->paths;

	for (size_t i = 0; i < paths->count; i++)
		replica_mapped(((struct filesync *)f)->replica, paths->items[i]);
}

static void on_discard(void *arg, struct message *m)
{
	struct filesync *f = arg;
	struct err e;

	f->done = true;
	if (replica_discard(f->replica, &e) < 0)
		channel_refuse(f->channel, m->call, &e);
	else
		channel_reply(f->channel, m->call, MESSAGE(done, 0));
}

static void on_rule(void *f, struct message *m)
{
	guard_receive(((struct filesync *)f)->guard, m);
}

static void on_heard(void *f)
{
	((struct filesync *)f)->active = false;
}

static void on_closed(void *f, UNUSED const struct err *why)
{
	((struct filesync *)f)->alone = true;
}

/* True if an event came. */
static bool turn(struct filesync *f, int most_ms)
{
	bool working = f->ready && !f->frozen;
	int watched[] = { -1, -1 }, timeout = working ? replica_timeout(f->replica) : -1;

	if (working)
		replica_fds(f->replica, watched);
	struct pollfd fds[] = {
		{ f->alone ? -1 : channel_fd(f->channel), POLLIN, 0 },
		{ watched[0], POLLIN, 0 },
		{ watched[1], POLLIN, 0 },
	};
	bool idle = poll(fds, COUNT(fds), timeout < 0 ? most_ms : timeout) == 0 && timeout < 0;

	if (fds[0].revents)
		channel_pump(f->channel, 0);
	if (!f->active && (fds[1].revents || timeout >= 0)) {
		channel_send(f->channel, MESSAGE(guard_active, 0));
		f->active = true;
	}
	if (working && !f->frozen && !f->done)
		replica_work(f->replica);
	report_changes(f);
	return !idle;
}

/* The sandbox dies with the supervisor, though not at the same instant. */
static void finish_alone(struct filesync *f)
{
	int64_t deadline = clock_ms() + ALONE_MS;

	/* It was in step when it froze, and a rollback may be half done. */
	if (f->frozen || !f->ready)
		return;
	while (turn(f, ALONE_QUIET_MS) && clock_left(deadline))
		;
	replica_drain(f->replica);
	if (!replica_waiting(f->replica))
		replica_discard(f->replica, &(struct err){ 0 });
}

/* The lock is held for life. The process before may still be saving what it can. */
static int take_lock(struct filesync *f, int own, struct err *e)
{
	int64_t deadline = clock_ms() + LOCK_MS;

	while (file_lock(own, "lock", LOCK_EX | LOCK_NB, e) < 0) {
		if (e->code != EWOULDBLOCK || !clock_left(deadline))
			return -1;
		jailed_busy(f->channel);
		poll(NULL, 0, LOCK_PAUSE_MS);
	}
	return 0;
}

static int start(struct filesync *f, const struct filesync_setup *setup, struct err *e)
{
	AUTO_FD int boot = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	int own = open(setup->own, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (own < 0)
		return err_set(e, errno, "open %s", setup->own);
	if (fd_read_full(boot, f->boot, sizeof f->boot - 1) <= 0)
		return err_set(e, errno, "read /proc/sys/kernel/random/boot_id");
	if (take_lock(f, own, e) < 0)
		return -1;
	/* For a directory that the agent has made read-only. Without it, such files are reported.
	 */
	guard_own_users_files(&(struct err){ 0 });
	prctl(PR_SET_PDEATHSIG, 0);
	if (guard_start(f->guard, &setup->tree, setup->own, e) < 0)
		return -1;
	/* A file may be masked for the sake of another of its names, so all are met first. */
	while (guard_step(f->guard))
		on_busy(f, 0);
	f->replica = replica_new(&(struct replica_options){ .root = guard_root(f->guard),
							    .own = own,
							    .boot = f->boot,
							    .apart = &setup->apart,
							    .uid = setup->uid,
							    .gid = setup->gid,
							    .disk_floor = setup->tree.disk_floor,
							    .relayed = setup->relayed,
							    .takes_over = setup->takes_over,
							    .guard = f->guard,
							    .news = on_news,
							    .changed = on_changed,
							    .busy = on_busy,
							    .arg = f });
	return replica_start(f->replica, e);
}

/* It begins only with a copy, since another process would fail to make one in the same way. */
static void on_setup(void *arg, struct message *m)
{
	struct filesync *f = arg;
	const struct filesync_setup *setup = mem_take(&m->body);
	struct err e;

	if (start(f, setup, &e) < 0)
		jailed_fail(f->channel, &e);
	f->frozen = setup->frozen;
	f->ready = true;
	jailed_begin(f->channel);

	/* Not inotify's own descriptor, whose last close takes many milliseconds. */
	AUTO_FD int changes = epoll_create1(EPOLL_CLOEXEC);

	epoll_ctl(changes, EPOLL_CTL_ADD, replica_changes_fd(f->replica),
		  &(struct epoll_event){ .events = EPOLLIN });
	channel_send(f->channel, MESSAGE(filesync_ready, { changes }));
}

int main(UNUSED int argc, char *argv[])
{
	static const struct handler handlers[] = { GUARD_HANDLERS(on_rule),
						   { filesync_setup_layout, on_setup },
						   { guard_settle_layout, on_settle },
						   { filesync_mapped_layout, on_mapped },
						   { filesync_discard_layout, on_discard },
						   { 0 } };
	static const struct channel_owner owner = { handlers, on_closed, NULL, on_heard };
	struct filesync f = { .busy_at = clock_ms() + BUSY_MS };

	signal(SIGIO, SIG_IGN);
	umask(0);
	f.channel = jailed_connect(argv, &owner, &f);
	f.guard = guard_new(f.channel, &(struct guard_hooks){ on_retry, on_stale, &f });
	while (!f.alone && !f.done)
		turn(&f, -1);
	if (!f.done)
		finish_alone(&f);
	channel_flush(f.channel, ALONE_MS);
	_exit(0);
}
