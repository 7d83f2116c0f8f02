#include "backends/guest/vm/vm_init.h"

#include <fcntl.h>
#include <linux/random.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/reboot.h>
#include <sys/statvfs.h>
#include <termios.h>
#include <time.h>

#include "backends/filesync/sync.h"
#include "backends/guest/vm/layer_archive.h"
#include "base/fd.h"
#include "base/mem.h"

enum { NEARLY_NOTHING = 1 << 20, READS_MAX = 32 };

struct vm_init {
	enum transport by;
	vm_serve *serve;
	struct channel *host;
	bool connected;
	struct machine_setup *setup;
	struct vm_mounts copied;
	struct sync *sync;
	bool started, full;
	uint64_t layer_stamp; /* As the agent found it. */

	bool owing; /* The answer to this barrier. */
	struct barrier barrier;

	bool failed;
	struct err why;
};

static void on_news(void *arg, enum sync_news what, const char *path, int error)
{
	struct vm_init *s = arg;

	if (what == SYNC_KEPT_BOTH)
		channel_send(s->host, MESSAGE(guest_kept_both, path));
	/* Going on with a stale copy would let the agent undo the host's change unawares. */
	if (what != SYNC_UNSTORED || s->failed)
		return;
	s->failed = true;
	if (error == ENOSPC)
		err_set(&s->why, 0, "its disk is full, with no room for %s; raise --disk", path);
	else
		err_set(&s->why, error, "store %s", path);
}

static void on_setup(void *arg, struct message *m)
{
	struct vm_init *s = arg;

	s->setup = mem_take(&m->body);
	for (size_t i = 0; s->setup->disks && i < s->setup->mounts.count; i++) {
		const struct vm_mount *p = &s->setup->mounts.items[i];
		AUTO_FREE char *copy = xasprintf(AT_FILES "%s", p->target);

		vm_mounts_add(&s->copied, p->kind, p->target, copy);
	}
	s->sync = sync_new(&(struct sync_options){
		.mounts = &s->copied, .channel = s->host, .news = on_news, .arg = s });
	s->failed = network_join(s->setup, &s->why) < 0 || root_attach(s->setup, &s->why) < 0;
}

/* Many machines start from one snapshot, and each pause stops the clock. */
static int freshen(const struct barrier *b, struct err *e)
{
	AUTO_FD int pool = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
	struct timespec now = { b->now_ms / 1000, b->now_ms % 1000 * 1000000 };
	struct {
		int bits, size;
		uint8_t bytes[BARRIER_SEED];
	} entropy = { 8 * BARRIER_SEED, BARRIER_SEED, { 0 } };

	memcpy(entropy.bytes, b->seed, BARRIER_SEED);
	if (ioctl(pool, RNDADDENTROPY, &entropy) < 0 || ioctl(pool, RNDRESEEDCRNG) < 0)
		return err_set(e, errno, "reseed its random numbers");
	return clock_settime(CLOCK_REALTIME, &now) < 0 ? err_set(e, errno, "set its clock") : 0;
}

static int thaw(struct vm_init *s, struct err *e)
{
	if (freshen(&s->barrier, e) < 0)
		return -1;
	if (s->started)
		return tasks_freeze(false, e);
	s->started = true;
	if (tasks_start(s->setup, s->by, s->serve, e) < 0)
		return -1;
	s->layer_stamp = layer_archive_stamp(AT_UPPER);
	return 0;
}

static int keep_layer(const struct vm_init *s, struct err *e)
{
	if (tasks_freeze(true, e) < 0)
		return -1;
	if (layer_archive_stamp(AT_UPPER) == s->layer_stamp)
		return 0;
	return layer_archive_pack(AT_UPPER, AT_ARCHIVE, e);
}

static void on_barrier(void *arg, struct message *m)
{
	struct vm_init *s = arg;

	if (s->failed)
		return;
	s->barrier = *(struct barrier *)m->body;
	s->owing = true;
	s->failed = (s->barrier.kind == BARRIER_FREEZE && tasks_freeze(true, &s->why) < 0) ||
		    (s->barrier.kind == BARRIER_THAW && thaw(s, &s->why) < 0) ||
		    (s->barrier.kind == BARRIER_LAST && keep_layer(s, &s->why) < 0);
	sync_hold(s->sync, false);
	sync_flush(s->sync);
}

