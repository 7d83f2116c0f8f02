/* The supervisor's end of the worker: its set-up, its events and its replacement. */
#include <string.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "secrets/local_key.h"
#include "session/records/lasting.h"
#include "session/records/registry.h"
#include "session/records/store_record.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/checkpoints/git_state.h"
#include "session/supervisor/modules/checkpoints/staged.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/checkpoints/user_git.h"
#include "session/supervisor/modules/masks/module.h"
#include "session/supervisor/modules/status/status.h"

enum { REOPENS_MAX = 3, TIMEOUT_MIN_MS = 1000 };

static bool is_staged(const json_t *record)
{
	AUTO_JSON json_t *saved = store_record_load(js_str(record, "name", ""), &(struct err){ 0 });

	return js_bool(saved, "staged");
}

static void warn_of_neighbours(struct session *s)
{
	AUTO_JSON json_t *records = registry_list(&(struct err){ 0 }),
			 *here = js_text(s->workspace);
	json_t *record;
	size_t i;

	json_array_foreach (records, i, record)
		if (js_is(record, "state", "running") && !js_is(record, "name", s->name) &&
		    json_equal(json_object_get(record, "workspace"), here) && !is_staged(record))
			session_notice(
				s, "session %s is running in this directory too: %s",
				js_str(record, "name", ""),
				s->checkpoints->recording.dir < 0
					? "each will see, and can roll back, the other's edits"
					: "its edits will count as yours");
}

static void set_topic(struct session *s, const char *topic, json_t **kept, const char *json)
{
	json_decref(*kept);
	*kept = json_loads(json, 0, NULL);
	control_changed(s, topic);
}

/* The checkpoints are found through them. */
static void flush_records(struct session *s)
{
	struct err e = { 0 };

	if (lasting_begin(s->dir, &e) < 0)
		session_notice(s, "%s", e.text);
}

static void on_event(void *arg, struct message *m)
{
	struct session *s = arg;
	const struct worker_event *event = m->body;

	if (event->kind == WORKER_NOTICE)
		session_notice(s, "%s", event->text);
	else if (event->kind == WORKER_CHANGES)
		set_topic(s, "changes", &s->checkpoints->changes, event->text);
	else if (event->kind == WORKER_CHECKPOINTS)
		set_topic(s, "checkpoints", &s->checkpoints->list, event->text);
	else if (event->kind == WORKER_FLUSHED)
		flush_records(s);
	else if (event->kind == WORKER_CHECKPOINT)
		journal_add(s, "checkpoint", json_loads(event->text, 0, NULL));
	else if (event->kind == WORKER_PROGRESS && !s->checkpoints->unheeded)
		session_progress(s, "reading the workspace", event->done, event->total);
	else if (event->kind == WORKER_GIT)
		git_state_changed(s, event->text);
	else if (event->kind == WORKER_GIT_START)
		git_state_started(s, event->text);
	else if (event->kind == WORKER_SLOW)
		s->checkpoints->slow = true;
	else if (event->kind == WORKER_SHARED)
		warn_of_neighbours(s);
	else if (event->kind == WORKER_EDITED && s->box)
		checkpoints_sample(s);
	else if (event->kind == WORKER_QUIET && s->box)
		checkpoints_went_quiet(s);
	if (event->kind == WORKER_CHANGES || event->kind == WORKER_EDITED)
		status_files_changed(s, event->kind == WORKER_CHANGES ? s->checkpoints->changes
								      : NULL);
}

static void reopen_frozen(struct operation *op)
{
	operation_run(op, operation_end);
}

static void reopen_locked(struct operation *op)
{
	if (operation_failed(op))
		operation_end(op);
	else
		operation_freeze(op, reopen_frozen);
}

/* Without a change log, it may find any session's rollback to finish. */
static void reopen(struct operation *op)
{
	struct session *s = op->session;

	if (session_confirm_workspace(s, &op->error) < 0) {
		operation_end(op);
		return;
	}
	op->error = (struct err){ 0 };
	if (s->box && s->checkpoints->recording.dir < 0)
		operation_ask(op, JOB_LOCK, reopen_locked);
	else
		operation_run(op, operation_end);
}

static int on_started(void *arg, struct err *e)
{
	struct session *s = arg;
	struct checkpoints *c = s->checkpoints;
	struct worker_setup setup = c->setup;
	AUTO_SECRET struct secret *local = local_key_load(e);
	AUTO_SECRET struct secret *marks = local ? masks_key(s, e) : NULL;
	AUTO_FD int one = setup.local_key.fd = marks ? secret_pipe(local, e) : -1;
	AUTO_FD int other = setup.marks_key.fd = one < 0 ? -1 : secret_pipe(marks, e);

	if (other < 0)
		return -1;
	git_state_update(s, &setup.git);
	channel_send(helper_channel(c->worker), MESSAGE_AT(worker_setup, &setup));
	/* If opening is what kills them, the next job has to do without. */
	if (c->restarts && c->restarts <= REOPENS_MAX && !c->staging_now)
		operation_queue(operation_new(s, NULL, JOB_OPEN), reopen, true);
	return 0;
}

