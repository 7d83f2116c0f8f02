#include "session/supervisor/modules/git/git_call.h"

#include <event2/event.h>
#include <string.h>
#include <sys/mman.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/broker/offers.h"
#include "session/supervisor/modules/checkpoints/arguments.h"
#include "session/supervisor/modules/checkpoints/git_state.h"
#include "session/supervisor/modules/checkpoints/state.h"

enum { ANSWER_MAX = 8 << 20 };

void git_call_end(struct git_call *c)
{
	c->op.session->git->waiting = NULL;
	child_cancel(c->child);
	if (c->loan)
		event_free(c->loan);
	fd_drop(&c->output);
	fd_drop(&c->lease);
	fd_drop(&c->op.patch);
	json_decref(c->args);
	json_decref(c->host);
	operation_end(&c->op);
}

void git_call_refuse(struct git_call *c, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);

	va_end(args);
	err_set(&c->op.error, 0, "%s", text);
	git_call_end(c);
}

static void go_on(struct operation *op)
{
	struct git_call *c = (struct git_call *)op;

	if (operation_failed(op))
		git_call_end(c);
	else if (op->session->git->stopped)
		git_call_refuse(c, "the session is ending");
	else
		c->next(c);
}

void git_call_stop_all(struct session *s)
{
	if (!s->git)
		return;
	s->git->stopped = true;
	if (s->git->waiting)
		go_on(s->git->waiting);
}

json_t *git_call_request(const struct session *s)
{
	AUTO_STRV struct strv writable = { 0 };

	launch_writable(&s->plan, &writable);
	return json_pack("{so so so}", "workspace", js_text(s->workspace), "session",
			 js_text(s->path), "writable", js_texts(writable.items));
}

/* An error that comes with git's output is the reply, so that the client gets both. */
static void on_host_done(void *arg, int status)
{
	struct git_call *c = arg;
	AUTO_BUF struct buf text = { 0 };

	c->child = NULL;
	c->op.session->git->waiting = NULL;
	lseek(c->output, 0, SEEK_SET);
	file_slurp(c->output, "git's answer", ANSWER_MAX, &text, &c->op.error);
	fd_drop(&c->output);
	json_decref(c->host);
	c->host = json_loads(buf_text(&text), JSON_ALLOW_NUL, NULL);
	if (!json_is_object(c->host))
		err_set(&c->op.error, 0, "bellglass-git ended with status %d", status);
	else if (js_str(c->host, "error", NULL) && !js_str(c->host, "output", NULL))
		err_set(&c->op.error, 0, "%s", js_str(c->host, "error", ""));
	go_on(&c->op);
}

static int spawn(struct git_call *c, const char *step, const json_t *request, struct err *e)
{
	struct session *s = c->op.session;
	AUTO_FREE char *program = paths_program("bellglass-git", e);
	AUTO_FREE char *text = json_dumps(request, JSON_COMPACT | JSON_ENSURE_ASCII);
	char *argv[] = { program, (char *)step, text, NULL };
	AUTO_STRV struct strv writable = { 0 }, env = { 0 };

	if (!program)
		return -1;
	if ((c->output = memfd_create("answer", MFD_CLOEXEC)) < 0)
		return err_set(e, errno, "make a file for git's answer");
	js_to_strv(json_object_get(request, "writable"), &writable);
	child_environment(&writable, &env);
	int stdio[] = { c->op.patch, c->output, STDERR_FILENO };
	pid_t pid = child_fork("bellglass-git", stdio, COUNT(stdio), e);

	if (pid == 0)
		child_become(&(struct child_job){ argv, .env = env.items }, stdio);
	if (pid > 0 && !(c->child = child_watch(s->loop, pid, on_host_done, c, e)))
		child_kill(pid);
	return c->child ? 0 : -1;
}

void git_call_host(struct git_call *c, const char *step, json_t *extra, git_step *next)
{
	AUTO_JSON json_t *request = git_call_request(c->op.session);

	json_object_update_new(request, extra);
	json_object_set_new(request, "path", js_text(c->op.job.path));
	json_object_set_new(request, "old_path", js_text(c->op.job.old_path));
	c->next = next;
	if (spawn(c, step, request, &c->op.error) < 0)
		git_call_end(c);
	else
		c->op.session->git->waiting = &c->op;
}

static json_t *offered_placeholders(const struct session *s)
{
	json_t *list = json_array();

	for (const struct offer *o = s->broker ? s->broker->offers : NULL; o; o = o->next)
		if (o->placeholder && !o->revealed)
			json_array_append_new(list,
					      json_pack("{so so}", "name", js_text(o->name),
							"placeholder", js_text(o->placeholder)));
	return list;
}

void git_call_worker(struct git_call *c, const char *step, git_step *next)
{
	AUTO_JSON json_t *told = c->host ? json_copy(c->host) : json_object();

	js_set_text(told, "step", step);
	json_object_set(told, "listed", json_object_get(c->args, "listed"));
	json_object_set(told, "reset", json_object_get(c->args, "reset"));
	json_object_set_new(told, "placeholders", offered_placeholders(c->op.session));
	AUTO_FREE char *text = json_dumps(told, JSON_COMPACT);

	c->next = next;
	c->op.job.git = text; /* The job is sent at once. */
	operation_run(&c->op, go_on);
}

static void on_frozen(struct operation *op)
{
	event_del(op->session->checkpoints->freeze_timer);
	go_on(op);
}

void git_call_freeze(struct git_call *c, git_step *next)
{
	c->next = next;
	operation_freeze(&c->op, on_frozen);
}

static void on_returned(UNUSED int fd, UNUSED short what, void *c)
{
	git_call_end(c);
}

void git_call_lend(struct git_call *c)
{
	struct session *s = c->op.session;

	c->loan = event_new(s->loop, c->lease, EV_READ, on_returned, c);
	if (event_add(c->loan, NULL) < 0) {
		git_call_refuse(c, "the descriptor of a commit must be a pipe");
		return;
	}
	call_reply(mem_take(&c->op.call), json_pack("{so}", "request", git_call_request(s)));
	s->git->waiting = &c->op;
}

static void on_turn(struct operation *op)
{
	struct git_call *c = (struct git_call *)op;

	if (arguments_read(c->args, &op->job, &op->error) < 0 ||
	    session_confirm_workspace(op->session, &op->error) < 0) {
		git_call_end(c);
		return;
	}
	op->error = (struct err){ 0 };
	/* To the worker, these would be a rollback's. */
	free(mem_take(&op->job.preview));
	op->job.dry_run = false;
	git_call_worker(c, "check", c->next);
}

void git_call_begin(struct session *s, struct call *call, json_t *args, git_step *first)
{
	AUTO_FREE struct operation *op = operation_new(s, call, JOB_GIT);
	struct git_call *c = xcalloc(1, sizeof *c);

	*c = (struct git_call){ .op = *op,
				.args = json_incref(args),
				.next = first,
				.output = -1,
				.lease = call_take_fd(call, 0) };
	operation_queue(&c->op, on_turn, false);
}