static void on_file(void *arg, struct message *m)
{
	struct vm_init *s = arg;

	if (s->failed || sync_receive(s->sync, m) == 0)
		return;
	s->failed = true;
	err_set(&s->why, errno, "take the host's files");
}

static void on_closed(void *s, UNUSED const struct err *why)
{
	((struct vm_init *)s)->connected = false;
}

static void check_room(struct vm_init *s)
{
	struct statvfs disk;
	bool full = s->setup->disks && statvfs(AT_LAYER, &disk) == 0 &&
		    disk.f_bavail * disk.f_frsize < NEARLY_NOTHING;

	if (full && !s->full)
		channel_send(s->host, MESSAGE(guest_disk_full, 0));
	s->full = full;
}

static void send_changes(struct vm_init *s)
{
	check_room(s);
	sync_work(s->sync);
	if (!s->owing || !sync_flushed(s->sync))
		return;
	channel_send(s->host, MESSAGE(barrier_passed, s->barrier.number));
	sync_hold(s->sync, s->barrier.kind == BARRIER_FREEZE);
	s->owing = false;
}

static int connect_host(struct vm_init *s, struct err *e)
{
	static const struct handler handlers[] = {
		SYNC_HANDLERS(on_file),
		{ barrier_layout, on_barrier },
		{ machine_setup_layout, on_setup },
		{ 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	int fd = boot_connect(s->by, PORT_FILE_CHANNEL, e);

	if (fd < 0)
		return -1;
	if (s->host)
		channel_move(s->host, fd, fcntl(fd, F_DUPFD_CLOEXEC, 3));
	else
		s->host = channel_over(fd, fcntl(fd, F_DUPFD_CLOEXEC, 3), &owner, s);
	s->connected = true;
	return 0;
}

static int turn(struct vm_init *s, struct err *e)
{
	struct pollfd fds[] = { { channel_fd(s->host), POLLIN, 0 },
				{ s->sync ? sync_fd(s->sync) : -1, POLLIN, 0 } };

	poll(fds, COUNT(fds), s->sync ? sync_timeout(s->sync) : -1);
	/* A virtio port gives a page at a time. */
	for (int i = 0; fds[0].revents && i < READS_MAX; i++)
		if (channel_pump(s->host, 0) < 0)
			break;
	if (s->failed)
		return -1;
	if (!s->connected)
		return s->by == BY_VSOCK ? connect_host(s, e) : err_set(e, 0, "the host has gone");
	if (s->sync)
		send_changes(s);
	return s->failed ? -1 : 0;
}

/* What the agent has changed so far goes out before the bad news, which ends the machine. */
static void give_up(struct vm_init *s)
{
	struct err ignored;

	if (s->started && tasks_freeze(true, &ignored) == 0) {
		sync_hold(s->sync, false);
		for (sync_flush(s->sync); !sync_flushed(s->sync); channel_flush(s->host, -1))
			sync_work(s->sync);
	}
	channel_send(s->host, MESSAGE(guest_failed, s->why.text));
	while (s->connected)
		channel_pump(s->host, -1);
}

int vm_init_run(char **args, vm_serve *serve)
{
	struct vm_init s = { 0 };

	if (getpid() != 1 || !args[0] || access("/modules", F_OK) < 0)
		return 2;
	s.serve = serve;
	s.by = strcmp(args[0], "vsock") == 0 ? BY_VSOCK : BY_SERIAL;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_IGN);
	umask(0);
	if (boot_kernel(&s.why) == 0 && connect_host(&s, &s.why) == 0) {
		channel_pong(s.host);
		while (turn(&s, &s.why) == 0)
			;
	}
	if (s.connected)
		give_up(&s);
	fprintf(stderr, "bellglass-init: %s\n", s.why.text);
	tcdrain(STDERR_FILENO);
	return reboot(RB_AUTOBOOT);
}
