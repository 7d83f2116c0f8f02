#include "session/filesync/filesync.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/jsonl.h"
#include "base/mem.h"
#include "session/filesync/guard_rules.h"

enum { BUSY_MS = 100, NEWS_MAX = 20, CHANGED_MAX = 4096, ALONE_QUIET_MS = 200, ALONE_MS = 3000 };

struct filesync {
	struct guarded_rules rules; /* First, since the rules share `arg`. */
	const struct filesync_plan *plan;
	struct jsonl *channel;
	struct replica *replica;
	json_t *changed;
	struct err failure; /* Of the start, if its text is not empty. */
	bool frozen, alone, done;
	int64_t busy_at;
	unsigned told[REPLICA_LEFT_OVER + 1]; /* Since the last barrier. */
	char boot[40];
};

static void send_message(void *arg, json_t *message)
{
	jsonl_send(((struct filesync *)arg)->channel, message);
}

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

	if (clock_left(f->busy_at))
		return;
	f->busy_at = clock_ms() + BUSY_MS;
	send_message(f, json_pack("{ss sI}", "event", "busy", "paths", (json_int_t)paths));
	jsonl_flush(f->channel, 0);
	if (f->replica && fd_wait(f->plan->channel, POLLRDHUP, 0) > 0)
		replica_cancel(f->replica);
}

/* A failure comes again with each try, so only the first is told. */
static void on_news(void *arg, enum replica_news what, const char *path, int error)
{
	struct filesync *f = arg;
	bool each =
		what == REPLICA_KEPT_BOTH || what == REPLICA_PUT_BACK || what == REPLICA_LEFT_OVER;

	if (f->told[what]++ < (each ? NEWS_MAX : 1))
		send_message(f, json_pack("{ss si so si}", "event", "news", "what", what, "path",
					  js_text(path), "error", error));
}

static void on_changed(void *arg, const char *path)
{
	struct filesync *f = arg;

	if (json_array_size(f->changed) < CHANGED_MAX)
		json_array_append_new(f->changed, js_text(path));
}

static void report_changes(struct filesync *f)
{
	if (!json_array_size(f->changed))
		return;
	send_message(f, json_pack("{ss so}", "event", "changed", "paths", f->changed));
	f->changed = json_array();
}

static void settle(struct filesync *f, int64_t moment)
{
	f->told[REPLICA_KEPT_BOTH] = f->told[REPLICA_PUT_BACK] = f->told[REPLICA_NOT_SAVED] = 0;
	if (f->frozen && moment != MOMENT_THAWING && moment != MOMENT_FROZEN)
		return;
	replica_flush(f->replica, moment == MOMENT_FROZEN);
	f->frozen = moment == MOMENT_FROZEN;
}

static int serve(struct filesync *f, const json_t *request, struct err *e)
{
	if (*f->failure.text) {
		*e = f->failure;
		return -1;
	}
	if (js_is(request, "op", "settle"))
		settle(f, js_int(request, "moment", MOMENT_TASK));
	else if (js_is(request, "op", "drain"))
		replica_drain(f->replica);
	f->done = js_is(request, "op", "discard");
	return f->done ? replica_discard(f->replica, e) : 0;
}

static void note_mapped(struct filesync *f, const json_t *list)
{
	AUTO_STRV struct strv paths = { 0 };

	js_to_strv(list, &paths);
	for (size_t i = 0; f->replica && i < paths.count; i++)
		replica_mapped(f->replica, paths.items[i]);
}

static void take(struct filesync *f, const json_t *request)
{
	struct err e;

	if (json_object_get(request, "rule")) {
		if (f->rules.guard)
			guard_receive(f->rules.guard, request);
		return;
	}
	if (js_is(request, "op", "mapped")) {
		note_mapped(f, json_object_get(request, "paths"));
		return;
	}
	if (js_is(request, "op", "ping")) {
		send_message(f, json_pack("{ss}", "event", "pong"));
		return;
	}
	json_t *reply = json_pack("{sI}", "reply", (json_int_t)js_int(request, "call", 0));

	if (serve(f, request, &e) < 0)
		js_set_text(reply, "error", e.text);
	else
		js_set_int(reply, "waiting", (int64_t)replica_waiting(f->replica));
	report_changes(f);
	send_message(f, reply);
}

static void on_message(void *arg, struct jsonl_message *m)
{
	take(arg, m->body);
}

static void on_closed(void *arg)
{
	((struct filesync *)arg)->alone = true;
}

