/* Nothing can be mounted in a pod, so each copy lies at its own path, on one of the volumes. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/filesync/sync.h"
#include "backends/guest/pod/private.h"
#include "backends/guest/vm/vm_init.h"
#include "base/fd.h"
#include "base/mem.h"

enum { READS_MAX = 8, UNREAD_MAX = 10 };

struct files {
	struct channel *channel, *host;
	struct freeze *freeze;
	struct vm_mounts copied;
	struct sync *sync;
	bool sealed, closed;
	unsigned unread;

	bool owing; /* The answer to this barrier. */
	struct barrier barrier;

	bool failed, told;
	struct err why;
};

static void on_news(void *arg, enum sync_news what, const char *path, int error)
{
	struct files *f = arg;

	if (what == SYNC_KEPT_BOTH)
		channel_send(f->channel, MESSAGE(guest_kept_both, path));
	if (what == SYNC_UNREAD && f->unread++ < UNREAD_MAX)
		channel_send(f->host, MESSAGE(pod_unread, path, error));
	/* Going on with a stale copy would let the agent undo the host's change unawares. */
	if (what == SYNC_UNSTORED && !f->failed)
		f->failed = err_set(&f->why, error, "store %s", path);
}

static int place(const struct vm_mount *m, struct err *e)
{
	AUTO_FREE char *parent = xstrndup(m->target, (size_t)(strrchr(m->target, '/') - m->target));

	if (m->kind == VM_MOUNT_APART)
		return 0;
	if (*parent && boot_make_dirs(parent, e) < 0)
		return -1;
	if (m->kind == VM_MOUNT_TMPFS && mkdir(m->target, 0755) < 0 && errno != EEXIST)
		return err_set(e, errno, "make %s", m->target);
	if (m->kind == VM_MOUNT_LINK && symlink(m->source, m->target) < 0 && errno != EEXIST)
		return err_set(e, errno, "link %s", m->target);
	return 0;
}

static void on_setup(void *arg, struct message *m)
{
	const struct vm_mounts *mounts = &((struct machine_setup *)m->body)->mounts;
	struct files *f = arg;

	for (const struct vm_mount *p = mounts->items; p < mounts->items + mounts->count; p++) {
		vm_mounts_add(&f->copied, p->kind, p->target, p->target);
		f->failed = f->failed || place(p, &f->why) < 0;
	}
	f->sync = sync_new(&(struct sync_options){
		.mounts = &f->copied, .channel = f->channel, .news = on_news, .arg = f });
}

/* The host takes no change to these. That a write fails is kinder than that it is dropped. */
static void seal_shown(struct files *f)
{
	const struct vm_mounts *mounts = &f->copied;
	struct stat st;

	f->sealed = true;
	for (const struct vm_mount *p = mounts->items; p < mounts->items + mounts->count; p++)
		if (p->kind == VM_MOUNT_SHOWN && lstat(p->target, &st) == 0 && !S_ISLNK(st.st_mode))
			chmod(p->target, st.st_mode & 0555);
}

static void on_barrier(void *arg, struct message *m)
{
	struct files *f = arg;

	if (f->failed)
		return;
	f->barrier = *(struct barrier *)m->body;
	f->owing = true;
	if (f->barrier.kind == BARRIER_FREEZE)
		freeze_tasks(f->freeze);
	if (f->barrier.kind == BARRIER_THAW && !f->sealed)
		seal_shown(f);
	if (f->barrier.kind == BARRIER_THAW)
		freeze_thaw(f->freeze);
	sync_hold(f->sync, false);
	sync_flush(f->sync);
}

static void on_file(void *arg, struct message *m)
{
	struct files *f = arg;

	if (!f->failed && sync_receive(f->sync, m) < 0)
		f->failed = err_set(&f->why, errno, "take the host's files");
}

static void on_closed(void *f, UNUSED const struct err *why)
{
	((struct files *)f)->closed = true;
}

struct files *files_new(int sock, struct channel *host, struct freeze *freeze)
{
	static const struct handler handlers[] = {
		SYNC_HANDLERS(on_file),
		{ barrier_layout, on_barrier },
		{ machine_setup_layout, on_setup },
		{ 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	struct files *f = xcalloc(1, sizeof *f);

	f->channel = channel_over(sock, fcntl(sock, F_DUPFD_CLOEXEC, 3), &owner, f);
	f->host = host;
	f->freeze = freeze;
	return f;
}

static bool is_syncing(const struct files *f)
{
	return f->sync && !f->closed && !f->told;
}

int files_poll(const struct files *f, struct pollfd fds[FILES_FDS])
{
	fds[0] = (struct pollfd){ f->closed ? -1 : channel_fd(f->channel), POLLIN, 0 };
	fds[1] = (struct pollfd){ is_syncing(f) ? sync_fd(f->sync) : -1, POLLIN, 0 };
	return is_syncing(f) ? sync_timeout(f->sync) : -1;
}

void files_hurry(struct files *f)
{
	if (is_syncing(f) && (f->owing || f->barrier.kind != BARRIER_FREEZE))
		sync_flush(f->sync);
}

/* What the agent has changed so far goes out before the bad news, which ends the session. */
static void give_up(struct files *f)
{
	if (!f->freeze->for_good) {
		f->freeze->for_good = true;
		freeze_tasks(f->freeze);
		sync_hold(f->sync, false);
		sync_flush(f->sync);
	} else if (sync_flushed(f->sync)) {
		channel_send(f->channel, MESSAGE(guest_failed, f->why.text));
		f->told = true;
	}
}

void files_work(struct files *f, const struct pollfd fds[FILES_FDS])
{
	for (int i = 0; fds[0].revents && i < READS_MAX; i++)
		if (channel_pump(f->channel, 0) < 0)
			break;
	if (!is_syncing(f))
		return;
	if (fds[0].revents || fds[1].revents || sync_timeout(f->sync) == 0)
		sync_work(f->sync);
	if (f->failed) {
		give_up(f);
	} else if (f->owing && sync_flushed(f->sync)) {
		channel_send(f->channel, MESSAGE(barrier_passed, f->barrier.number));
		sync_hold(f->sync, f->barrier.kind == BARRIER_FREEZE);
		f->owing = false;
	}
}
