#include "session/supervisor/modules/guard/served.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "backends/linux/program.h"
#include "backends/sandbox/replay.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/fileserver/fileserver.h"
#include "session/supervisor/core/journal.h"

enum { PING_MS = 1000, HANG_MS = 5000, OVERDUE_MAX = 12, DEATHS_MAX = 8, DEATHS_WINDOW_MS = 1000 };

/*
 * The FUSE device stays in the queue of `mounted`, so the mount outlives a server. Its programs
 * then wait for the next one, and the real directory is never what lies underneath.
 */
struct served {
	int mounted, row_end, memory, device;
	char *drafts;
	pid_t pid;
	struct event *timer; /* To ping it, or, once that is done, to give it up. */
	struct event *asked; /* A request has come, which a stopped server would not tell. */
	bool pinged, ending;
	int64_t waiting, last_death;
	int deaths, overdue;
	char *failure;
};

static struct served *served_of(const struct guarded_tree *t)
{
	return t->transport == &served_transport ? t->state : NULL;
}

static int spawn(struct guarded_tree *t, struct err *e)
{
	struct served *v = t->state;
	AUTO_JSON json_t *config = guarded_config(t, e);
	AUTO_FD int ours = -1, theirs = -1;

	if (!config)
		return -1;
	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	v->pid = child_fork("bellglass-serve", (int[]){ theirs, v->mounted, v->memory }, 3, e);
	if (v->pid == 0)
		_exit(fileserver_run(
			&(struct fileserver_plan){ config, theirs, v->mounted, v->memory, v->drafts,
						   backend_account(t->session->row).uid == 0 }));
	if (v->pid < 0)
		return -1;
	guarded_attach(t, fd_take(&ours));
	return 0;
}

static void set_timer(struct served *v, int ms)
{
	struct timeval later = clock_timeval(ms);

	evtimer_add(v->timer, &later);
}

/* No other server will come. Once this one is gone too, whoever waits for it gets an error. */
static void let_go(struct served *v)
{
	event_del(v->timer);
	event_del(v->asked);
	fd_drop(&v->device);
	fd_drop(&v->mounted);
	v->ending = true;
}

static void on_reaped(UNUSED void *arg, UNUSED int status)
{
}

/* One of its threads may be in the kernel until the next server has answered a request. */
static void replace(struct guarded_tree *t, const char *what)
{
	struct served *v = t->state;
	struct err e = { 0 };

	if (v->pid > 0 && kill(v->pid, SIGKILL) == 0)
		child_watch(t->session->loop, v->pid, on_reaped, NULL, &e);
	jsonl_free(mem_take(&t->channel));
	v->pid = 0;
	v->waiting = v->overdue = 0;
	v->pinged = false;
	v->deaths = clock_ms() - v->last_death < DEATHS_WINDOW_MS ? v->deaths + 1 : 1;
	v->last_death = clock_ms();
	if (v->ending)
		return;
	journal_add(t->session, "file-server",
		    json_pack("{so ss}", "path", js_text(t->target), "why", what));
	if (v->failure || v->deaths > DEATHS_MAX)
		err_set(&e, 0, "%s", v->failure ? v->failure : "it keeps dying");
	else if (session_confirm_workspace(t->session, &e) == 0 && spawn(t, &e) == 0) {
		set_timer(v, PING_MS);
		return;
	}
	let_go(v);
	err_wrap(&e, "the file server for %s cannot run", t->target);
	session_abort(t->session, e.text);
}

static void lost(struct guarded_tree *t)
{
	replace(t, "died");
}

/* A server that waits for a slow disk, or for its turn on the processor, gets longer. */
static bool is_merely_slow(struct served *v)
{
	char status[4096];

	program_read(v->pid, "status", status, sizeof status);
	char state = program_status(status, "State:").text[0];

	return (state == 'D' || state == 'R') && ++v->overdue < OVERDUE_MAX;
}

static void on_timer(UNUSED int fd, UNUSED short what, void *arg)
{
	struct guarded_tree *t = arg;
	struct served *v = t->state;

	/* It may be the supervisor that was slow. */
	if (v->pinged && t->channel && jsonl_pump(t->channel, 0) == 0)
		set_timer(v, PING_MS);
	else if (v->pinged && is_merely_slow(v))
		set_timer(v, HANG_MS);
	else if (v->pinged)
		replace(t, "hung");
	else {
		v->pinged = true;
		guarded_send(t, NULL, json_pack("{ss}", "op", "ping"));
		set_timer(v, HANG_MS);
	}
}

