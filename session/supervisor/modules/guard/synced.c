/* The transport that gives the sandbox a copy, which a jailed process keeps in step. */
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/filesync/replica/replica.h"
#include "backends/sandbox/replay.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/filesync/filesync.h"
#include "session/records/copies.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/supervisor/modules/guard/mapped.h"

enum {
	PING_MS = 2000,
	PINGS_MISSED_MAX = 4,
	HANG_MS = PING_MS * (PINGS_MISSED_MAX + 1),
	START_MS = 60000, /* It may have to wait for the one before it. */
	DEATHS_MAX = 8,
	DEATHS_WINDOW_MS = 5000,
	ROUNDS_MAX = 8,
	/* It cannot be listed, so an `rm -r` from above spares the work in it. */
	MODE_IN_USE = 0300,
};

struct synced {
	char *own;
	struct strv apart;
	pid_t pid;
	struct event *timer;
	int missed, deaths;
	int64_t last_death;
	bool made, frozen, failed, deleted;
};

static int spawn(struct guarded_tree *t, struct err *e)
{
	struct synced *v = t->state;
	const struct backend_ops *row = t->session->row;
	AUTO_JSON json_t *config = guarded_config(t, e);
	AUTO_FD int ours = -1, theirs = -1;

	if (!config)
		return -1;
	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	v->pid = child_fork("bellglass-sync", &theirs, 1, e);
	if (v->pid == 0)
		_exit(filesync_run(&(struct filesync_plan){
			config, theirs, v->own, &v->apart, backend_account(row),
			backend_copies(row), v->made, v->frozen }));
	if (v->pid < 0)
		return -1;
	guarded_attach(t, fd_take(&ours));
	return 0;
}

static void on_reaped(UNUSED void *arg, UNUSED int status)
{
}

/* It is not waited for: the kernel takes many milliseconds over closing an inotify descriptor. */
static void dismiss(struct guarded_tree *t)
{
	struct synced *v = t->state;

	if (v->pid > 0 && kill(v->pid, SIGKILL) == 0)
		child_watch(t->session->loop, v->pid, on_reaped, NULL, &(struct err){ 0 });
	v->pid = v->missed = 0;
	jsonl_free(mem_take(&t->channel));
}

static void give_up(struct guarded_tree *t, struct err *e)
{
	((struct synced *)t->state)->failed = true;
	dismiss(t);
	err_wrap(e, "%s cannot be kept in step with its copy", t->target);
	session_abort(t->session, e->text);
}

static void replace(struct guarded_tree *t, const char *why)
{
	struct synced *v = t->state;
	struct err e;

	dismiss(t);
	if (!v->made || v->failed)
		return;
	v->deaths = clock_ms() - v->last_death < DEATHS_WINDOW_MS ? v->deaths + 1 : 1;
	v->last_death = clock_ms();
	journal_add(t->session, "file-sync",
		    json_pack("{so ss}", "path", js_text(t->target), "why", why));
	err_set(&e, 0, "its process keeps dying");
	if (v->deaths > DEATHS_MAX || spawn(t, &e) < 0)
		give_up(t, &e);
}

static void lost(struct guarded_tree *t)
{
	replace(t, "died");
}

/* Pings are counted, not seconds, since it may be the supervisor that was slow. */
static void on_timer(UNUSED int fd, UNUSED short what, void *arg)
{
	struct guarded_tree *t = arg;

	if (((struct synced *)t->state)->missed++ == PINGS_MISSED_MAX)
		replace(t, "hung");
	else
		guarded_send(t, NULL, json_pack("{ss}", "op", "ping"));
}

