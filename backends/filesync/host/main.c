/* bellglass-disksync: the host's end of a file channel. All that the guest sends is hostile. */
#include <fcntl.h>
#include <poll.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "backends/filesync/host/ledger.h"
#include "backends/filesync/host/messages.h"
#include "backends/filesync/sync.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "base/paths.h"

enum { PROGRESS_MS = 100, NOTICES_MAX = 50, READS_MAX = 8, FAREWELL_MS = 1000 };

struct host {
	struct channel *supervisor, *guest;
	struct disk_sync_setup *setup;
	struct sync *sync;
	bool gone; /* The guest's stream has ended. */

	struct buf orders; /* The kinds of the barriers that follow this one, a byte each. */
	struct barrier barrier;
	uint32_t answered;
	bool unsent, frozen;
	int64_t progress_at;

	unsigned notices;
	bool told[SYNC_UNWATCHED + 1]; /* Since the last barrier. */
	bool scanning;
};

enum severity { NOTICE, FATAL };

PRINTF(3, 4) static void say(struct host *h, enum severity severity, const char *fmt, ...)
{
	struct disk_sync_notice notice = { .fatal = severity == FATAL };
	va_list args;

	va_start(args, fmt);
	vsnprintf(notice.text, sizeof notice.text, fmt, args);
	va_end(args);
	channel_send(h->supervisor, MESSAGE_AT(disk_sync_notice, &notice));
	if (notice.fatal) {
		channel_flush(h->supervisor, FAREWELL_MS);
		_exit(1);
	}
}

static void on_news(void *arg, enum sync_news what, const char *path, int error)
{
	struct host *h = arg;

	if (what == SYNC_UNWATCHED ? h->scanning : what != SYNC_KEPT_BOTH && h->told[what])
		return;
	h->told[what] = true;
	h->scanning |= what == SYNC_UNWATCHED;
	if (what == SYNC_KEPT_BOTH && ++h->notices > NOTICES_MAX)
		return;
	if (paths_within(path, h->setup->workspace) && strcmp(path, h->setup->workspace) != 0)
		path += strlen(h->setup->workspace) + 1;
	if (what == SYNC_KEPT_BOTH)
		say(h, NOTICE, "a file changed on both sides; the guest's version is %.400s", path);
	else if (what == SYNC_PROTECTED)
		say(h, NOTICE, "%.400s is protected, so the guest's change was dropped", path);
	else if (what == SYNC_UNSTORED)
		say(h, NOTICE, "the guest's change to %.400s is not saved on the host: %s", path,
		    strerror(error));
	else if (what == SYNC_UNREAD)
		say(h, NOTICE, "%.400s is not copied to the guest: %s", path, strerror(error));
	else
		say(h, NOTICE,
		    "some directories cannot be watched, so host edits there take two seconds to "
		    "reach the guest; raise fs.inotify.max_user_watches");
}

static void on_busy(void *h)
{
	jailed_busy(((struct host *)h)->supervisor);
}

static void on_passed(void *arg, struct message *m)
{
	const struct barrier_passed *passed = m->body;
	struct host *h = arg;

	if (passed->number <= h->answered || passed->number > h->barrier.number - h->unsent)
		return;
	h->answered = passed->number;
	h->frozen = h->answered == h->barrier.number && h->barrier.kind == BARRIER_FREEZE;
	channel_send(h->supervisor, *m);
}

static void on_failed(void *h, struct message *m)
{
	say(h, FATAL, "the guest gave up: %.500s", ((struct guest_failed *)m->body)->why);
}

static void on_kept_both(void *h, struct message *m)
{
	on_news(h, SYNC_KEPT_BOTH, ((struct guest_kept_both *)m->body)->path, 0);
}

static void on_full(void *arg, UNUSED struct message *m)
{
	struct host *h = arg;

	if (++h->notices <= NOTICES_MAX)
		say(h, NOTICE,
		    "the guest's disk is full; delete something in it, or start "
		    "again with a larger --disk");
}

static void refuse_nonsense(struct host *h)
{
	say(h, FATAL, "the guest sent nonsense on its file channel");
}

/* Once frozen it touches no file, and an honest guest sends none. */
static void on_file(void *arg, struct message *m)
{
	struct host *h = arg;

	if (!h->frozen && sync_receive(h->sync, m) == 0)
		return;
	if (!h->frozen && errno == E2BIG)
		say(h, FATAL, "the guest has made more than four million files");
	refuse_nonsense(h);
}

static void on_guest_closed(void *arg, const struct err *why)
{
	struct host *h = arg;

	if (why->code == EPROTO)
		refuse_nonsense(h);
	h->gone = true;
}

static void enter_jail(struct host *h, const struct vm_mounts *mounts)
{
	AUTO_STRV struct strv read = { 0 }, write = { 0 };
	struct err e;

	for (size_t i = 0; i < mounts->count; i++)
		if (mounts->items[i].kind <= VM_MOUNT_SHOWN)
			strv_add(mounts->items[i].kind == VM_MOUNT_SHARED ? &write : &read,
				 mounts->items[i].source);
	if (jail_enter(&(struct jail){ .grants = mounts->count ? JAIL_KEEP_USER : 0,
				       .read = (const char *const *)read.items,
				       .write = (const char *const *)write.items },
		       &e) < 0)
		say(h, FATAL, "%.600s", e.text);
}

/* Where the host keeps its files is none of the guest's business. */
static void set_guest_up(struct host *h)
{
	struct machine_setup told = h->setup->machine;
	AUTO_FREE struct vm_mount *mounts = xcalloc(told.mounts.count + 1, sizeof *mounts);

	for (size_t i = 0; i < told.mounts.count; i++) {
		mounts[i] = told.mounts.items[i];
		if (mounts[i].kind != VM_MOUNT_LINK)
			mounts[i].source = NULL;
	}
	told.mounts.items = mounts;
	channel_send(h->guest, MESSAGE_AT(machine_setup, &told));
}

