#include <limits.h>
#include <string.h>

#include "backends/filesync/private.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

enum {
	SOON_MS = 15,   /* Lets the steps of one save come together. */
	GONE_MS = 1000, /* In a guest, lets what was moved away for a moment come back. */
	LATE_MS = 2000,
	BACKLOG = 256 << 10,
	STEPS = 256, /* Between two looks at what is coming in. */
	PATHS_MAX = 4 << 20,
};

void sync_tell(const struct sync *s, enum sync_news what, const char *path, int error)
{
	s->with.news(s->with.arg, what, path, error);
}

static bool busy(const struct sync *s)
{
	return !TAILQ_EMPTY(&s->soon) || !TAILQ_EMPTY(&s->gone);
}

void sync_mark(struct sync *s, struct record *r)
{
	if (TAILQ_EMPTY(&s->soon) && s->out.fd < 0)
		s->soon_at = clock_ms() + SOON_MS;
	s->waiting += r->queue != &s->soon;
	record_queue(r, &s->soon);
}

void sync_force(struct sync *s, struct record *r)
{
	r->forced = true;
	sync_mark(s, r);
}

/* To the host's guard, a deletion and a new file are not the same as a file that has stayed. */
void sync_miss(struct sync *s, struct record *r)
{
	if (TAILQ_EMPTY(&s->gone))
		s->gone_at = clock_ms() + (s->with.host ? 0 : GONE_MS);
	record_queue(r, &s->gone);
}

/* As for a deletion. It sends for as long again before the next pause, so it cannot be starved. */
void sync_await_return(struct sync *s)
{
	if (!clock_left(s->paused_until + GONE_MS))
		s->soon_at = s->paused_until = clock_ms() + GONE_MS;
}

static int until_due(const struct sync *s)
{
	return s->flushing ? 0 : clock_left(TAILQ_EMPTY(&s->soon) ? s->gone_at : s->soon_at);
}

void sync_postpone(struct sync *s, struct record *r)
{
	if (TAILQ_EMPTY(&s->late))
		s->late_at = clock_ms() + LATE_MS;
	if (!r->queue)
		record_queue(r, &s->late);
}

/* No watched directory need hold the top of a mount. */
static void mark_mounts(struct sync *s)
{
	const struct vm_mounts *mounts = s->with.mounts;

	for (size_t i = 0; s->with.host && i < mounts->count; i++)
		if (mounts->items[i].kind <= VM_MOUNT_SHOWN)
			sync_mark(s, sync_index_get(&s->sync_index, mounts->items[i].target));
}

struct sync *sync_new(const struct sync_options *options)
{
	struct sync *s = xcalloc(1, sizeof *s);

	s->with = *options;
	s->out.fd = s->in.fd = -1;
	TAILQ_INIT(&s->soon);
	TAILQ_INIT(&s->gone);
	TAILQ_INIT(&s->late);
	/* Without one, every directory is scanned. */
	s->watches.fd = -1;
	if (options->mounts->count)
		watches_open(&s->watches);
	mark_mounts(s);
	return s;
}

void sync_free(struct sync *s)
{
	apply_abandon(s);
	fd_drop(&s->out.fd);
	watches_close(&s->watches);
	sync_index_free(&s->sync_index);
	free(s);
}

/* A flush must end, so it takes no more events. */
int sync_fd(const struct sync *s)
{
	return s->flushing ? -1 : s->watches.fd;
}

int sync_timeout(const struct sync *s)
{
	if (channel_backlog(s->with.channel) >= BACKLOG)
		return -1;
	if (s->out.fd >= 0)
		return 0;
	if (s->held)
		return -1;
	if (s->flushing || busy(s))
		return until_due(s);
	return TAILQ_EMPTY(&s->late) ? -1 : clock_left(s->late_at);
}

static void hurry_late(struct sync *s)
{
	while (!TAILQ_EMPTY(&s->late))
		sync_mark(s, TAILQ_FIRST(&s->late));
}

static bool spent(void *arg, struct record *r)
{
	const struct sync *s = arg;

	return !r->agreed.mode && !r->queue && !r->watch && !r->era && r->sent <= s->heard;
}

static bool step(struct sync *s)
{
	if (s->out.fd >= 0) {
		send_more(s);
		return true;
	}
	if (s->held || !busy(s) || until_due(s) > 0)
		return false;
	bool last = TAILQ_EMPTY(&s->soon);
	struct record *r = TAILQ_FIRST(last ? &s->gone : &s->soon);

	record_queue(r, NULL);
	s->visits += !last;
	s->waiting -= !last;
	int64_t due = s->soon_at;

	send_visit(s, r, last);
	s->soon_at = due;
	return true;
}