static void on_asked(UNUSED int fd, UNUSED short what, void *arg)
{
	struct served *v = ((struct guarded_tree *)arg)->state;

	event_del(v->asked);
	if (!evtimer_pending(v->timer, NULL))
		set_timer(v, PING_MS);
}

static bool is_below(const char *path)
{
	AUTO_STRV struct strv names = { 0 };

	strv_split(&names, path, "/");
	return !strv_has(&names, "..");
}

static void replay(const struct guarded_tree *t, const json_t *paths)
{
	AUTO_STRV struct strv below = { 0 }, inside = { 0 };

	js_to_strv(paths, &below);
	for (size_t i = 0; i < below.count; i++)
		if (is_below(below.items[i]))
			strv_addf(&inside, "%s/%s", t->target, below.items[i]);
	if (inside.count && t->session->box)
		sandbox_replay(t->session->box, inside.items);
}

static void message(struct guarded_tree *t, json_t *body)
{
	struct served *v = t->state;

	if (js_is(body, "event", "pong")) {
		v->pinged = false;
		v->overdue = 0;
		event_del(v->timer);
		if (v->device >= 0)
			event_add(v->asked, NULL);
	} else if (js_is(body, "event", "busy") && v->pinged) {
		set_timer(v, HANG_MS);
	} else if (js_is(body, "event", "active")) {
		on_asked(-1, 0, t);
	} else if (js_is(body, "event", "waiting")) {
		v->waiting = js_int(body, "count", 0);
	} else if (js_is(body, "event", "changed")) {
		replay(t, json_object_get(body, "paths"));
	} else if (js_is(body, "event", "failed") && !v->failure) {
		v->failure = xstrndup(js_str(body, "error", ""), sizeof(struct err));
	}
}

static int open_tree(struct guarded_tree *t, struct mount *mount, struct err *e)
{
	struct served *v = t->state = xcalloc(1, sizeof *v);
	int pair[2] = { -1, -1 };
	int paired = socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, pair);

	*v = (struct served){
		.mounted = pair[0],
		.row_end = pair[1],
		.memory = memfd_create("requests", MFD_CLOEXEC),
		.device = -1,
		.drafts = xasprintf("%s/drafts-XXXXXX", t->session->plan.scratch),
		.timer = evtimer_new(t->session->loop, on_timer, t),
		.asked = event_new(t->session->loop, -1, 0, on_asked, t),
	};
	if (paired < 0 || v->memory < 0 || !mkdtemp(v->drafts))
		return err_set(e, errno, "prepare the file server");
	mount->server = v->row_end;
	return spawn(t, e);
}

static int start(struct guarded_tree *t, struct err *e)
{
	struct served *v = t->state;

	v->device = launch_peek_served(v->mounted, &(struct mount_served){ 0 });
	if (v->device < 0)
		return err_set(e, errno, "the row has not mounted the file server");
	event_assign(v->asked, t->session->loop, v->device, EV_READ, on_asked, t);
	return 0;
}

static int settle(struct guarded_tree *t, enum sandbox_moment moment, struct err *e)
{
	struct served *v = t->state;

	for (int replaced = 0; replaced < 2 && !v->ending;) {
		pid_t asked = v->pid;
		AUTO_JSON json_t *reply = guarded_call(
			t, NULL, json_pack("{ss si}", "op", "settle", "moment", moment), HANG_MS,
			e);

		if (reply && moment == MOMENT_ENDING)
			let_go(v);
		if (reply)
			return 0;
		if (v->pid == asked && !is_merely_slow(v))
			replace(t, "hung");
		replaced += v->pid != asked;
	}
	return err_set(e, 0, "the file server for %s does not answer", t->target);
}

bool served_waiting(const struct guarded_tree *t)
{
	return served_of(t) && served_of(t)->waiting > 0;
}

void served_refuse_waiting(struct guarded_tree *t)
{
	struct err ignored;

	json_decref(guarded_call(t, NULL, json_pack("{ss}", "op", "refuse"), HANG_MS, &ignored));
}

/* It is not waited for: the kernel takes many milliseconds over closing an inotify descriptor. */
static void close_tree(struct guarded_tree *t)
{
	struct served *v = mem_take(&t->state);

	if (v->pid > 0)
		kill(v->pid, SIGKILL);
	event_free(v->timer);
	event_free(v->asked);
	fd_drop(&v->mounted);
	fd_drop(&v->row_end);
	fd_drop(&v->memory);
	fd_drop(&v->device);
	free(v->drafts);
	free(v->failure);
	free(v);
}

const struct transport served_transport = {
	.name = "served",
	.open = open_tree,
	.start = start,
	.settle = settle,
	.message = message,
	.lost = lost,
	.close = close_tree,
};