/* True if an event came. */
static bool turn(struct filesync *f, int most_ms)
{
	bool working = !f->frozen && !*f->failure.text;
	int watched[] = { -1, -1 }, timeout = working ? replica_timeout(f->replica) : -1;

	if (working)
		replica_fds(f->replica, watched);
	struct pollfd fds[] = {
		{ f->alone ? -1 : f->plan->channel,
		  jsonl_backlog(f->channel) ? POLLIN | POLLOUT : POLLIN, 0 },
		{ watched[0], POLLIN, 0 },
		{ watched[1], POLLIN, 0 },
	};
	bool idle = poll(fds, COUNT(fds), timeout < 0 ? most_ms : timeout) == 0 && timeout < 0;

	if (fds[0].revents)
		jsonl_pump(f->channel, 0);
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
	if (f->frozen || *f->failure.text)
		return;
	while (turn(f, ALONE_QUIET_MS) && clock_left(deadline))
		;
	replica_drain(f->replica);
	if (!replica_waiting(f->replica))
		replica_discard(f->replica, &f->failure);
}

/*
 * In a user namespace of its own it has root's power over the user's files and no others. It needs
 * that for a directory that the agent has made read-only. Without, such files are reported.
 */
static void gain_power_over_own_files(void)
{
	AUTO_FREE char *uids = xasprintf("%u %u 1", geteuid(), geteuid());
	AUTO_FREE char *gids = xasprintf("%u %u 1", getegid(), getegid());
	struct err ignored;

	if (geteuid() == 0 || unshare(CLONE_NEWUSER) < 0)
		return;
	prctl(PR_SET_DUMPABLE, 1);
	file_poke(AT_FDCWD, "/proc/self/setgroups", "deny", &ignored);
	file_poke(AT_FDCWD, "/proc/self/uid_map", uids, &ignored);
	file_poke(AT_FDCWD, "/proc/self/gid_map", gids, &ignored);
}

/* The lock is held for life. The process before may still be saving what it can. */
static int enter(struct filesync *f, struct err *e)
{
	AUTO_FD int boot = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	int own = open(f->plan->own, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (own < 0)
		return err_set(e, errno, "open %s", f->plan->own);
	if (fd_read_full(boot, f->boot, sizeof f->boot - 1) <= 0)
		return err_set(e, errno, "read /proc/sys/kernel/random/boot_id");
	if (file_lock(own, "lock", LOCK_EX, e) < 0)
		return -1;
	gain_power_over_own_files();
	prctl(PR_SET_PDEATHSIG, 0);
	return guard_enter_jail(f->plan->config, (char *[]){ (char *)f->plan->own, NULL }, e) < 0
		       ? -1
		       : own;
}

static int start(struct filesync *f, struct err *e)
{
	const struct filesync_plan *plan = f->plan;
	const struct guard_hooks hooks = { send_message, on_retry, on_stale, f };
	int own = enter(f, e);

	if (own < 0 || !(f->rules.guard = guard_new(plan->config, &hooks, e)))
		return -1;
	/* A file may be masked for the sake of another of its names, so all are met first. */
	while (guard_step(f->rules.guard))
		on_busy(f, 0);
	f->replica = replica_new(&(struct replica_options){ .root = guard_root(f->rules.guard),
							    .own = own,
							    .boot = f->boot,
							    .apart = plan->apart,
							    .uid = plan->inside.uid,
							    .gid = plan->inside.gid,
							    .relayed = plan->relayed,
							    .takes_over = plan->takes_over,
							    .rules = &rules_of_guard,
							    .news = on_news,
							    .changed = on_changed,
							    .busy = on_busy,
							    .arg = f });
	if (replica_start(f->replica, e) == 0)
		return 0;
	return e->code == ENOSPC || e->code == EDQUOT
		       ? err_hint(e, "make room in %s, or set XDG_STATE_HOME to a larger disk",
				  plan->own)
		       : -1;
}

int filesync_run(const struct filesync_plan *plan)
{
	static const struct jsonl_handlers handlers = { on_message, on_closed, NULL };
	struct filesync f = { .plan = plan,
			      .changed = json_array(),
			      .frozen = plan->frozen,
			      .busy_at = clock_ms() + BUSY_MS };
	struct err e;

	signal(SIGIO, SIG_IGN);
	umask(0);
	f.channel = jsonl_new(NULL, plan->channel, &handlers, &f);
	if (start(&f, &e) < 0)
		f.failure = e;
	while (!f.alone && !f.done)
		turn(&f, -1);
	if (!f.done)
		finish_alone(&f);
	jsonl_flush(f.channel, ALONE_MS);
	return 0;
}