void sync_work(struct sync *s)
{
	if (!s->flushing)
		notice_events(s);
	if (!s->flushing && !TAILQ_EMPTY(&s->late) && !clock_left(s->late_at))
		hurry_late(s);
	channel_cork(s->with.channel, true);
	for (int i = 0; i < STEPS && channel_backlog(s->with.channel) < BACKLOG && step(s); i++)
		;
	channel_cork(s->with.channel, false);
	if (!busy(s) && s->out.fd < 0)
		s->flushing = false;
	if (s->sync_index.count > 2 * s->swept + 4096) {
		sync_index_sweep(&s->sync_index, spent, s);
		s->swept = s->sync_index.count;
	}
}

void sync_flush(struct sync *s)
{
	notice_events(s);
	hurry_late(s);
	mark_mounts(s);
	s->flushing = true;
}

bool sync_flushed(const struct sync *s)
{
	return !s->flushing;
}

void sync_hold(struct sync *s, bool held)
{
	s->held = held;
	s->flushing &= !held;
}

bool sync_quiet(const struct sync *s)
{
	return s->out.fd < 0;
}

uint32_t sync_remember(struct sync *s)
{
	return ++s->era;
}

struct rewinding {
	struct sync *s;
	uint32_t era;
};

static bool resend(void *arg, struct record *r)
{
	struct rewinding *to = arg;

	if (r->era >= to->era) {
		r->sent = to->s->number + 1;
		r->era = to->s->era;
		sync_force(to->s, r);
	}
	return false;
}

void sync_rewind(struct sync *s, uint32_t era)
{
	apply_abandon(s);
	fd_drop(&s->out.fd);
	sync_index_sweep(&s->sync_index, resend, &(struct rewinding){ s, era });
}

void sync_progress(const struct sync *s, int64_t *done, int64_t *waiting)
{
	*done = s->visits;
	*waiting = s->waiting;
}

static bool tidy(const char *path)
{
	if (*path != '/' || strlen(path) >= PATH_MAX)
		return false;
	for (const char *name = path + 1;; name++) {
		size_t size = strcspn(name, "/");

		if (strspn(name, ".") >= size && size <= 2)
			return false;
		if (text_starts(name, SYNC_TEMPORARY))
			return false;
		name += size;
		if (!*name)
			return true;
	}
}

static void finish_item(struct sync *s, bool whole)
{
	const struct file_item *item = s->in.item;

	if (s->in.fd >= 0 && !s->in.error && ftruncate(s->in.fd, item->size) < 0)
		s->in.error = errno;
	if (whole)
		apply_item(s, item);
	*(s->with.host ? &s->heard : &s->number) = item->number;
	apply_abandon(s);
}

static bool take_item(struct sync *s, struct message *m)
{
	const struct file_item *item = m->body;

	if (s->in.item || item->size < 0 || !tidy(item->path) ||
	    (item->mode && !S_ISREG(item->mode) && !S_ISDIR(item->mode) && !S_ISLNK(item->mode)))
		return false;
	if (s->with.host && S_ISDIR(item->mode) && tidy(item->text))
		move_follow(s, item);
	s->in.item = mem_take(&m->body);
	if (S_ISREG(item->mode))
		apply_begin(s);
	else
		finish_item(s, true);
	return true;
}

static bool take_data(struct sync *s, const struct file_data *data)
{
	if (!s->in.item || data->offset < 0 ||
	    (int64_t)data->bytes.size > s->in.item->size - data->offset)
		return false;
	for (size_t done = 0; s->in.fd >= 0 && !s->in.error && done < data->bytes.size;) {
		ssize_t n = pwrite(s->in.fd, (const char *)data->bytes.data + done,
				   data->bytes.size - done, data->offset + (int64_t)done);

		if (n <= 0)
			s->in.error = n < 0 ? errno : EIO;
		else
			done += (size_t)n;
	}
	return true;
}

static bool take_retry(struct sync *s, const struct file_retry *retry)
{
	if (s->with.host || !tidy(retry->path))
		return false;
	struct record *r = sync_index_get(&s->sync_index, retry->path);

	r->forced = true;
	sync_postpone(s, r);
	return true;
}

static bool take(struct sync *s, struct message *m)
{
	if (strcmp(m->layout->name, "file_item") == 0)
		return take_item(s, m);
	if (strcmp(m->layout->name, "file_data") == 0)
		return take_data(s, m->body);
	if (strcmp(m->layout->name, "file_retry") == 0)
		return take_retry(s, m->body);
	if (!s->in.item)
		return false;
	finish_item(s, ((struct file_done *)m->body)->whole);
	return true;
}

int sync_receive(struct sync *s, struct message *m)
{
	bool room = s->sync_index.count <= PATHS_MAX;

	if (room && take(s, m))
		return 0;
	errno = room ? EPROTO : E2BIG;
	return -1;
}
