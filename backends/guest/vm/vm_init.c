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
#include "base/fd.h"
#include "base/mem.h"

enum { NEARLY_NOTHING = 1 << 20 };

struct vm_init {
	enum transport by;
	struct line line;
	struct machine_setup setup;
	struct vm_mounts copied;
	struct sync *sync;
	bool started, full;

	bool owing; /* The answer to this barrier. */
	uint32_t barrier;
	enum barrier_kind kind;

	bool failed;
	struct err why;
};

static void on_news(void *arg, enum sync_news what, const char *path, int error)
{
	struct vm_init *s = arg;
	AUTO_BUF struct buf body = { 0 };

	if (what == SYNC_KEPT_BOTH) {
		wire_text(&body, path);
		line_send(&s->line, LINE_KEPT_BOTH, &body);
	}
	/* Going on with a stale copy would let the agent undo the host's change unawares. */
	if (what != SYNC_UNSTORED || s->failed)
		return;
	s->failed = true;
	if (error == ENOSPC)
		err_set(&s->why, 0, "its disk is full, with no room for %s; raise --disk", path);
	else
		err_set(&s->why, error, "store %s", path);
}

static int take_setup(struct vm_init *s, struct reader *body, struct err *e)
{
	if (s->sync || !setup_read(&s->setup, body))
		return err_set(e, 0, "bellglass-init is from another version; reinstall bellglass");
	for (size_t i = 0; s->setup.disks && i < s->setup.mounts.count; i++) {
		const struct vm_mount *p = &s->setup.mounts.items[i];
		AUTO_FREE char *copy = xasprintf(AT_FILES "%s", p->target);

		vm_mounts_add(&s->copied, p->kind, p->target, copy);
	}
	s->sync = sync_new(&(struct sync_options){
		.mounts = &s->copied, .line = &s->line, .news = on_news, .arg = s });
	return network_join(&s->setup, e) < 0 ? -1 : root_attach(&s->setup, e);
}

/* Many machines start from one snapshot, and each pause stops the clock. */
static int freshen(int64_t now_ms, struct reader seed, struct err *e)
{
	AUTO_FD int pool = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
	struct timespec now = { now_ms / 1000, now_ms % 1000 * 1000000 };
	struct {
		int bits, size;
		uint8_t bytes[LINE_SEED];
	} entropy = { 8 * (int)seed.left, (int)seed.left, { 0 } };

	if (seed.left)
		memcpy(entropy.bytes, seed.at, seed.left);
	if (ioctl(pool, RNDADDENTROPY, &entropy) < 0 || ioctl(pool, RNDRESEEDCRNG) < 0)
		return err_set(e, errno, "reseed its random numbers");
	return clock_settime(CLOCK_REALTIME, &now) < 0 ? err_set(e, errno, "set its clock") : 0;
}

static int thaw(struct vm_init *s, struct reader *body, struct err *e)
{
	int64_t now_ms = line_take_long(body);

	if (freshen(now_ms, reader_field(body, 4, LINE_SEED), e) < 0)
		return -1;
	if (s->started)
		return tasks_freeze(false, e);
	s->started = true;
	return tasks_start(&s->setup, s->by, e);
}

static int take_barrier(struct vm_init *s, struct reader *body, struct err *e)
{
	s->barrier = reader_u32(body);
	s->kind = reader_u32(body);
	s->owing = true;
	if (s->kind == BARRIER_FREEZE && tasks_freeze(true, e) < 0)
		return -1;
	if (s->kind == BARRIER_THAW && thaw(s, body, e) < 0)
		return -1;
	sync_hold(s->sync, false);
	sync_flush(s->sync);
	return 0;
}

static int take(struct vm_init *s, enum line_type type, struct reader *body, struct err *e)
{
	if (type == LINE_SETUP || !s->sync)
		return take_setup(s, body, e);
	if (type == LINE_BARRIER)
		return take_barrier(s, body, e);
	return sync_receive(s->sync, type, body) < 0 ? err_set(e, errno, "take the host's files")
						     : 0;
}

static void check_room(struct vm_init *s)
{
	struct statvfs disk;
	bool full = s->setup.disks && statvfs(AT_LAYER, &disk) == 0 &&
		    disk.f_bavail * disk.f_frsize < NEARLY_NOTHING;

	if (full && !s->full)
		line_send(&s->line, LINE_FULL, NULL);
	s->full = full;
}

static void send_changes(struct vm_init *s)
{
	AUTO_BUF struct buf body = { 0 };

	check_room(s);
	sync_work(s->sync);
	if (!s->owing || !sync_flushed(s->sync))
		return;
	wire_number(&body, s->barrier);
	line_send(&s->line, LINE_BARRIER, &body);
	sync_hold(s->sync, s->kind == BARRIER_FREEZE);
	s->owing = false;
}

static int connect_line(struct vm_init *s, struct err *e)
{
	line_attach(&s->line, -1);
	line_attach(&s->line, boot_connect(s->by, CHANNEL_LINE, e));
	return s->line.fd < 0 ? -1 : 0;
}

static int turn(struct vm_init *s, struct err *e)
{
	enum line_type type;
	struct reader body;

	line_write(&s->line);
	struct pollfd fds[] = { { s->line.fd, line_events(&s->line), 0 },
				{ s->sync ? sync_fd(s->sync) : -1, POLLIN, 0 } };

	poll(fds, COUNT(fds), s->sync ? sync_timeout(s->sync) : -1);
	if (fds[0].revents & ~POLLOUT && line_read(&s->line) < 0)
		return s->by == BY_VSOCK ? connect_line(s, e) : err_set(e, 0, "the host has gone");
	while (!s->failed && line_next(&s->line, &type, &body) > 0)
		if (take(s, type, &body, e) < 0)
			return -1;
	if (s->sync && !s->failed)
		send_changes(s);
	return s->failed ? -1 : 0;
}

static void drain(struct vm_init *s)
{
	while (s->line.out.len && fd_wait(s->line.fd, POLLOUT, -1) == POLLOUT)
		line_write(&s->line);
}

/* What the agent has changed so far goes out before the bad news, which ends the machine. */
static void give_up(struct vm_init *s)
{
	AUTO_BUF struct buf body = { 0 };
	struct err ignored;

	if (s->started && tasks_freeze(true, &ignored) == 0) {
		sync_hold(s->sync, false);
		for (sync_flush(s->sync); !sync_flushed(s->sync); drain(s))
			sync_work(s->sync);
	}
	wire_text(&body, s->why.text);
	line_send(&s->line, LINE_FAILED, &body);
	drain(s);
	while (fd_wait(s->line.fd, POLLIN, -1) > 0 && line_read(&s->line) == 0)
		buf_free(&s->line.in);
}

int vm_init_run(char **args)
{
	struct vm_init s = { .line.fd = -1 };

	if (getpid() != 1 || !args[0] || access("/modules", F_OK) < 0)
		return 2;
	s.by = strcmp(args[0], "vsock") == 0 ? BY_VSOCK : BY_SERIAL;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_IGN);
	umask(0);
	if (boot_kernel(&s.why) == 0 && connect_line(&s, &s.why) == 0) {
		line_send(&s.line, LINE_READY, NULL);
		while (turn(&s, &s.why) == 0)
			;
	}
	if (s.line.fd >= 0)
		give_up(&s);
	fprintf(stderr, "bellglass-init: %s\n", s.why.text);
	tcdrain(STDERR_FILENO);
	return reboot(RB_AUTOBOOT);
}
