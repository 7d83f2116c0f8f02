#include "session/supervisor/supervisor.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "backends/sandbox/saved.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/ipc/spares.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/config/saved_options.h"
#include "session/protocol/wake.h"
#include "session/records/folder.h"
#include "session/records/journal_reader.h"
#include "session/records/project.h"
#include "session/records/registry.h"
#include "session/records/whereabouts.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/upkeep/upkeep.h"

static const int stop_signals[] = { SIGTERM, SIGINT, SIGHUP };

struct supervisor {
	struct session session;
	struct strv once_writable; /* In earlier runs. What the agent planted there has stayed. */
	int lock;
};

static struct supervisor *top(const struct session *s)
{
	return (struct supervisor *)s;
}

static void on_stop_signal(UNUSED int signo, UNUSED short what, void *s)
{
	session_stop(s);
}

static void end_tasks(struct session *s)
{
	FOREACH_MODULE (module, s)
		if (module->tasks_gone)
			module->tasks_gone(s);
}

static void on_lost(void *arg, const char *why)
{
	struct session *s = arg;
	AUTO_FREE char *reason = xasprintf("the sandbox ended: %s", why);

	end_tasks(s);
	session_abort(s, reason);
}

static void on_notice(void *s, const char *text)
{
	session_notice(s, "%s", text);
}

