#include "session/supervisor/supervisor.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/records/folder.h"
#include "session/records/project.h"
#include "session/records/registry.h"
#include "session/records/saved_options.h"
#include "session/records/whereabouts.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/checkpoints/workspace.h"
#include "session/supervisor/modules/egress/egress.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/supervisor/modules/ports/ports.h"
#include "session/supervisor/modules/tasks/tasks.h"

enum { FAILED = 125, STOP_GRACE_MS = 2000, NOTICES_KEPT = 20, PROGRESS_GAP_MS = 100 };

static const int stop_signals[] = { SIGTERM, SIGINT, SIGHUP };

struct life {
	json_t *record, *notices;
	struct strv once_writable; /* In earlier runs. What the agent planted there has stayed. */
	int lock;
	struct sandbox_hooks hooks;
	struct event *grace, *signals[COUNT(stop_signals)];
	int64_t progress_due;
	bool ending;
	int status;
	char *error; /* Why bellglass itself failed, or NULL. */
};

void session_notice(struct session *s, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);

	AUTO_JSON json_t *notice = json_pack("{ss so}", "time", clock_stamp(clock_wall_ms()).text,
					     "text", js_text(text));
	json_array_append(s->life->notices, notice);
	if (json_array_size(s->life->notices) > NOTICES_KEPT)
		json_array_remove(s->life->notices, 0);
	control_changed(s, "notices");
	control_event(s, "notice", notice);
	journal_add(s, "notice", json_incref(notice));
}

void session_progress(struct session *s, const char *what, int64_t done, int64_t total)
{
	if (clock_left(s->life->progress_due) > 0)
		return;
	s->life->progress_due = clock_ms() + PROGRESS_GAP_MS;

	AUTO_JSON json_t *progress = json_pack("{so sI sI}", "what", js_text(what), "done",
					       (json_int_t)done, "total", (json_int_t)total);
	control_event(s, "progress", progress);
}

void supervisor_end(struct session *s, int status)
{
	if (s->life->ending)
		return;
	s->life->ending = true;
	s->life->status = status;
	event_base_loopbreak(s->loop);
}

void session_abort(struct session *s, const char *why)
{
	if (!s->life->ending)
		s->life->error = xstrdup(why);
	supervisor_end(s, FAILED);
}

static void on_grace_over(UNUSED int fd, UNUSED short what, void *s)
{
	supervisor_end(s, 128 + SIGKILL);
}

void supervisor_stop(struct session *s)
{
	struct timeval grace = clock_timeval(STOP_GRACE_MS);

	if (s->life->grace || !s->agent)
		return;
	s->life->grace = evtimer_new(s->loop, on_grace_over, s);
	evtimer_add(s->life->grace, &grace);
	task_signal(s->agent, SIGTERM);
	/* An interactive shell ignores SIGTERM, and a stopped job acts on nothing. */
	if (s->terminal)
		task_signal(s->agent, SIGHUP);
	task_signal(s->agent, SIGCONT);
}

static void on_stop_signal(UNUSED int signo, UNUSED short what, void *s)
{
	supervisor_stop(s);
}

static void on_lost(void *arg, const char *why)
{
	struct session *s = arg;
	AUTO_FREE char *reason = xasprintf("the sandbox ended: %s", why);

	tasks_lost(s);
	session_abort(s, reason);
}

static void on_notice(void *s, const char *text)
{
	session_notice(s, "%s", text);
}

static void on_bypassed(void *s, int protocol, const struct sockaddr *to,
			const struct sandbox_program *by)
{
	egress_bypassed(s, protocol, to, by);
}

int supervisor_recall(struct settings *settings, const json_t *record, struct err *e)
{
	return saved_options_load(settings, json_object_get(record, "options"), e);
}

int supervisor_confirm_workspace(struct session *s, struct err *e)
{
	json_t *record = s->life->record;

	if (whereabouts_check(record, e) < 0)
		return -1;
	return !s->box && whereabouts_replaced(record) ? registry_adopt(record, e) : 0;
}

/* From here on, the process has nothing of the caller's terminal or directory. */
static int move_in(struct session *s, struct err *e)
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
	json_t *record = s->life->record = registry_find(name, e);
	const struct module *module;

	if (!record || whereabouts_check(record, e) < 0)
		return -1;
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
	s->settings = session_settings();
	if (!s->row || move_in(s, e) < 0 || supervisor_recall(s->settings, record, e) < 0 ||
	    settings_load(s->settings, s->workspace, s->command.items[0], e) < 0)
		return -1;
	for (size_t i = 0; (module = session_module_at(i)); i++)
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
	js_to_strv(json_object_get(last, "writable"), &s->life->once_writable);
	if (whereabouts_check(last, e) < 0 ||
	    saved_options_check(s->settings, json_object_get(last, "options"), e) < 0)
		return -1;
	s->name = xstrdup(name);
	return 0;
}

