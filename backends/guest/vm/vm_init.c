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

#include "backends/guest/vm/guest_sync.h"
#include "backends/guest/vm/layer_archive.h"
#include "base/fd.h"
#include "base/mem.h"

enum { NEARLY_NOTHING = 1 << 20, READS_MAX = 32 };

struct vm_init {
	enum transport by;
	vm_serve *serve;
	struct guest_sync copies;
	struct machine_setup *setup;
	bool started, full;
	uint64_t layer_stamp; /* As the agent found it. */
};

static int set_up(void *arg, struct message *m, struct err *e)
{
	struct vm_init *s = arg;

	s->setup = mem_take(&m->body);
	for (size_t i = 0; s->setup->disks && i < s->setup->mounts.count; i++) {
		const struct vm_mount *p = &s->setup->mounts.items[i];
		AUTO_FREE char *copy = xasprintf(AT_FILES "%s", p->target);

		vm_mounts_add(&s->copies.mounts, p->kind, p->target, copy);
	}
	guest_sync_begin(&s->copies);
	return network_join(s->setup, e) < 0 ? -1 : root_attach(s->setup, e);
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

static int thaw(struct vm_init *s, const struct barrier *b, struct err *e)
{
	if (freshen(b, e) < 0)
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

static int take_barrier(void *s, const struct barrier *b, struct err *e)
{
	if (b->kind == BARRIER_FREEZE)
		return tasks_freeze(true, e);
	if (b->kind == BARRIER_THAW)
		return thaw(s, b, e);
	return b->kind == BARRIER_LAST ? keep_layer(s, e) : 0;
}

static void check_room(struct vm_init *s)
{
	struct statvfs disk;
	bool full = s->setup->disks && statvfs(AT_LAYER, &disk) == 0 &&
		    disk.f_bavail * disk.f_frsize < NEARLY_NOTHING;

	if (full && !s->full)
		channel_send(s->copies.host, MESSAGE(guest_disk_full, 0));
	s->full = full;
}

static int connect_host(struct vm_init *s, struct err *e)
{
	int fd = boot_connect(s->by, PORT_FILE_CHANNEL, e);

	if (fd < 0)
		return -1;
	guest_sync_connect(&s->copies, fd);
	return 0;
}

static int turn(struct vm_init *s, struct err *e)
{
	struct guest_sync *c = &s->copies;
	struct pollfd fds[GUEST_SYNC_FDS];
	int timeout_ms = guest_sync_poll(c, fds);

	poll(fds, COUNT(fds), timeout_ms);
	/* A virtio port gives a page at a time. */
	if (fds[0].revents)
		guest_sync_receive(c, READS_MAX);
	if (c->failed)
		return -1;
	if (!c->connected)
		return s->by == BY_VSOCK ? connect_host(s, e) : err_set(e, 0, "the host has gone");
	if (c->sync) {
		check_room(s);
		guest_sync_send(c);
	}
	return c->failed ? -1 : 0;
}

/* What the agent has changed so far goes out before the bad news, which ends the machine. */
static void give_up(struct vm_init *s)
{
	struct guest_sync *c = &s->copies;
	struct err ignored;

	if (s->started && tasks_freeze(true, &ignored) == 0)
		for (guest_sync_flush(c); !sync_flushed(c->sync); channel_flush(c->host, -1))
			sync_work(c->sync);
	channel_send(c->host, MESSAGE(guest_failed, c->why.text));
	while (c->connected)
		channel_pump(c->host, -1);
}

int vm_init_run(char **args, vm_serve *serve)
{
	static const struct guest_sync_owner owner = { .set_up = set_up,
						       .barrier = take_barrier,
						       .has_disk = true };
	struct vm_init s = { .serve = serve, .copies = { .owner = &owner, .arg = &s } };
	struct err *why = &s.copies.why;

	if (getpid() != 1 || !args[0] || access("/modules", F_OK) < 0)
		return 2;
	s.by = strcmp(args[0], "vsock") == 0 ? BY_VSOCK : BY_SERIAL;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_IGN);
	umask(0);
	if (boot_kernel(why) == 0 && connect_host(&s, why) == 0) {
		channel_pong(s.copies.host);
		while (turn(&s, why) == 0)
			;
	}
	if (s.copies.connected)
		give_up(&s);
	fprintf(stderr, "bellglass-init: %s\n", why->text);
	tcdrain(STDERR_FILENO);
	return reboot(RB_AUTOBOOT);
}