/* From here on, the process has nothing of the caller's terminal or directory. */
static int enter_directory(struct session *s, struct err *e)
{
	AUTO_FREE char *path = registry_path(s->name, e);

	if (!path)
		return -1;
	if (!(s->path = realpath(path, NULL)))
		return err_set(e, errno, "open %s", path);
	s->dir = open(s->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	AUTO_FD int log =
		openat(s->dir, "supervisor.log", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	if (null < 0 || log < 0 || dup2(null, 0) < 0 || dup2(null, 1) < 0 || dup2(log, 2) < 0 ||
	    chdir("/") < 0)
		return err_set(e, errno, "open %s", s->path);
	return journal_open(s, e);
}

static int review(struct session *s, const char *name, struct err *e)
{
	json_t *record = s->record = registry_find(name, e);

	if (!record || whereabouts_check(record, e) < 0)
		return -1;
	/* Opening it may finish a rollback that was cut short. */
	AUTO_FD int hold = registry_hold(record, e);

	if (hold < 0)
		return -1;
	js_set_text(record, "state", "ended");
	s->name = xstrdup(name);
	s->workspace = js_bytes(json_object_get(record, "workspace"));
	s->project = js_bytes(json_object_get(record, "project"));
	js_to_strv(json_object_get(record, "command"), &s->command);
	s->headless = true;
	if (!s->workspace || !s->project || s->command.count == 0)
		return err_set(
			e, 0,
			"the record of session %s is damaged; remove it with: bellglass rm %s",
			name, name);
	s->row = backend_find(js_str(record, "row", ""), e);
	if (!s->row || enter_directory(s, e) < 0 ||
	    saved_options_load(s->settings, record, e) < 0 ||
	    settings_load(s->settings, s->workspace, s->command.items[0], e) < 0)
		return -1;
	FOREACH_MODULE (module, s)
		if (module->reopen && module->reopen(s, e) < 0)
			return -1;
	return 0;
}

/* Keeps what the new record takes over from the last run's. */
static int take_over(struct session *s, const char *name, struct err *e)
{
	AUTO_JSON json_t *last = registry_find(name, e);

	if (!last)
		return -1;
	js_set_text(last, "workspace", s->workspace);
	js_to_strv(json_object_get(last, "writable"), &top(s)->once_writable);
	if (whereabouts_check(last, e) < 0 || saved_options_check(s->settings, last, e) < 0)
		return -1;
	s->name = xstrdup(name);
	s->earlier = mem_take(&last);
	return 0;
}

static int claim(struct session *s, const struct start *start, struct err *e)
{
	for (size_t i = 0; i < start->setting_count; i++) {
		const struct start_setting *it = &start->settings[i];

		if (settings_add(s->settings, it->key, it->value, it->source, it->origin, e) < 0)
			return -1;
	}
	s->workspace = xstrdup(start->workspace);
	strv_add_all(&s->command, start->command.items);
	s->headless = start->headless;
	s->terminal = start->terminal;
	s->fork_of = *start->fork_of ? xstrdup(start->fork_of) : NULL;
	s->fork_at = start->fork_at;
	s->waking = start->mode == START_WAKE;
	s->resumed = start->mode == START_RESUME || s->waking;
	s->restarts = start->restarts;
	s->rows = start->rows;
	s->cols = start->cols;
	s->row = backend_find(settings_text(s->settings, "sandbox.row"), e);
	if (!s->row)
		return -1;
	if (!s->resumed)
		s->name = registry_create(*start->name ? start->name : NULL, s->workspace,
					  &top(s)->lock, e);
	else if ((top(s)->lock = registry_lock(start->name, e)) >= 0)
		take_over(s, start->name, e);
	if (!s->name || (!s->resumed && upkeep_reclaim(s->name, e) < 0))
		return -1;
	folder_register(s->workspace);
	s->project = project_register(s->workspace);
	return enter_directory(s, e);
}

static int begin_plan(struct session *s, struct err *e)
{
	s->plan.name = xstrdup(s->name);
	s->plan.workspace = xstrdup(s->workspace);
	s->plan.scratch = xasprintf("%s/scratch", s->path);
	s->plan.network = true;
	if (file_remove_tree(AT_FDCWD, s->plan.scratch, e) < 0)
		return -1;
	return file_make_dirs(AT_FDCWD, s->plan.scratch, 0700, e);
}

static json_t *identity(const struct session *s)
{
	return json_pack("{ss ss so so so}", "name", s->name, "row", backend_name(s->row),
			 "workspace", js_text(s->workspace), "project", js_text(s->project),
			 "command", js_texts(s->command.items));
}

static json_t *ever_writable(const struct session *s)
{
	const struct strv *earlier = &top(s)->once_writable;
	AUTO_STRV struct strv writable = { 0 };

	launch_writable(&s->plan, &writable);
	for (size_t i = 0; i < earlier->count; i++)
		if (!strv_has(&writable, earlier->items[i]))
			strv_add(&writable, earlier->items[i]);
	return js_texts(writable.items);
}

static int publish(struct session *s, struct err *e)
{
	AUTO_FREE char *runtime = paths_make(PATHS_RUNTIME, NULL, e);

	if (!runtime)
		return -1;
	AUTO_FREE char *socket = xasprintf("%s/%s.%d", runtime, s->name, getpid());
	json_t *record = s->record;
	js_set_text(record, "started", clock_stamp(clock_wall_ms()).text);
	js_set_text(record, "state", "running");
	js_set_text(record, "socket", socket);
	js_set_int(record, "pid", getpid());
	json_object_set_new(record, "writable", ever_writable(s));
	if (json_object_set_new(record, "options", saved_options_save(s->settings, e)) < 0)
		return -1;
	return control_listen(s, socket, e) < 0 ? -1 : registry_save(s->dir, record, e);
}

/* Nearly every session has these helpers, which load while the plan is made. */
static int prepare(struct session *s, struct err *e)
{
	spares_add(&s->spares, "bellglass-worker");
	spares_add(&s->spares, "bellglass-gate");
	if (backend_contains(s->row) && !backend_copies(s->row))
		spares_add(&s->spares, "bellglass-fileserver");
	FOREACH_MODULE (module, s)
		if (module->prepare && module->prepare(s, e) < 0)
			return -1;
	return 0;
}

static int build(struct session *s, struct err *e)
{
	json_t *first = identity(s);

	s->record = json_copy(first);
	whereabouts_note(s->record, s->path);
	js_set_int(first, "version", JOURNAL_VERSION);
	journal_add(s, "start", first);
	if (begin_plan(s, e) < 0)
		return -1;
	int prepared = prepare(s, e);

	spares_free(&s->spares);
	if (prepared < 0)
		return -1;
	s->box = sandbox_start(s->row, &s->plan, s->loop, &s->hooks, e);
	if (!s->box)
		return -1;
	FOREACH_MODULE (module, s)
		if (module->start && module->start(s, e) < 0)
			return -1;
	return s->ending ? err_set(e, 0, "%s", s->error ? s->error : "stopped") : publish(s, e);
}

static void catch_signals(struct session *s)
{
	for (size_t i = 0; i < COUNT(stop_signals); i++)
		evsignal_add(evsignal_new(s->loop, stop_signals[i], on_stop_signal, s), NULL);
	/* Until now it died with its starter. An agent on pipes is still of no use without it. */
	prctl(PR_SET_PDEATHSIG, s->terminal ? 0 : SIGTERM);
}

static void remove_sandbox(struct session *s)
{
	control_unlisten(s);
	end_tasks(s);
	sandbox_destroy(mem_take(&s->box));
	FOREACH_MODULE (module, s)
		if (module->sandbox_gone)
			module->sandbox_gone(s);
}

static void close_modules(struct session *s)
{
	size_t count = 0;
	struct err e;

	while (s->modules[count])
		count++;
	while (count-- > 0)
		if (s->modules[count]->close)
			s->modules[count]->close(s);
	if (s->plan.scratch && file_remove_tree(AT_FDCWD, s->plan.scratch, &e) < 0)
		fprintf(stderr, "bellglass: %s\n", e.text);
	journal_close(s);
	strv_free(&top(s)->once_writable);
	js_drop(&s->earlier);
}

static void save_ending(struct session *s, json_t *ending)
{
	json_t *record = s->record;
	struct err e;

	json_object_del(record, "socket");
	json_object_del(record, "pid");
	js_set_text(record, "ended", clock_stamp(clock_wall_ms()).text);
	json_object_update(record, ending);
	if (registry_save(s->dir, record, &e) < 0)
		session_notice(s, "%s", e.text);
}

static void conclude(struct session *s)
{
	json_t *summary = json_object();
	AUTO_JSON json_t *ending = json_pack("{si so}", "status", s->status, "summary", summary);

	if (s->error)
		js_set_text(ending, "error", s->error);
	remove_sandbox(s);
	FOREACH_MODULE (module, s)
		if (module->finish)
			module->finish(s, summary);

	/* The agent's last words are for the user's eyes, and are not kept. */
	AUTO_JSON json_t *kept = json_deep_copy(ending);
	json_object_del(json_object_get(kept, "summary"), "screen");
	if (s->hibernated) {
		json_object_del(kept, "status");
		json_object_set(ending, "hibernated", json_object_get(s->record, "hibernated"));
		journal_add(s, "hibernate",
			    json_pack("{sO*}", "checkpoint",
				      json_object_get(json_object_get(ending, "hibernated"),
						      "checkpoint")));
	} else {
		journal_add(s, "exit", json_incref(kept));
	}
	close_modules(s);
	save_ending(s, kept);
	/* By the time that a client hears of the end, the session can be removed or resumed. */
	fd_drop(&top(s)->lock);
	control_event(s, "exit", ending);
}

/* A new session that never ran its command leaves nothing behind. */
static void abandon(struct session *s)
{
	struct err ignored;

	remove_sandbox(s);
	close_modules(s);
	if (s->name && !s->resumed) {
		FOREACH_MODULE (module, s)
			if (s->record && module->discard)
				module->discard(s);
		registry_remove(s->name, &ignored);
		upkeep_sweep();
	}
	fd_drop(&top(s)->lock);
}

static void refuse_start(struct call *starter, int status, const struct err *e)
{
	json_t *reply = json_pack("{si so}", "status", status, "why", js_text(e->text));

	if (e->code == ESTALE)
		js_set_bool(reply, "refused", true);
	call_reply(starter, reply);
}

/* Whether an engine that could not go on from saved memory may do so at another try. */
static bool is_passing(const struct err *e)
{
	return e->code == ETIMEDOUT || e->code == ENOSPC || e->code == EDQUOT || e->code == ENOMEM;
}

static int launch(struct session *s, struct call *starter, struct err *e)
{
	/* Before the starter is answered, since it may exit at once. */
	catch_signals(s);
	FOREACH_MODULE (module, s)
		if (module->launch && module->launch(s, starter, e) < 0)
			return s->plan.saved && !is_passing(e) ? saved_refuse(e, "%s", e->text)
							       : -1;
	return 0;
}

static void run_session(struct session *s, const struct start *start, struct call *starter)
{
	struct err e = { 0 };

	if (claim(s, start, &e) < 0 || build(s, &e) < 0 || launch(s, starter, &e) < 0) {
		int status = s->ending ? SESSION_FAILED : s->status;

		abandon(s);
		refuse_start(starter, status, &e);
		return;
	}
	control_serve(s);
	while (!s->ending)
		event_base_dispatch(s->loop);
	conclude(s);
}

static void run_review(struct session *s, const char *name, struct call *starter)
{
	struct err e = { 0 };

	if (review(s, name, &e) < 0) {
		refuse_start(starter, SESSION_FAILED, &e);
	} else {
		/* A rollback that has begun should finish, even if its client is killed. */
		prctl(PR_SET_PDEATHSIG, 0);
		call_reply(starter, json_pack("{ss}", "name", name));
		event_base_dispatch(s->loop);
	}
	close_modules(s);
}

/* If this fails, the session stays hibernated, and whoever next wakes it is told why. */
static void wake_elsewhere(const struct session *s)
{
	struct err e = { 0, "its workspace cannot be entered" };
	AUTO_CLIENT struct client *next =
		chdir(s->workspace) < 0 ? NULL : wake_open(s->name, NULL, &(struct wake){ 0 }, &e);

	if (!next)
		fprintf(stderr, "bellglass: %s\n", e.text);
}

int supervisor_run(struct start *start)
{
	struct supervisor self = { .lock = -1 };
	struct session *s = &self.session;
	bool uses_vault = start->vault_key.fd >= 0; /* Only a client can unlock it again. */

	*s = (struct session){
		.loop = event_base_new(),
		.modules = supervisor_modules,
		.settings = session_settings(),
		.dir = -1,
		.hold = -1,
		.vault_key = fd_take(&start->vault_key.fd),
		.hooks = { .lost = on_lost, .notice = on_notice, .arg = s },
		.notices = json_array(),
		.progress_due = clock_ms() + PROGRESS_GAP_MS,
		.status = SESSION_FAILED,
	};
	if (!s->loop || setsid() < 0)
		return SESSION_FAILED;
	struct call *starter = control_open(s, fd_take(&start->control.fd));
	if (start->mode == START_REVIEW)
		run_review(s, start->name, starter);
	else
		run_session(s, start, starter);
	control_close(s);
	if (s->hibernated && !uses_vault &&
	    js_int(json_object_get(s->record, "hibernated"), "evictions", 0))
		wake_elsewhere(s);
	return 0;
}
