/* The module that keeps checkpoints and follows the workspace's changes. */
#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/guard/record/log.h"
#include "session/records/folder.h"
#include "session/records/registry.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/checkpoints/memory.h"
#include "session/supervisor/modules/checkpoints/staged.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/checkpoints/worker_config.h"
#include "session/supervisor/modules/checkpoints/workspace.h"
#include "session/worker/past/prune.h"
#include "session/worker/worker.h"

enum {
	WORKSPACE_VERSION = 1,
	RESAMPLE_MS = 200,
	FIRST_SCAN_PATIENCE_MS = 1000,
	LAST_SCAN_PATIENCE_MS = 3000
};

static bool is_plain_name(const char *name)
{
	return *name && *name != '.' && !strchr(name, '/');
}

json_t *workspace_load(int dir, struct err *e)
{
	AUTO_JSON json_t *saved = js_load(dir, WORKSPACE_FILE, WORKSPACE_VERSION, e);

	if (saved && (!is_plain_name(js_str(saved, "key", "")) || !*js_str(saved, "store", ""))) {
		err_set(e, 0, WORKSPACE_FILE " is damaged: it names no checkpoints");
		return NULL;
	}
	return json_incref(saved);
}

char *workspace_store_path(const json_t *saved, struct err *e)
{
	AUTO_FREE char *name = js_bytes(json_object_get(saved, "store"));
	AUTO_FREE char *below = xasprintf("stores/%s", paths_last(name));

	return paths_make(PATHS_STATE, below, e);
}

static int save(struct session *s, struct err *e)
{
	struct workspace *w = s->files;

	json_object_set(w->saved, "idle", w->idleness.spans);
	js_set_int(w->saved, "idle_since", s->box ? 0 : w->idleness.since);
	return js_save(s->dir, WORKSPACE_FILE, w->saved, false, e);
}

static void on_resample(UNUSED int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;

	if (!s->files->writing && (s->files->recording.dir < 0 || !s->box))
		idleness_sample(&s->files->idleness, s);
}

void workspace_sample(struct session *s)
{
	struct timeval later = clock_timeval(RESAMPLE_MS);

	on_resample(-1, 0, s);
	if (s->box && s->files->recording.dir < 0)
		evtimer_add(s->files->resample, &later);
}

static void warn_of_neighbours(struct session *s)
{
	AUTO_JSON json_t *records = registry_list(&(struct err){ 0 }),
			 *here = js_text(s->workspace);
	json_t *record;
	size_t i;

	json_array_foreach (records, i, record)
		if (js_is(record, "state", "running") && !js_is(record, "name", s->name) &&
		    json_equal(json_object_get(record, "workspace"), here))
			session_notice(
				s, "session %s is running in this directory too: %s",
				js_str(record, "name", ""),
				s->files->recording.dir < 0
					? "each will see, and can roll back, the other's edits"
					: "its edits will count as yours");
}

static void set_topic(struct session *s, const char *topic, json_t **kept, const json_t *event)
{
	json_decref(*kept);
	*kept = json_incref(json_object_get(event, "data"));
	control_changed(s, topic);
}

static void on_event(void *arg, const char *name, json_t *event)
{
	struct session *s = arg;

	if (strcmp(name, "changes") == 0)
		set_topic(s, "changes", &s->files->changes, event);
	else if (strcmp(name, "checkpoints") == 0)
		set_topic(s, "checkpoints", &s->files->checkpoints, event);
	else if (strcmp(name, "checkpoint") == 0)
		journal_add(s, "checkpoint", json_incref(json_object_get(event, "data")));
	else if (strcmp(name, "edited") == 0 && s->box)
		workspace_sample(s);
	else if (strcmp(name, "quiet") == 0 && s->box)
		workspace_went_quiet(s);
	else if (strcmp(name, "shared") == 0)
		warn_of_neighbours(s);
	else if (strcmp(name, "slow") == 0)
		s->files->slow = true;
	else if (strcmp(name, "progress") == 0 && !s->files->unheeded)
		session_progress(s, "reading the workspace", js_int(event, "done", 0),
				 js_int(event, "total", 0));
	else if (strcmp(name, "notice") == 0)
		session_notice(s, "%s", js_str(event, "text", ""));
}