static int settle(struct session *s, const struct start *start, struct err *e)
{
	s->settings = start->settings;
	s->workspace = xstrdup(start->workspace);
	strv_add_all(&s->command, start->command);
	s->headless = start->headless;
	s->terminal = start->terminal;
	s->resumed = start->mode == START_RESUME;
	s->vault_key = start->vault_key;
	s->rows = start->rows;
	s->cols = start->cols;
	s->row = backend_find(settings_text(s->settings, "sandbox.row"), e);
	if (!s->row)
		return -1;
	if (!s->resumed)
		s->name = registry_create(start->name, s->workspace, &s->life->lock, e);
	else if ((s->life->lock = registry_lock(start->name, e)) >= 0)
		take_over(s, start->name, e);
	if (!s->name)
		return -1;
	folder_register(s->workspace);
	s->project = project_register(s->workspace);
	return move_in(s, e);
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
	const struct strv *earlier = &s->life->once_writable;
	AUTO_STRV struct strv writable = { 0 };

	launch_writable(&s->plan, &writable);
	for (size_t i = 0; i < earlier->count; i++)
		if (!strv_has(&writable, earlier->items[i]))
			strv_add(&writable, earlier->items[i]);
	return js_texts(writable.items);
}

static int open_doors(struct session *s, struct err *e)
{
	AUTO_FREE char *runtime = paths_make(PATHS_RUNTIME, NULL, e);

	if (!runtime)
		return -1;
	AUTO_FREE char *socket = xasprintf("%s/%s.%d", runtime, s->name, getpid());
	json_t *record = s->life->record;
	js_set_text(record, "started", clock_stamp(clock_wall_ms()).text);
	js_set_text(record, "state", "running");
	js_set_text(record, "socket", socket);
	js_set_int(record, "pid", getpid());
	json_object_set_new(record, "writable", ever_writable(s));
	if (json_object_set_new(record, "options", saved_options_save(s->settings, e)) < 0)
		return -1;
	return control_listen(s, socket, e) < 0 ? -1 : registry_save(s->dir, record, e);
}

static int build(struct session *s, struct err *e)
{
	struct life *life = s->life;
	json_t *first = identity(s);
	const struct module *module;

	life->record = json_copy(first);
	whereabouts_note(life->record, s->path);
	js_set_int(first, "version", JOURNAL_VERSION);
	journal_add(s, "start", first);
	if (begin_plan(s, e) < 0)
		return -1;
	for (size_t i = 0; (module = session_module_at(i)); i++)
		if (module->prepare && module->prepare(s, e) < 0)
			return -1;
	life->hooks = (struct sandbox_hooks){ .settle = guarded_settle,
					      .lost = on_lost,
					      .bypassed = on_bypassed,
					      .notice = on_notice,
					      .dialled = ports_dialled,
					      .bound = ports_bound,
					      .arg = s };
	s->box = sandbox_start(s->row, &s->plan, s->loop, &life->hooks, e);
	if (!s->box)
		return -1;
	for (size_t i = 0; (module = session_module_at(i)); i++)
		if (module->start && module->start(s, e) < 0)
			return -1;
	return life->ending ? err_set(e, 0, "%s", life->error ? life->error : "stopped")
			    : open_doors(s, e);
}

static void catch_signals(struct session *s)
{
	for (size_t i = 0; i < COUNT(stop_signals); i++) {
		s->life->signals[i] = evsignal_new(s->loop, stop_signals[i], on_stop_signal, s);
		evsignal_add(s->life->signals[i], NULL);
	}
	/* Until now it died with its starter. An agent on pipes is still of no use without it. */
	prctl(PR_SET_PDEATHSIG, s->terminal ? 0 : SIGTERM);
}

static void remove_sandbox(struct session *s)
{
	control_unlisten(s);
	tasks_lost(s);
	sandbox_destroy(mem_take(&s->box));
	guarded_stop(s);
}

static void close_modules(struct session *s)
{
	size_t count = 0;
	struct err e;

	while (session_module_at(count))
		count++;
	while (count-- > 0)
		if (session_module_at(count)->close)
			session_module_at(count)->close(s);
	if (s->plan.scratch && file_remove_tree(AT_FDCWD, s->plan.scratch, &e) < 0)
		fprintf(stderr, "bellglass: %s\n", e.text);
	journal_close(s);
	strv_free(&s->life->once_writable);
}

