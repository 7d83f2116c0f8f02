/* Nothing can be mounted in a pod, so each copy lies at its own path, on one of the volumes. */
#include <string.h>
#include <sys/stat.h>

#include "backends/guest/pod/private.h"
#include "backends/guest/vm/vm_init.h"
#include "base/fd.h"
#include "base/mem.h"

enum { READS_MAX = 8, UNREAD_MAX = 10 };

struct files {
	struct guest_sync copies;
	struct channel *host;
	struct freeze *freeze;
	unsigned unread;
	bool sealed, told;
};

static void on_unread(void *arg, const char *path, int error)
{
	struct files *f = arg;

	if (f->unread++ < UNREAD_MAX)
		channel_send(f->host, MESSAGE(pod_unread, path, error));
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

static int set_up(void *f, struct message *m, struct err *e)
{
	const struct vm_mounts *mounts = &((struct machine_setup *)m->body)->mounts;
	struct guest_sync *c = &((struct files *)f)->copies;
	int result = 0;

	for (const struct vm_mount *p = mounts->items; p < mounts->items + mounts->count; p++) {
		vm_mounts_add(&c->mounts, p->kind, p->target, p->target);
		result = result < 0 ? -1 : place(p, e);
	}
	guest_sync_begin(c);
	return result;
}

/* The host takes no change to these. That a write fails is kinder than that it is dropped. */
static void seal_shown(struct files *f)
{
	const struct vm_mounts *mounts = &f->copies.mounts;
	struct stat st;

	f->sealed = true;
	for (const struct vm_mount *p = mounts->items; p < mounts->items + mounts->count; p++)
		if (p->kind == VM_MOUNT_SHOWN && lstat(p->target, &st) == 0 && !S_ISLNK(st.st_mode))
			chmod(p->target, st.st_mode & 0555);
}

static int take_barrier(void *arg, const struct barrier *b, UNUSED struct err *e)
{
	struct files *f = arg;

	if (b->kind == BARRIER_FREEZE)
		freeze_tasks(f->freeze);
	if (b->kind == BARRIER_THAW && !f->sealed)
		seal_shown(f);
	if (b->kind == BARRIER_THAW)
		freeze_thaw(f->freeze);
	return 0;
}

struct files *files_new(int sock, struct channel *host, struct freeze *freeze)
{
	static const struct guest_sync_owner owner = { .set_up = set_up,
						       .barrier = take_barrier,
						       .unread = on_unread };
	struct files *f = xcalloc(1, sizeof *f);

	*f = (struct files){ .copies = { .owner = &owner, .arg = f },
			     .host = host,
			     .freeze = freeze };
	guest_sync_connect(&f->copies, sock);
	return f;
}

static bool is_syncing(const struct files *f)
{
	return f->copies.sync && f->copies.connected && !f->told;
}

int files_poll(const struct files *f, struct pollfd fds[GUEST_SYNC_FDS])
{
	int timeout_ms = guest_sync_poll(&f->copies, fds);

	if (f->told)
		fds[1].fd = -1;
	return f->told ? -1 : timeout_ms;
}

void files_hurry(struct files *f)
{
	if (is_syncing(f) && (f->copies.owing || f->copies.barrier.kind != BARRIER_FREEZE))
		sync_flush(f->copies.sync);
}

/* What the agent has changed so far goes out before the bad news, which ends the session. */
static void give_up(struct files *f)
{
	if (!f->freeze->for_good) {
		f->freeze->for_good = true;
		freeze_tasks(f->freeze);
		guest_sync_flush(&f->copies);
	} else if (sync_flushed(f->copies.sync)) {
		channel_send(f->copies.host, MESSAGE(guest_failed, f->copies.why.text));
		f->told = true;
	}
}

void files_work(struct files *f, const struct pollfd fds[GUEST_SYNC_FDS])
{
	if (fds[0].revents)
		guest_sync_receive(&f->copies, READS_MAX);
	if (!is_syncing(f))
		return;
	if (fds[0].revents || fds[1].revents || sync_timeout(f->copies.sync) == 0)
		guest_sync_send(&f->copies);
	if (f->copies.failed)
		give_up(f);
}