static void on_opened(void *arg, struct jsonl_message *reply)
{
	struct session *s = arg;
	struct workspace *w = s->files;

	w->opening = false;
	if (!json_object_get(reply->body, "error"))
		return;
	w->error = xstrdup(js_str(reply->body, "error", ""));
	if (!w->unheeded || !s->box)
		return;
	session_notice(s, "the first checkpoint failed, and is tried again with the next: %s",
		       w->error);
	control_changed(s, "checkpoints");
}

static int await_opening(struct session *s, struct err *e)
{
	jobs_wait(s->files->jobs);
	return s->files->error ? err_set(e, 0, "%s", s->files->error) : 0;
}

/* The worker makes checkpoint 0 from the log by itself. A later start is at the log's present end.
 */
static int place_start(struct session *s, json_t *args, struct err *e)
{
	int dir = s->files->recording.dir;

	if (!s->resumed)
		return json_object_del(args, "kind");
	/* What is left of a rollback must be done before the agent runs, and before that moment. */
	if (faccessat(dir, WORKER_LOG_INTENT, F_OK, 0) == 0) {
		jobs_send(s->files->jobs, "open", NULL, on_opened, s);
		jobs_wait(s->files->jobs);
	}
	int64_t epoch = prune_mend_counter(dir, 0);

	js_set_int(args, "epoch", epoch);
	return epoch < 0 ? err_set(e, errno, "write the change log") : 0;
}

/* Takes `saved` and `first`, the arguments of the worker's first job. */
static int begin(struct session *s, json_t *saved, json_t *first, struct err *e)
{
	struct jobs_hooks hooks = { .event = on_event,
				    .restarted = workspace_reopen_worker,
				    .arg = s };
	AUTO_JSON json_t *args = first;
	AUTO_FREE char *store = saved ? workspace_store_path(saved, e) : NULL;
	struct workspace *w = s->files = xcalloc(1, sizeof *w);
	json_t *spans = json_object_get(saved, "idle");

	w->saved = saved;
	w->resample = evtimer_new(s->loop, on_resample, s);
	w->idleness = (struct idleness){ .spans = json_is_array(spans) ? json_incref(spans)
								       : json_array(),
					 .since = js_int(saved, "idle_since", 0),
					 .clocks = 1 };
	if (recording_open(&w->recording, s, first != NULL, first && !s->resumed, e) < 0)
		return -1;
	if (!store || (first && js_bool(saved, "staged") && staged_plan(s, e) < 0))
		return -1;
	w->config = workspace_config(s, store, js_str(saved, "key", ""), first != NULL, e);
	w->jobs = w->config ? jobs_new(s->loop, w->config, &hooks, e) : NULL;
	if (!w->jobs)
		return -1;
	/* The copy must stand before the sandbox is built on it. */
	if (first && js_bool(saved, "staged") && !s->resumed) {
		jobs_send(w->jobs, "stage", NULL, on_opened, s);
		if (await_opening(s, e) < 0)
			return err_wrap(e, "--staged");
	}
	if (first && w->recording.dir >= 0 && place_start(s, args, e) < 0)
		return -1;
	w->slow = false;
	w->opening = true;
	jobs_send(w->jobs, "open", json_incref(args), on_opened, s);
	return 0;
}

/* The key is not the session's name, which can be used again and need not be fit for a ref. */
static json_t *first_state(const struct session *s)
{
	AUTO_FREE char *store = folder_store_name(s->workspace);
	AUTO_FREE char *key = xasprintf("%" PRId64 "-%d", clock_wall_ms(), getpid());

	return json_pack("{si so ss sb}", "version", WORKSPACE_VERSION, "store", js_text(store),
			 "key", key, "staged", settings_bool(s->settings, "checkpoint.staged"));
}

static int prepare(struct session *s, struct err *e)
{
	json_t *saved = s->resumed ? workspace_load(s->dir, e) : first_state(s);
	const char *label = s->resumed ? "session resumed" : "start of session";

	if (begin(s, saved,
		  json_pack("{ss ss sb}", "kind", "start", "label", label, "starting", true),
		  e) < 0)
		return -1;
	idleness_interrupt(&s->files->idleness, s);
	return save(s, e);
}

/* With a log, a slow first scan can be corrected afterwards for all that the agent does meanwhile.
 */