static void on_setup(void *arg, struct message *m)
{
	static const struct handler handlers[] = {
		SYNC_HANDLERS(on_file),
		{ barrier_passed_layout, on_passed },
		{ guest_failed_layout, on_failed },
		{ guest_kept_both_layout, on_kept_both },
		{ guest_disk_full_layout, on_full },
		{ 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers,
						    .closed = on_guest_closed };
	static const struct vm_mounts none = { 0 };
	struct host *h = arg;

	h->setup = mem_take(&m->body);
	const struct vm_mounts *copied =
		h->setup->machine.disks ? &h->setup->machine.mounts : &none;
	int guest = fd_take(&h->setup->guest.fd);

	umask(0);
	h->guest = channel_over(guest, fcntl(guest, F_DUPFD_CLOEXEC, 3), &owner, h);
	h->sync = sync_new(&(struct sync_options){ true, copied, h->guest, on_news, h, on_busy });
	enter_jail(h, copied);
	jailed_begin(h->supervisor);
	if (h->setup->ledger.fd < 0) {
		set_guest_up(h);
		return;
	}
	h->frozen = true;
	if (ledger_read(h->sync, h->setup->ledger.fd) < 0)
		say(h, FATAL, "the list of the guest's files cannot be read");
	fd_drop(&h->setup->ledger.fd);
}

static void on_order(void *h, struct message *m)
{
	buf_putc(&((struct host *)h)->orders, (char)((struct disk_sync_order *)m->body)->kind);
}

static void on_era(void *arg, struct message *m)
{
	struct host *h = arg;
	struct err e;

	sync_remember(h->sync);
	if (ledger_write(h->sync, ((struct disk_sync_era *)m->body)->ledger.fd) == 0) {
		channel_reply(h->supervisor, m->call, MESSAGE(done, 0));
		return;
	}
	err_set(&e, errno, "list the guest's files");
	channel_refuse(h->supervisor, m->call, &e);
}

static void on_moved(void *arg, struct message *m)
{
	struct disk_sync_moved *moved = m->body;
	struct host *h = arg;
	int guest = fd_take(&moved->guest.fd);

	channel_move(h->guest, guest, fcntl(guest, F_DUPFD_CLOEXEC, 3));
	h->gone = false;
	if (moved->era)
		sync_rewind(h->sync, moved->era);
}

static void begin_barrier(struct host *h)
{
	h->barrier.number++;
	h->barrier.kind = (enum barrier_kind)h->orders.data[0];
	buf_consume(&h->orders, 1);
	h->unsent = true;
	h->frozen = false;
	h->notices = 0;
	memset(h->told, 0, sizeof h->told);
	sync_hold(h->sync, h->barrier.kind == BARRIER_FREEZE);
	if (h->barrier.kind != BARRIER_FREEZE)
		sync_flush(h->sync);
}

static void send_barrier(struct host *h)
{
	if (getrandom(h->barrier.seed, BARRIER_SEED, 0) != BARRIER_SEED)
		say(h, FATAL, "get entropy for the guest: %s", strerror(errno));
	h->barrier.now_ms = clock_wall_ms();
	channel_send(h->guest, MESSAGE_AT(barrier, &h->barrier));
	h->unsent = false;
}

static void report_progress(struct host *h)
{
	int64_t done, waiting;

	if (h->answered == h->barrier.number || clock_left(h->progress_at))
		return;
	h->progress_at = clock_ms() + PROGRESS_MS;
	sync_progress(h->sync, &done, &waiting);
	channel_send(h->supervisor, MESSAGE(disk_sync_progress, done, done + waiting));
}

static void turn(struct host *h)
{
	bool live = !h->gone && !h->frozen, due = h->orders.len && !h->unsent;
	struct pollfd fds[] = { { channel_fd(h->supervisor), POLLIN, 0 },
				{ live ? channel_fd(h->guest) : -1, POLLIN, 0 },
				{ live ? sync_fd(h->sync) : -1, POLLIN, 0 } };

	poll(fds, COUNT(fds), due ? 0 : live ? sync_timeout(h->sync) : -1);
	if (fds[0].revents)
		channel_pump(h->supervisor, 0);
	for (int i = 0; fds[1].revents && i < READS_MAX && !h->frozen; i++)
		if (channel_pump(h->guest, 0) < 0)
			break;
	if (fds[1].revents)
		report_progress(h);
	if (h->orders.len && !h->unsent)
		begin_barrier(h);
	if (h->gone && h->answered < h->barrier.number) {
		h->unsent = false;
		h->answered = h->barrier.number;
		channel_send(h->supervisor, MESSAGE(disk_sync_gone, h->answered));
	}
	if (h->gone || h->frozen)
		return;
	sync_work(h->sync);
	if (h->unsent && sync_flushed(h->sync) && sync_quiet(h->sync))
		send_barrier(h);
}

static void on_closed(UNUSED void *h, UNUSED const struct err *why)
{
	_exit(0);
}

int main(UNUSED int argc, char *argv[])
{
	static const struct handler handlers[] = {
		{ disk_sync_setup_layout, on_setup },
		{ disk_sync_order_layout, on_order },
		{ disk_sync_era_layout, on_era },
		{ disk_sync_moved_layout, on_moved },
		{ 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	struct host h = { 0 };

	h.supervisor = jailed_connect(argv, &owner, &h);
	if (sodium_init() < 0)
		return 1;
	while (!h.sync)
		channel_pump(h.supervisor, -1);
	for (;;)
		turn(&h);
}
