/* The disk sync's process. All that comes down the line is hostile. */
#include "backends/filesync/host/disk_sync_process.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "backends/filesync/sync.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/jail.h"
#include "base/mem.h"
#include "base/paths.h"

enum { PROGRESS_MS = 100, NOTICES_MAX = 50 };

struct errand {
	const char *workspace;
	int orders;
	struct line line;
	struct sync *sync;

	struct order barrier; /* The last. */
	bool unsent, unanswered, frozen;
	int64_t progress_at;

	unsigned notices;
	bool told[SYNC_UNWATCHED + 1]; /* Since the last barrier. */
	bool scanning;
};

PRINTF(3, 4) static void say(struct errand *r, enum report_kind what, const char *fmt, ...)
{
	struct report report = { .what = what, .barrier = r->barrier.number };
	va_list args;

	va_start(args, fmt);
	vsnprintf(report.text, sizeof report.text, fmt, args);
	va_end(args);
	sync_progress(r->sync, &report.done, &report.total);
	report.total += report.done;
	fd_send(r->orders, &report, sizeof report, NULL, 0);
	if (what == REPORT_FAILED)
		_exit(1);
}

static void on_news(void *arg, enum sync_news what, const char *path, int error)
{
	struct errand *r = arg;

	if (what == SYNC_UNWATCHED ? r->scanning : what != SYNC_KEPT_BOTH && r->told[what])
		return;
	r->told[what] = true;
	r->scanning |= what == SYNC_UNWATCHED;
	if (what == SYNC_KEPT_BOTH && ++r->notices > NOTICES_MAX)
		return;
	if (paths_within(path, r->workspace) && strcmp(path, r->workspace) != 0)
		path += strlen(r->workspace) + 1;
	if (what == SYNC_KEPT_BOTH)
		say(r, REPORT_NOTICE, "a file changed on both sides; the guest's version is %.400s",
		    path);
	else if (what == SYNC_PROTECTED)
		say(r, REPORT_NOTICE, "%.400s is protected, so the guest's change was dropped",
		    path);
	else if (what == SYNC_UNSTORED)
		say(r, REPORT_NOTICE, "the guest's change to %.400s is not saved on the host: %s",
		    path, strerror(error));
	else if (what == SYNC_UNREAD)
		say(r, REPORT_NOTICE, "%.400s is not copied to the guest: %s", path,
		    strerror(error));
	else
		say(r, REPORT_NOTICE,
		    "some directories cannot be watched, so host edits there take two seconds to "
		    "reach the guest; raise fs.inotify.max_user_watches");
}

static void take_order(struct errand *r)
{
	struct order order;
	int line = -1;
	size_t count = 1;

	if (fd_receive(r->orders, &order, sizeof order, &line, &count) != sizeof order)
		_exit(0);
	if (order.what == ORDER_REMEMBER) {
		sync_remember(r->sync);
	} else if (order.what == ORDER_MOVE) {
		line_attach(&r->line, line);
		if (order.number)
			sync_rewind(r->sync, order.number);
	} else {
		r->barrier = order;
		r->unsent = r->unanswered = true;
		r->frozen = false;
		r->notices = 0;
		memset(r->told, 0, sizeof r->told);
		sync_hold(r->sync, order.kind == BARRIER_FREEZE);
		if (order.kind != BARRIER_FREEZE)
			sync_flush(r->sync);
	}
}

static void send_barrier(struct errand *r)
{
	AUTO_BUF struct buf body = { 0 };
	char seed[LINE_SEED];

	if (getrandom(seed, sizeof seed, 0) != sizeof seed)
		say(r, REPORT_FAILED, "get entropy for the guest: %s", strerror(errno));
	wire_number(&body, r->barrier.number);
	wire_number(&body, r->barrier.kind);
	line_long(&body, clock_wall_ms());
	wire_field(&body, seed, sizeof seed);
	line_send(&r->line, LINE_BARRIER, &body);
	r->unsent = false;
}

static void take_barrier(struct errand *r, struct reader *body)
{
	if (!r->unanswered || r->unsent || reader_u32(body) != r->barrier.number)
		return;
	r->unanswered = false;
	r->frozen = r->barrier.kind == BARRIER_FREEZE;
	say(r, REPORT_PASSED, "%s", "");
}