static int start(struct session *s, struct err *e)
{
	struct workspace *w = s->files;

	if (w->recording.dir >= 0) {
		jobs_wait_until(w->jobs, &w->slow, FIRST_SCAN_PATIENCE_MS);
		w->unheeded = w->opening;
	}
	if (!w->unheeded && await_opening(s, e) < 0)
		return err_wrap(e, "the first checkpoint failed, so the command was not started");
	if (s->terminal)
		workspace_sample(s);
	return 0;
}

static int reopen(struct session *s, struct err *e)
{
	return begin(s, workspace_load(s->dir, e), NULL, e) < 0 ? -1 : await_opening(s, e);
}

static void on_finished(void *summary, struct jsonl_message *reply)
{
	json_object_update(summary, reply->body);
}

/* If the agent changed nothing, a long first scan is left to whichever command first needs it. */
static bool leaves_first_scan(struct session *s)
{
	struct workspace *w = s->files;
	struct changelog log = { .dir = w->recording.dir };

	if (!w->opening || log.dir < 0 || s->resumed)
		return false;
	jobs_wait_until(w->jobs, &(bool){ false }, LAST_SCAN_PATIENCE_MS);
	return w->opening && changelog_is_empty(&log);
}

static void finish(struct session *s, json_t *summary)
{
	AUTO_JSON json_t *reply = json_object();

	recording_stop(&s->files->recording);
	s->files->unheeded = false;
	if (leaves_first_scan(s)) {
		json_object_update_new(
			summary, json_pack("{s[] si s[]}", "files", "file_count", 0, "left_out"));
		return;
	}
	jobs_wait(s->files->jobs);
	idleness_sample(&s->files->idleness, s);
	jobs_send(s->files->jobs, "finish", NULL, on_finished, reply);
	jobs_wait(s->files->jobs);
	if (json_object_get(reply, "error"))
		session_notice(s, "the changes cannot be listed: %s", js_str(reply, "error", ""));
	else
		json_object_update(summary, reply);
	if (js_bool(s->files->saved, "staged"))
		js_set_bool(summary, "staged", true);
	save(s, &(struct err){ 0 });
}

static void close_module(struct session *s)
{
	struct workspace *w = s->files;

	if (!w)
		return;
	jobs_free(w->jobs);
	if (w->rolled_back && !js_bool(w->config, "watch"))
		save(s, &(struct err){ 0 });
	recording_close(&w->recording);
	event_free(w->resample);
	json_decref(w->saved);
	json_decref(w->config);
	json_decref(w->idleness.spans);
	json_decref(w->changes);
	json_decref(w->checkpoints);
	free(w->error);
	free(mem_take(&s->files));
}

static json_t *describe_changes(struct session *s)
{
	if (s->files->changes)
		return json_incref(s->files->changes);
	return json_pack("{si s[] si si si sb sb}", "from", 0, "files", "file_count", 0, "added", 0,
			 "removed", 0, "partial", true, "starting", true);
}

static json_t *describe_reads(struct session *s)
{
	return recording_reads(&s->files->recording);
}

json_t *workspace_checkpoints(struct session *s)
{
	json_t *data = s->files->checkpoints
			       ? json_deep_copy(s->files->checkpoints)
			       : json_pack("{s[] si sb}", "checkpoints", "size", 0, "undo", false),
	       *item;
	size_t i;

	json_array_foreach (json_object_get(data, "checkpoints"), i, item)
		if (memory_exists(s, js_int(item, "id", -1)))
			js_set_bool(item, "memory", true);
	if (s->files->error)
		json_object_set_new(data, "error", json_string(s->files->error));
	return data;
}

static const struct topic topics[] = {
	{ "changes", describe_changes, .when_ended = false },
	{ "checkpoints", workspace_checkpoints, .when_ended = true },
	{ "reads", describe_reads, .when_ended = true },
	{ 0 },
};

static void discard(struct session *s)
{
	workspace_forget(s->record, &(struct err){ 0 });
}

const struct module workspace_module = {
	.name = "workspace",
	.ops = workspace_ops,
	.topics = topics,
	.prepare = prepare,
	.start = start,
	.finish = finish,
	.reopen = reopen,
	.close = close_module,
	.discard = discard,
};
