#include "session/supervisor/modules/checkpoints/recording.h"

#include <event2/event.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/units.h"
#include "session/guard/record/log.h"
#include "session/guard/record/reads.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/worker/past/prune.h"

enum { READS_SHOWN = 1000, SEEN_MS = 250, RETRY_MS = 500, QUIET_RETRIES = 2, PATH_SHOWN = 300 };

static void tell(struct recording *r, json_t *body)
{
	struct guarded_tree *t = guarded_at(r->session, 0);

	if (t)
		guarded_send(t, "record", body);
	else
		json_decref(body);
}

static void after(struct event *timer, int ms)
{
	struct timeval later = clock_timeval(ms);

	if (!evtimer_pending(timer, NULL))
		evtimer_add(timer, &later);
}

static void on_seen(UNUSED int fd, UNUSED short what, void *arg)
{
	struct recording *r = arg;

	tell(r, json_pack("{sb}", "seen", true));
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
	tell(r, json_pack("{sb}", "retry", true));
	after(r->retry, RETRY_MS);
}

static void on_answered(void *arg, const struct ask_answer *answer)
{
	struct recording *r = arg;

	r->asking = false;
	r->unsaved |= answer->allowed && answer->scope != ASK_ONCE;
	tell(r, json_pack("{sb sb}", "allowed", answer->allowed, "always", r->unsaved));
}

static void on_stuck(struct recording *r, const json_t *body)
{
	r->quiet_retries = 0;
	if (r->asking)
		return;
	AUTO_FREE char *path = js_bytes(json_object_get(body, "stuck"));
	int64_t size = js_int(body, "size", 0), error = js_int(body, "error", 0) & 0xfff;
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

static void on_message(struct guarded_tree *t, json_t *body)
{
	struct recording *r = &t->session->files->recording;

	if (!t->workspace || r->dir < 0)
		return;
	if (js_str(body, "stuck", NULL))
		on_stuck(r, body);
	else
		after(r->seen, SEEN_MS);
}

static int configure(struct guarded_tree *t, json_t *config, UNUSED struct err *e)
{
	const struct workspace *w = t->session->files;

	if (!t->workspace || !t->writable || w->recording.dir < 0)
		return 0;
	AUTO_FREE char *dir = xasprintf("%s/" LOG_DIRECTORY, t->session->path);

	json_array_append_new(json_object_get(config, "may_write"), js_text(dir));
	json_object_set_new(config, "record",
			    json_pack("{so sO sb}", "dir", js_text(dir), "key",
				      json_object_get(json_object_get(w->config, "sealing"), "key"),
				      "unsaved", w->recording.unsaved));
	return 0;
}

const struct guard_rule record_rule = { "record", configure, on_message };

int recording_open(struct recording *r, struct session *s, bool starting, bool first, struct err *e)
{
	*r = (struct recording){ .session = s,
				 .dir = -1,
				 .reads = json_array(),
				 .seen = evtimer_new(s->loop, on_seen, r),
				 .retry = evtimer_new(s->loop, on_retry, r) };
	if (starting && !guarded_wanted(s))
		return 0;
	if (starting && file_make_dirs(s->dir, LOG_DIRECTORY, 0700, e) < 0)
		return -1;
	r->dir = openat(s->dir, LOG_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (r->dir < 0)
		return starting ? err_set(e, errno, "open the change log") : 0;
	AUTO_FD int mark =
		first ? openat(r->dir, PRUNE_FIRST_PENDING, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)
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
