/* The transport that gives the sandbox a copy, which a jailed process keeps in step. */
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/paths_below.h"
#include "session/filesync/messages.h"
#include "session/records/copies.h"
#include "session/supervisor/modules/guard/mapped.h"
#include "session/supervisor/modules/guard/private.h"

/* It cannot be listed, so an `rm -r` from above spares the work in it. */
enum { MODE_IN_USE = 0300 };

struct synced {
	char *own;
	struct strv apart;
	int changes; /* From filesync_ready. */
	bool made, deleted;
	bool closed, discarded;
};

static int set_up(struct guarded_tree *t, struct guard_tree tree, UNUSED struct err *e)
{
	const struct synced *v = t->process->state;
	struct account inside = backend_account(t->session->row);

	guarded_send(t, MESSAGE(filesync_setup, tree, v->own, t->process->frozen, v->apart,
				inside.uid, inside.gid, backend_copies(t->session->row), v->made));
	return 0;
}

static void on_progress(void *arg, struct message *m)
{
	const struct guarded_tree *t = arg;

	if (!t->late && !((struct synced *)t->process->state)->made)
		session_progress(t->session, "copying files",
				 ((struct filesync_progress *)m->body)->paths, 0);
}

/* A process that is stopped would not tell of a change. */
static void on_ready(void *arg, struct message *m)
{
	struct guarded_tree *t = arg;
	struct synced *v = t->process->state;

	helper_watch(t->process->helper, -1);
	fd_drop(&v->changes);
	v->changes = fd_take(&((struct filesync_ready *)m->body)->changes.fd);
	helper_watch(t->process->helper, v->changes);
	v->made = true;
	arrival_ready(t, NULL);
}

static void abandon_copy(struct guarded_tree *t)
{
	AUTO_FREE char *text = xasprintf("the sandbox's copy of %s is being deleted from outside; "
					 "your own files are left as they are",
					 t->target);

	((struct synced *)t->process->state)->deleted = true;
	guard_process_retire(t);
	session_abort(t->session, text);
}

static void on_news(void *arg, struct message *m)
{
	struct guarded_tree *t = arg;
	struct session *s = t->session;
	const struct synced *v = t->process->state;
	const struct filesync_news *news = m->body;
	AUTO_FREE char *below = xstrndup(news->path, 400), *path = guarded_path(t, below);
	enum replica_news what = news->what;
	const char *why = strerror(news->error);

	if (what == REPLICA_DELETED)
		abandon_copy(t);
	else if (what == REPLICA_KEPT_BOTH)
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
				  "seconds to cross; raise fs.inotify.max_user_watches, or with "
				  "many sessions max_user_instances");
	else if (what == REPLICA_LEFT_OVER)
		session_notice(s,
			       "some of the agent's files never reached %s; they are in %s/%.40s",
			       t->target, v->own, paths_last(below));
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
		if (paths_below(m->target, t->target))
			strv_add(out, paths_below(m->target, t->target));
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
	struct synced *v = t->process->state = xcalloc(1, sizeof *v);

	*v = (struct synced){ .own = own_directory(t), .changes = -1 };
	/* A late tree comes to lie over what is mounted below it. */
	if (!t->late)
		find_apart(t, &v->apart);
	if (file_make_dirs(AT_FDCWD, v->own, 0700, e) < 0)
		return -1;
	chmod(v->own, MODE_IN_USE);
	if (guard_process_start(t, e) < 0)
		return -1;
	free(mount->source);
	mount->source = xasprintf("%s/" COPIES_FILES, v->own);
	if (t->late)
		return 0;
	guard_process_wait(t, &v->made);
	if (!v->made) {
		*e = t->process->failure;
		return -1;
	}
	mount_read_only(t, mount->source);
	return 0;
}

static void settling(struct guarded_tree *t, enum sandbox_moment moment)
{
	AUTO_STRV struct strv mapped = { 0 };

	if (moment == MOMENT_FROZEN && !t->process->frozen && t->writable)
		mapped_add_inside(t->session, t->target, true, &mapped);
	if (mapped.count)
		guarded_send(t, MESSAGE(filesync_mapped, mapped));
}

static void on_discarded(void *arg, struct message *reply, UNUSED const struct err *why)
{
	struct synced *v = ((struct guarded_tree *)arg)->process->state;

	v->closed = true;
	v->discarded = reply != NULL;
}

/* It is retired by now: if it died in the middle, there would be no copy for another. */
static void on_drained(void *t, const struct err *why)
{
	if (why)
		on_discarded(t, NULL, why);
	else
		guarded_call(t, MESSAGE(filesync_discard, 0), done_layout, on_discarded, t);
}

static void close_tree(struct guarded_tree *t)
{
	struct synced *v = t->process->state;

	if (v->made) {
		guard_process_settle(t, MOMENT_ENDING, on_drained, t);
		guard_process_wait(t, &v->closed);
	}
	guard_process_stop(t);
	if (v->made && !v->discarded && t->writable && !v->deleted)
		session_notice(
			t->session,
			"the agent's last changes to %s may be only in %s; `bellglass resume "
			"%s` delivers them",
			t->target, v->own, t->session->name);
	chmod(v->own, 0700);
	fd_drop(&v->changes);
	strv_free(&v->apart);
	free(v->own);
	free(v);
}

static const struct handler handlers[] = { { filesync_progress_layout, on_progress },
					   { filesync_ready_layout, on_ready },
					   { filesync_news_layout, on_news },
					   { 0 } };

const struct transport synced_transport = {
	.name = "synced",
	.program = "bellglass-filesync",
	.title = "the file sync",
	.journal_kind = "file-sync",
	.handlers = handlers,
	.open = open_tree,
	.set_up = set_up,
	.settling = settling,
	.close = close_tree,
	.ends_late = true,
};
