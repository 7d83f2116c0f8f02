#include "base/watches.h"

#include <linux/magic.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/fd.h"
#include "base/mem.h"

/* More than the kernel queues, and yet an end to a flood. */
enum { READ_SIZE = 16 << 10, READS_MAX = 512 };

struct owned {
	int number;
	void *owner;
};

static int by_number(const void *a, const void *b)
{
	return ((const struct owned *)a)->number - ((const struct owned *)b)->number;
}

static struct owned *find(const struct watches *w, int number)
{
	struct owned *const *found = tfind(&(struct owned){ number, NULL }, &w->owners, by_number);

	return found ? *found : NULL;
}

static void forget(struct watches *w, int number)
{
	AUTO_FREE struct owned *entry = find(w, number);

	if (entry)
		tdelete(entry, &w->owners, by_number);
}

void watches_open(struct watches *w)
{
	*w = (struct watches){ .fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
}

void watches_close(struct watches *w)
{
	fd_drop(&w->fd);
	tdestroy(mem_take(&w->owners), free);
}

int watches_add(struct watches *w, int fd, uint32_t events)
{
	char path[32];

	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	return watches_add_path(w, path, events);
}

int watches_add_path(struct watches *w, const char *path, uint32_t events)
{
	return inotify_add_watch(w->fd, path, events);
}

void watches_set_owner(struct watches *w, int number, void *owner)
{
	struct owned *entry = find(w, number), fresh = { number, owner };

	if (entry)
		entry->owner = owner;
	else if (!tsearch(xmemdup(&fresh, sizeof fresh), &w->owners, by_number))
		abort();
}

void *watches_owner(const struct watches *w, int number)
{
	const struct owned *entry = find(w, number);

	return entry ? entry->owner : NULL;
}

void watches_remove(struct watches *w, int number)
{
	if (number > 0 && w->fd >= 0)
		inotify_rm_watch(w->fd, number);
	forget(w, number);
}

static bool same_name(const struct inotify_event *a, const struct inotify_event *b)
{
	return a->wd == b->wd && a->len && b->len && strcmp(a->name, b->name) == 0;
}

static void hand_over(struct watches *w, const char *at, const char *end, watch_fn *take, void *arg)
{
	while (at < end) {
		const struct inotify_event *raw = (const void *)at;

		at += sizeof *raw + raw->len;
		struct watch_event event = { watches_owner(w, raw->wd), raw->wd, raw->mask,
					     raw->len ? raw->name : NULL,
					     at < end && same_name(raw, (const void *)at) };

		if (event.owner || raw->mask & IN_Q_OVERFLOW)
			take(arg, &event);
		if (raw->mask & IN_IGNORED)
			forget(w, raw->wd);
	}
}

enum watches_drained watches_drain(struct watches *w, watch_fn *take, void *arg)
{
	_Alignas(struct inotify_event) char events[READ_SIZE];

	for (int i = 0; i < READS_MAX; i++) {
		ssize_t size = w->fd < 0 ? 0 : read(w->fd, events, sizeof events);

		if (size <= 0)
			return i ? WATCHES_DRAINED : WATCHES_QUIET;
		hand_over(w, events, events + size, take, arg);
	}
	return WATCHES_FLOODED;
}

bool watches_miss_changes(int fd)
{
	static const uint32_t shared[] = { NFS_SUPER_MAGIC,  SMB2_SUPER_MAGIC, CIFS_SUPER_MAGIC,
					   FUSE_SUPER_MAGIC, V9FS_MAGIC,       CEPH_SUPER_MAGIC,
					   AFS_FS_MAGIC };
	struct statfs fs;

	for (size_t i = 0; i < COUNT(shared) && (i || fstatfs(fd, &fs) == 0); i++)
		if ((uint32_t)fs.f_type == shared[i])
			return true;
	return false;
}