static void on_lost(void *arg, const char *why)
{
	struct session *s = arg;
	struct operation *op = STAILQ_FIRST(&s->checkpoints->operations);

	s->checkpoints->restarts++;
	if (op && op->asking && !operation_failed(op))
		err_set(&op->error, 0, "the checkpoint worker %s; try again", why);
	session_notice(s, "the checkpoint worker %s, and was started again", why);
}

static void on_failed(void *arg, const struct err *why)
{
	struct session *s = arg;
	struct operation *op = STAILQ_FIRST(&s->checkpoints->operations);

	s->checkpoints->gone = *why;
	if (op && op->asking)
		op->error = *why;
}

/* A glob may also be given as an absolute path, as a shell completes it. */
static void add_globs(const struct session *s, const char *key, struct strv *out)
{
	for (const struct setting *at = NULL; (at = settings_next(s->settings, key, at));)
		strv_add(out,
			 at->value + (paths_within(at->value, s->workspace) ? strlen(s->workspace)
									    : 0));
}

static void add_if_below(const struct session *s, const char *path, struct strv *out)
{
	if (path && paths_within(path, s->workspace) && path[strlen(s->workspace)])
		strv_add(out, path + strlen(s->workspace) + 1);
}

/* A store that held itself would grow with every checkpoint, and a recording with every frame. */
static void add_own_paths(const struct session *s, struct strv *out)
{
	for (int kind = 0; kind < PATHS_KINDS; kind++) {
		AUTO_FREE char *path = paths_of((enum paths_kind)kind, NULL, &(struct err){ 0 });
		AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;

		add_if_below(s, real, out);
	}
	add_if_below(s, settings_text(s->settings, "terminal.record"), out);
}

int checkpoints_start_worker(struct session *s, bool running, struct err *e)
{
	static const struct handler handlers[] = { { worker_event_layout, on_event }, { 0 } };
	static const struct helper_spec spec = { "bellglass-worker", "the checkpoint worker",
						 handlers,           .started = on_started,
						 .lost = on_lost,    .failed = on_failed };
	struct checkpoints *c = s->checkpoints;
	int64_t timeout = settings_number(s->settings, "checkpoint.timeout");

	c->setup = (struct worker_setup){
		.name = s->name,
		.session = s->path,
		.root = staged_host_path(s, s->workspace),
		.real = js_bool(c->saved, "staged") ? s->workspace : NULL,
		.store = store_record_path(c->saved, e),
		.history = js_str(c->saved, "key", ""),
		.logged = c->recording.dir >= 0,
		.watch = running,
		.max_file = (uint64_t)settings_number(s->settings, "checkpoint.max-file"),
		.max_store = (uint64_t)settings_number(s->settings, "checkpoint.max-store"),
		.keep_ms = settings_number(s->settings, "checkpoint.keep"),
		.quiet_ms = settings_number(s->settings, "checkpoint.quiet"),
		.timeout_ms = MAX(timeout, TIMEOUT_MIN_MS),
		.marks = masks_marks_path(s),
	};
	c->gone = (struct err){ 0 };
	c->restarts = 0;
	staged_set_up(s, &c->setup);
	add_globs(s, "checkpoint.skip", &c->setup.skip);
	add_globs(s, "checkpoint.cover", &c->setup.cover);
	add_own_paths(s, &c->setup.own);
	user_git_locate(s, &c->setup.outer);
	masks_config(s, &c->setup.masks);
	git_state_open(s, &c->setup.git);
	return c->setup.store ? helper_start_from(&s->spares, &c->worker, s->loop, &spec, s, e)
			      : -1;
}

void checkpoints_stop_worker(struct session *s)
{
	struct checkpoints *c = s->checkpoints;

	err_set(&c->gone, 0, "the session is ending");
	helper_free(mem_take(&c->worker));
	free(c->setup.root);
	free(c->setup.store);
	free(c->setup.marks);
	user_git_forget(&c->setup.outer);
	strv_free(&c->setup.skip);
	strv_free(&c->setup.cover);
	strv_free(&c->setup.own);
	mask_config_free(&c->setup.masks);
	git_state_close(s, &c->setup.git);
	c->setup = (struct worker_setup){ 0 };
}