/* Returns how many changes wait for the guard. */
static int64_t call(struct guarded_tree *t, const char *op, int moment, struct err *e)
{
	struct synced *v = t->state;

	err_set(e, 0, "%s is no longer kept in step", t->target);
	for (int tries = 0; tries < 2 && t->channel; tries++) {
		pid_t asked = v->pid;
		AUTO_JSON json_t *reply =
			guarded_call(t, NULL, json_pack("{ss si}", "op", op, "moment", moment),
				     v->made ? HANG_MS : START_MS, e);

		if (reply && !json_object_get(reply, "error"))
			return js_int(reply, "waiting", 0) > 0 ? js_int(reply, "waiting", 0) : 0;
		if (reply) {
			err_set(e, 0, "%.600s", js_str(reply, "error", ""));
			if (v->made)
				give_up(t, e);
			return -1;
		}
		if (v->pid == asked)
			replace(t, "hung");
	}
	return -1;
}

/* A rule may wait only for the supervisor's own answer, which has been sent by now. */
static int call_until_steady(struct guarded_tree *t, const char *op, int moment, struct err *e)
{
	int64_t waiting = call(t, op, moment, e);

	for (int64_t round = 0, before = 0; waiting > 0 && round < ROUNDS_MAX; round++) {
		if (waiting == before && round > 1)
			break;
		before = waiting;
		waiting = call(t, op, moment, e);
	}
	return waiting < 0 ? -1 : 0;
}

static void tell(struct guarded_tree *t, const json_t *news)
{
	struct session *s = t->session;
	const struct synced *v = t->state;
	AUTO_FREE char *below = js_bytes(json_object_get(news, "path"));
	AUTO_FREE char *path = xasprintf("%s%s%.400s", t->workspace ? "" : t->target,
					 t->workspace ? "" : "/", below ? below : "");
	int64_t what = js_int(news, "what", -1);
	const char *why = strerror((int)js_int(news, "error", 0));

	if (what == REPLICA_KEPT_BOTH)
		session_notice(s, "a file changed on both sides; the agent's version is %s", path);
	else if (what == REPLICA_PUT_BACK)
		session_notice(s, "the agent's change to %s was refused, and is undone inside: %s",
			       path, why);
	else if (what == REPLICA_NOT_SAVED)
		session_notice(s, "the agent's change to %s is not saved on the host yet: %s", path,
			       why);
	else if (what == REPLICA_NOT_COPIED)
		session_notice(s, "%s is not copied into the sandbox: %s", path, why);
	else if (what == REPLICA_UNWATCHED)
		session_notice(s, "some directories cannot be watched, so edits there take two "
				  "seconds to cross; raise fs.inotify.max_user_watches");
	else if (what == REPLICA_LEFT_OVER && below)
		session_notice(s,
			       "some of the agent's files never reached %s; they are in %s/%.40s",
			       t->target, v->own, paths_last(below));
}

static void replay(const struct guarded_tree *t, const json_t *paths)
{
	AUTO_STRV struct strv below = { 0 }, inside = { 0 };

	js_to_strv(paths, &below);
	for (size_t i = 0; i < below.count; i++)
		strv_addf(&inside, "%s/%s", t->target, below.items[i]);
	sandbox_replay(t->session->box, inside.items);
}

static void abandon_copy(struct guarded_tree *t)
{
	struct synced *v = t->state;
	AUTO_FREE char *text = xasprintf("the sandbox's copy of %s is being deleted from outside; "
					 "your own files are left as they are",
					 t->target);

	v->failed = v->deleted = true;
	session_abort(t->session, text);
}

static void message(struct guarded_tree *t, json_t *body)
{
	struct synced *v = t->state;

	v->missed = 0;
	if (js_is(body, "event", "news") && js_int(body, "what", -1) == REPLICA_DELETED)
		abandon_copy(t);
	else if (js_is(body, "event", "news"))
		tell(t, body);
	else if (js_is(body, "event", "changed"))
		replay(t, json_object_get(body, "paths"));
	else if (js_is(body, "event", "busy") && !v->made)
		session_progress(t->session, "copying files", js_int(body, "paths", 0), 0);
}

