#include "session/supervisor/modules/checkpoints/recording.h"

#include <event2/event.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/timer.h"
#include "base/units.h"
#include "secrets/local_key.h"
#include "session/guard/record/log.h"
#include "session/guard/record/outer_log.h"
#include "session/guard/record/reads.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/checkpoints/user_git.h"
#include "session/supervisor/modules/guard/guarded.h"

enum { READS_SHOWN = 1000, SEEN_MS = 250, RETRY_MS = 500, QUIET_RETRIES = 2, PATH_SHOWN = 300 };

/* A staged session's repository is a copy, which does not lie where the agent sees it. */
static bool is_outer_repository(const struct guarded_tree *t)
{
	const char *repository = t->session->checkpoints->recording.repository;

	return repository && !strcmp(t->target, repository) && !strcmp(t->root, repository);
}

static bool is_recorded(const struct guarded_tree *t)
{
	return t->writable && (t->workspace || is_outer_repository(t));
}

static void tell(struct recording *r, struct message m)
{
	struct guarded_tree *t;

	for (size_t i = 0; (t = guarded_at(r->session, i)); i++)
		if (is_recorded(t))
			guarded_send(t, m);
}

static void after(struct event *timer, int ms)
{

	if (!evtimer_pending(timer, NULL))
		timer_start(timer, ms);
}

static void on_seen(UNUSED int fd, UNUSED short what, void *arg)
{
	struct recording *r = arg;

	tell(r, MESSAGE(record_seen, 0));
	control_changed(r->session, "reads");
}

/* Room may have been made. Whatever is still stuck then says so again. */
static void on_retry(UNUSED int fd, UNUSED short what, void *arg)
{
	struct recording *r = arg;

	if (r->asking && r->quiet_retries++ >= QUIET_RETRIES)
		recording_stop(r);
	if (!r->asking)
		return;
	tell(r, MESSAGE(record_retry, 0));
	after(r->retry, RETRY_MS);
}

static void on_answered(void *arg, const struct ask_answer *answer)
{
	struct recording *r = arg;

	r->asking = false;
	r->unsaved |= answer->allowed && answer->lasting;
	tell(r, MESSAGE(record_answer, answer->allowed, r->unsaved));
}

static void on_stuck(void *arg, struct message *m)
{
	const struct guarded_tree *t = arg;
	struct recording *r = &t->session->checkpoints->recording;
	const struct record_stuck *stuck = m->body;

	if (!is_recorded(t))
		return;
	r->quiet_retries = 0;
	if (r->asking)
		return;
	AUTO_FREE char *path = guarded_path(t, stuck->path);
	int64_t size = stuck->size, error = stuck->error & 0xfff;
	bool full = error == ENOSPC || error == EDQUOT;
	AUTO_FREE char *subject = xasprintf("to change %.*s unsaved", PATH_SHOWN, path);
	AUTO_FREE char *text =
		xasprintf("%.*s (%s) cannot be saved before the agent changes it: %s. %set it be "
			  "changed unsaved?",
			  PATH_SHOWN, path, units_show_size(size < 0 ? 0 : size).text,
			  strerror((int)error), full ? "Make room, or l" : "L");
	AUTO_FREE char *warning =
		xasprintf("a rollback may not bring it back; copies go to %s", r->session->path);

	r->asking = true;
	after(r->retry, RETRY_MS);
	ask_user(r->session, &(struct ask){ .kind = "space",
					    .subject = subject,
					    .text = text,
					    .warning = warning,
					    .answered = on_answered,
					    .arg = r });
	if (!r->asking)
		session_notice(r->session,
			       "refused to change %.*s, because it cannot be saved in %s first: %s",
			       PATH_SHOWN, path, r->session->path, strerror((int)error));
}

static void on_read(void *t, UNUSED struct message *m)
{
	after(((struct guarded_tree *)t)->session->checkpoints->recording.seen, SEEN_MS);
}

static int set_up(struct guarded_tree *t, struct err *e)
{
	const struct recording *r = &t->session->checkpoints->recording;

	if (!is_recorded(t))
		return 0;
	if (!t->workspace && outer_log_make(r->dir, r->repository, e) < 0)
		return -1;
	AUTO_FREE char *dir = xasprintf("%s/" LOG_DIRECTORY "%s", t->session->path,
					t->workspace ? "" : "/" OUTER_LOG_DIRECTORY);
	AUTO_SECRET struct secret *key = local_key_load(e);
	AUTO_FD int pipe = key ? secret_pipe(key, e) : -1;

	if (pipe < 0)
		return -1;
	guarded_send(t, MESSAGE(record_setup, dir, { pipe }, r->unsaved, !t->workspace));
	return 0;
}

static const struct handler handlers[] = { { record_read_layout, on_read },
					   { record_stuck_layout, on_stuck },
					   { 0 } };
static const struct guard_rule rule = { set_up, handlers };

int recording_open(struct recording *r, struct session *s, bool starting, bool first, struct err *e)
{
	*r = (struct recording){ .session = s,
				 .dir = -1,
				 .reads = json_array(),
				 .seen = evtimer_new(s->loop, on_seen, r),
				 .retry = evtimer_new(s->loop, on_retry, r) };
	if (starting && !guarded_wanted(s))
		return 0;
	if (starting) {
		struct real_repository outer = { 0 };

		user_git_locate(s, &outer);
		r->repository = mem_take(&outer.common_dir);
		user_git_forget(&outer);
		guarded_add_rule(s, &rule);
	}
	if (starting && file_make_dirs(s->dir, LOG_DIRECTORY, 0700, e) < 0)
		return -1;
	r->dir = openat(s->dir, LOG_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (r->dir < 0)
		return starting ? err_set(e, errno, "open the change log") : 0;
	AUTO_FD int mark =
		first ? openat(r->dir, LOG_FIRST_PENDING, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)
		      : -1;

	return first && mark < 0 ? err_set(e, errno, "begin the change log") : 0;
}

void recording_stop(struct recording *r)
{
	if (r->asking)
		ask_withdraw(r->session, r);
	r->asking = false;
}

void recording_close(struct recording *r)
{
	event_free(r->seen);
	event_free(r->retry);
	json_decref(r->reads);
	fd_drop(&r->dir);
	free(r->repository);
}

static void add_read(void *arg, const char *path, int64_t time)
{
	struct recording *r = arg;

	if (r->read_count++ >= READS_SHOWN)
		json_array_remove(r->reads, 0);
	json_array_append_new(r->reads,
			      json_pack("{so ss}", "path", js_textn(path, strnlen(path, 1000)),
					"time", clock_stamp(time & INT64_MAX >> 16).text));
}

json_t *recording_reads(struct recording *r)
{
	json_t *files = json_array();

	if (r->dir >= 0)
		reads_list(r->dir, &r->read_offset, add_read, r);
	for (size_t i = json_array_size(r->reads); i--;)
		json_array_append(files, json_array_get(r->reads, i));
	return json_pack("{sI so}", "count", (json_int_t)r->read_count, "files", files);
}