static void save_ending(struct session *s, json_t *ending)
{
	json_t *record = s->life->record;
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
	AUTO_JSON json_t *ending =
		json_pack("{si so}", "status", s->life->status, "summary", summary);
	const struct module *module;

	if (s->life->error)
		js_set_text(ending, "error", s->life->error);
	remove_sandbox(s);
	for (size_t i = 0; (module = session_module_at(i)); i++)
		if (module->finish)
			module->finish(s, summary);

	/* The agent's last words are for the user's eyes, and are not kept. */
	AUTO_JSON json_t *kept = json_deep_copy(ending);
	json_object_del(json_object_get(kept, "summary"), "screen");
	journal_add(s, "exit", json_incref(kept));
	close_modules(s);
	save_ending(s, kept);
	/* By the time that a client hears of the end, the session can be removed or resumed. */
	fd_drop(&s->life->lock);
	control_event(s, "exit", ending);
}

/* A new session that never ran its command leaves nothing behind. */
static void abandon(struct session *s)
{
	struct err ignored;

	remove_sandbox(s);
	close_modules(s);
	if (s->name && !s->resumed) {
		if (s->life->record)
			workspace_forget(s->life->record, &ignored);
		registry_remove(s->name, &ignored);
	}
	fd_drop(&s->life->lock);
}

static void refuse_start(struct call *starter, int status, const struct err *e)
{
	call_reply(starter, json_pack("{si so}", "status", status, "why", js_text(e->text)));
}

static void run_session(struct session *s, const struct start *start, struct call *starter)
{
	struct err e = { 0 };
	int status = FAILED;
	bool built = settle(s, start, &e) == 0 && build(s, &e) == 0;

	/* Before the starter is answered, since it may exit at once. */
	if (built)
		catch_signals(s);
	if (!built || tasks_start_agent(s, starter, &status, &e) < 0) {
		abandon(s);
		refuse_start(starter, status, &e);
		return;
	}
	while (!s->life->ending)
		event_base_dispatch(s->loop);
	conclude(s);
}

static void run_review(struct session *s, const char *name, struct call *starter)
{
	struct err e = { 0 };

	if (review(s, name, &e) < 0) {
		refuse_start(starter, FAILED, &e);
	} else {
		/* A rollback that has begun should finish, even if its client is killed. */
		prctl(PR_SET_PDEATHSIG, 0);
		call_reply(starter, json_pack("{ss}", "name", name));
		event_base_dispatch(s->loop);
	}
	close_modules(s);
}

pid_t supervisor_fork(const struct start *start, int *sock, struct err *e)
{
	AUTO_FD int ours = -1, theirs = -1;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	pid_t pid = child_fork("bellglass-super", (int[]){ theirs, start->vault_key }, 2, e);
	if (pid != 0) {
		*sock = pid < 0 ? -1 : fd_take(&ours);
		return pid;
	}

	struct life life = {
		.notices = json_array(),
		.lock = -1,
		.progress_due = clock_ms() + PROGRESS_GAP_MS,
	};
	struct session s = { .loop = event_base_new(), .dir = -1, .life = &life };
	if (!s.loop || setsid() < 0)
		_exit(FAILED);
	struct call *starter = control_open(&s, theirs);
	if (start->mode == START_REVIEW)
		run_review(&s, start->name, starter);
	else
		run_session(&s, start, starter);
	control_close(&s);
	_exit(0);
}

static void op_stop(struct session *s, struct call *call, UNUSED json_t *args)
{
	supervisor_stop(s);
	call_reply(call, NULL);
}

static json_t *describe_session(struct session *s)
{
	json_t *shown = json_copy(s->life->record);
	AUTO_STRV struct strv writable = { 0 };

	launch_writable(&s->plan, &writable);
	json_object_set_new(shown, "writable", js_texts(writable.items));
	json_object_del(shown, "options");
	json_object_del(shown, "identity");
	js_set_bool(shown, "terminal", s->terminal);
	return shown;
}

static json_t *describe_notices(struct session *s)
{
	return json_incref(s->life->notices);
}

static const struct setting_spec keys[] = {
	{ "session.workspace", "C", "DIR", "The workspace; by default the current directory",
	  SETTING_PATH, .option_only = true },
	{ "session.name", "name", "NAME", "The session's name; by default from the workspace",
	  SETTING_TEXT, .check = registry_check_name, .option_only = true },
	{ "session.headless", "headless", NULL, "No screen: relay stdin, stdout and stderr",
	  SETTING_BOOL, .option_only = true },
	{ "session.detach", "detach", NULL, "Start in the background and print the session's name",
	  SETTING_BOOL, .option_only = true },
	{ 0 },
};

static const struct op ops[] = { { "stop", op_stop, true }, { 0 } };
static const struct topic topics[] = {
	{ "session", describe_session, true },
	{ "notices", describe_notices, true },
	{ 0 },
};

const struct module life_module = {
	.name = "session", .settings = keys, .ops = ops, .topics = topics
};