static int take(struct errand *r, enum line_type type, struct reader *body)
{
	AUTO_FREE char *text =
		type == LINE_FAILED || type == LINE_KEPT_BOTH ? wire_take_text(body) : NULL;

	if (type == LINE_BARRIER)
		take_barrier(r, body);
	else if (type == LINE_FAILED)
		say(r, REPORT_FAILED, "the guest gave up: %.500s", text);
	else if (type == LINE_KEPT_BOTH)
		on_news(r, SYNC_KEPT_BOTH, text, 0);
	else if (type == LINE_FULL && ++r->notices <= NOTICES_MAX)
		say(r, REPORT_NOTICE,
		    "the guest's disk is full; delete something in it, or start "
		    "again with a larger --disk");
	else if (type != LINE_READY && type != LINE_FULL)
		return sync_receive(r->sync, type, body);
	return 0;
}

/* Once frozen it touches no file, whatever the guest has sent since. */
static void take_messages(struct errand *r)
{
	enum line_type type;
	struct reader body;

	for (int more; !r->frozen && (more = line_next(&r->line, &type, &body));) {
		errno = EPROTO;
		if (more < 0 || take(r, type, &body) < 0)
			say(r, REPORT_FAILED, "%s",
			    errno == E2BIG ? "the guest has made more than four million files"
					   : "the guest sent nonsense on its file channel");
	}
}

static void turn(struct errand *r)
{
	bool live = r->line.fd >= 0 && !r->frozen;
	struct pollfd fds[] = { { r->unsent ? -1 : r->orders, POLLIN, 0 },
				{ live ? r->line.fd : -1, line_events(&r->line), 0 },
				{ live ? sync_fd(r->sync) : -1, POLLIN, 0 } };

	poll(fds, COUNT(fds), live ? sync_timeout(r->sync) : -1);
	if (fds[1].revents & ~POLLOUT && line_read(&r->line) < 0)
		line_attach(&r->line, -1);
	if (fds[1].revents && r->unanswered && !clock_left(r->progress_at)) {
		r->progress_at = clock_ms() + PROGRESS_MS;
		say(r, REPORT_PROGRESS, "%s", "");
	}
	if (fds[0].revents)
		take_order(r);
	take_messages(r);
	if (r->line.fd < 0 && r->unanswered) {
		r->unsent = r->unanswered = false;
		say(r, REPORT_GONE, "%s", "");
	}
	if (r->line.fd < 0 || r->frozen)
		return;
	sync_work(r->sync);
	if (r->unsent && sync_flushed(r->sync) && sync_quiet(r->sync))
		send_barrier(r);
	line_write(&r->line);
}

static int enter_jail(const struct vm_mounts *mounts, struct err *e)
{
	AUTO_STRV struct strv read = { 0 }, write = { 0 };

	for (const struct vm_mount *p = mounts->items; p < mounts->items + mounts->count; p++)
		if (p->kind <= VM_MOUNT_SHOWN)
			strv_add(p->kind == VM_MOUNT_SHARED ? &write : &read, p->source);
	jail_forget_environment();
	return jail_enter(&(struct jail){ .grants = mounts->count ? JAIL_KEEP_USER : 0,
					  .read = (const char *const *)read.items,
					  .write = (const char *const *)write.items },
			  e);
}

_Noreturn void errand_run(const struct machine_setup *setup, const char *workspace, int orders,
			  int line)
{
	struct errand r = { .workspace = workspace, .orders = orders, .line.fd = -1 };
	const struct vm_mounts *copied = setup->disks ? &setup->mounts : &(struct vm_mounts){ 0 };
	struct buf body = { 0 };
	struct err e;

	umask(0);
	line_attach(&r.line, line);
	r.sync = sync_new(&(struct sync_options){
		.host = true, .mounts = copied, .line = &r.line, .news = on_news, .arg = &r });
	if (enter_jail(copied, &e) < 0)
		say(&r, REPORT_FAILED, "%.600s", e.text);
	setup_write(setup, &body);
	line_send(&r.line, LINE_SETUP, &body);
	buf_free(&body);
	for (;;)
		turn(&r);
}