/* The same in each run of a session, which so finds what an earlier one has left. */
static char *own_directory(const struct guarded_tree *t)
{
	unsigned char hash[crypto_generichash_BYTES_MIN];
	char name[17];

	crypto_generichash(hash, sizeof hash, (const unsigned char *)t->target, strlen(t->target),
			   NULL, 0);
	return xasprintf("%s/" COPIES_FOLDER "/%s%s", t->session->path,
			 sodium_bin2hex(name, sizeof name, hash, sizeof name / 2),
			 t->writable ? "" : COPIES_READ_ONLY);
}

static void find_apart(const struct guarded_tree *t, struct strv *out)
{
	const struct launch *plan = &t->session->plan;

	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (paths_within(m->target, t->target) && strcmp(m->target, t->target) != 0)
			strv_add(out, m->target + strlen(t->target) + 1);
}

/* The guard would undo a write to these, but it is kinder to fail it. */
static void mount_read_only(struct guarded_tree *t, const char *copy)
{
	for (size_t i = 0; t->writable && i < t->read_only.count; i++) {
		AUTO_FREE char *source = xasprintf("%s/%s", copy, t->read_only.items[i]);
		AUTO_FREE char *target = xasprintf("%s/%s", t->target, t->read_only.items[i]);
		AUTO_FREE char *real = realpath(source, NULL);

		if (real && strcmp(real, source) == 0)
			launch_mount(&t->session->plan, MOUNT_RO, ROLE_USER, source, target);
	}
}

static int open_tree(struct guarded_tree *t, struct mount *mount, struct err *e)
{
	struct synced *v = t->state = xcalloc(1, sizeof *v);

	v->own = own_directory(t);
	v->timer = event_new(t->session->loop, -1, EV_PERSIST, on_timer, t);
	find_apart(t, &v->apart);
	if (file_make_dirs(AT_FDCWD, v->own, 0700, e) < 0)
		return -1;
	chmod(v->own, MODE_IN_USE);
	if (spawn(t, e) < 0 || call(t, "ready", 0, e) < 0)
		return -1;
	v->made = true;
	free(mount->source);
	mount->source = xasprintf("%s/" REPLICA_FILES, v->own);
	mount_read_only(t, mount->source);
	return 0;
}

static int start(struct guarded_tree *t, UNUSED struct err *e)
{
	struct timeval every = clock_timeval(PING_MS);

	return evtimer_add(((struct synced *)t->state)->timer, &every);
}

static int settle(struct guarded_tree *t, enum sandbox_moment moment, struct err *e)
{
	struct synced *v = t->state;

	/* Closing does that, once nothing can write any more. */
	if (moment == MOMENT_ENDING)
		return 0;
	AUTO_STRV struct strv mapped = { 0 };

	if (moment == MOMENT_FROZEN && !v->frozen && t->writable)
		mapped_add_inside(t->session, t->target, true, &mapped);
	if (mapped.count)
		guarded_send(t, NULL,
			     json_pack("{ss so}", "op", "mapped", "paths", js_texts(mapped.items)));
	v->frozen &= moment != MOMENT_THAWING;
	int result = call_until_steady(t, "settle", (int)moment, e);

	v->frozen |= moment == MOMENT_FROZEN;
	return result;
}

static void close_tree(struct guarded_tree *t)
{
	struct synced *v = t->state;
	struct err e;
	bool drained = v->made && call_until_steady(t, "drain", 0, &e) == 0;

	/* If it dies now, there is no copy for another to take over. */
	v->failed = true;
	if (v->made && (!drained || call(t, "discard", 0, &e) < 0) && t->writable && !v->deleted)
		session_notice(
			t->session,
			"the agent's last changes to %s may be only in %s; `bellglass resume "
			"%s` delivers them",
			t->target, v->own, t->session->name);
	dismiss(t);
	chmod(v->own, 0700);
	event_free(v->timer);
	strv_free(&v->apart);
	free(v->own);
	free(mem_take(&t->state));
}

const struct transport synced_transport = {
	.name = "synced",
	.open = open_tree,
	.start = start,
	.settle = settle,
	.message = message,
	.lost = lost,
	.close = close_tree,
};
