/* The control operations. Each is a job for the worker, some with the sandbox frozen around it. */
#include <string.h>

#include "backends/sandbox/blocking.h"
#include "base/mem.h"
#include "session/guard/record/log.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/checkpoints/memory.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/checkpoints/workspace.h"
#include "session/supervisor/modules/guard/guarded.h"

enum { LABEL_MAX = 200 };

struct operation {
	struct session *session;
	struct call *call; /* NULL if nobody waits. */
	json_t *args;
	bool frozen;
	const char *op;
	json_t *reply; /* Kept while the sandbox is restored or thawed. */
};

/* Takes args. */
static struct operation *operation_new(struct session *s, struct call *call, json_t *args)
{
	struct operation *operation = xcalloc(1, sizeof *operation);

	*operation = (struct operation){ .session = s, .call = call, .args = args };
	return operation;
}

static void operation_end(void *arg, struct jsonl_message *reply);

static void on_thawed(void *arg, UNUSED const struct err *why)
{
	struct operation *operation = arg;
	AUTO_JSON json_t *body = operation->reply;

	if (operation->session->box)
		workspace_sample(operation->session);
	operation_end(operation, &(struct jsonl_message){ .body = body, .fds = { -1 } });
}

static void operation_end(void *arg, struct jsonl_message *reply)
{
	AUTO_FREE struct operation *operation = arg;
	struct session *s = operation->session;
	const char *error = js_str(reply->body, "error", NULL);

	if (operation->frozen && s->box) {
		operation->frozen = false;
		operation->reply = json_incref(reply->body);
		sandbox_thaw(s->box, on_thawed, mem_take(&operation));
		return;
	}
	json_decref(operation->args);
	if (operation->call && error)
		call_refuse(operation->call, "%s", error);
	else if (operation->call)
		call_reply_fds(operation->call, json_incref(reply->body), reply->fds,
			       reply->fds[0] >= 0);
	else if (error)
		session_notice(s, "%s", error);
}

/* For an operation that has a call, and has not frozen the sandbox. */
static void operation_fail(struct operation *operation, const struct err *e)
{
	call_fail(operation->call, e);
	json_decref(operation->args);
	free(operation);
}

static void freeze(struct operation *operation, sandbox_done *done)
{
	struct session *s = operation->session;

	if (!s->box) {
		done(operation, NULL);
		return;
	}
	workspace_sample(s);
	guarded_refuse_waiting(s);
	sandbox_freeze(s->box, done, operation);
}

static void send_operation(struct operation *operation, const char *op, jobs_reply_fn *done)
{
	jobs_send(operation->session->files->jobs, op, json_copy(operation->args), done, operation);
}

static void add_mapped(struct operation *operation)
{
	if (operation->session->box)
		json_object_set_new(operation->args, "mapped", activity_mapped(operation->session));
}

static void on_checkpoint(void *arg, struct jsonl_message *reply)
{
	struct session *s = ((struct operation *)arg)->session;
	const char *error = js_str(reply->body, "error", NULL);

	free(s->files->error);
	s->files->error = error ? xasprintf("the checkpoint failed: %s", error) : NULL;
	if (js_bool(((struct operation *)arg)->args, "memory"))
		memory_keep(s, js_int(reply->body, "id", -1));
	if (error) {
		journal_add(s, "checkpoint-failed", json_pack("{ss}", "error", error));
		json_object_set_new(reply->body, "error", json_string(s->files->error));
	}
	control_changed(s, "checkpoints");
	operation_end(arg, reply);
}

/* The worker then takes out of its scan whatever the log has after this moment. */
static bool cut_without_freezing(struct operation *operation)
{
	struct session *s = operation->session;
	int dir = s->files->recording.dir;

	if (dir < 0 || !s->box || (!s->files->opening && !guarded_waiting(s)))
		return false;
	int64_t epoch = log_take_number(dir, 0);

	if (epoch >= 0)
		js_set_int(operation->args, "epoch", epoch);
	return true;
}

/* A checkpoint of a running sandbox is better than none. */
static void on_frozen(void *arg, const struct err *why)
{
	struct operation *operation = arg;

	operation->frozen = !why;
	if (why && js_bool(operation->args, "memory")) {
		memory_keep(operation->session, -1);
		operation_fail(operation, why);
		return;
	}
	if (why && operation->session->box)
		session_notice(operation->session, "this checkpoint is of a running sandbox: %s",
			       why->text);
	add_mapped(operation);
	send_operation(operation, "checkpoint", on_checkpoint);
}

static void cut(struct operation *operation)
{
	struct err e = { 0 };

	if (js_bool(operation->args, "memory")) {
		if (memory_save(operation->session, on_frozen, operation, &e) < 0)
			operation_fail(operation, &e);
	} else if (cut_without_freezing(operation)) {
		add_mapped(operation);
		send_operation(operation, "checkpoint", on_checkpoint);
	} else {
		freeze(operation, on_frozen);
	}
}

static void on_gathered(void *operation, struct jsonl_message *reply)
{
	if (json_object_get(reply->body, "error"))
		on_checkpoint(operation, reply);
	else
		cut(operation);
}

/* One line of valid UTF-8, of bounded length. */
static json_t *label_of(const char *text)
{
	AUTO_STRV struct strv words = { 0 };
	AUTO_FREE char *start = xstrndup(text, 8 * (size_t)LABEL_MAX);

	strv_split(&words, start, " \t\r\n");
	AUTO_FREE char *line = strv_join(&words, " ");
	size_t end = strnlen(line, LABEL_MAX);

	while (end && (line[end] & 0xc0) == 0x80)
		end--;
	return js_textn(line, end);
}

static struct operation *checkpoint_operation(struct session *s, struct call *call,
					      const char *kind, const char *label)
{
	return operation_new(s, call, json_pack("{ss so}", "kind", kind, "label", label_of(label)));
}

/* Most of the work is done before the freeze, so that the agent hardly stops. */
static void gather_then_cut(struct operation *operation)
{
	if (operation->session->box && !operation->session->files->opening)
		send_operation(operation, "gather", on_gathered);
	else
		cut(operation);
}

void workspace_went_quiet(struct session *s)
{
	gather_then_cut(checkpoint_operation(s, NULL, "quiet", "after the agent's edits"));
}

void workspace_prompted(struct session *s, const char *text)
{
	AUTO_FREE char *label = *text ? xasprintf("before: %s", text) : xstrdup("before a prompt");

	if (s->files && s->box && settings_bool(s->settings, "checkpoint.prompts"))
		cut(checkpoint_operation(s, NULL, "prompt", label));
}

static void reopen(void *operation, const struct err *why)
{
	((struct operation *)operation)->frozen = !why;
	send_operation(operation, "open", operation_end);
}

void workspace_reopen_worker(void *session)
{
	struct session *s = session;
	struct err e = { 0 };

	session_notice(s, "the process that keeps the checkpoints died, and was started again");
	if (session_confirm_workspace(s, &e) < 0) {
		session_notice(s, "%s", e.text);
		return;
	}
	struct operation *operation = operation_new(s, NULL, json_object());

	if (s->files->writing || s->files->recording.dir < 0)
		freeze(operation, reopen); /* It may have a rollback to finish. */
	else
		send_operation(operation, "open", operation_end);
}

static void op_checkpoint(struct session *s, struct call *call, json_t *args)
{
	AUTO_FREE char *label = js_bytes(json_object_get(args, "label"));
	struct operation *operation = checkpoint_operation(s, call, "manual", label ? label : "");
	struct err e = { 0 };

	/* A save can be refused, which must not leave the worker waiting with the store locked. */
	js_set_bool(operation->args, "memory", js_bool(args, "memory"));
	if (session_hold(s, &e) < 0)
		operation_fail(operation, &e);
	else
		(js_bool(args, "memory") ? cut : gather_then_cut)(operation);
}

static void on_relisted(void *arg, struct jsonl_message *reply)
{
	AUTO_JSON json_t *data = workspace_checkpoints(((struct operation *)arg)->session);

	json_object_set(reply->body, "data", data);
	operation_end(arg, reply);
}

static void op_checkpoints(struct session *s, struct call *call, UNUSED json_t *args)
{
	send_operation(operation_new(s, call, json_object()), "relist", on_relisted);
}

/* Copies the members that a client may set. Checkpoint numbers must be numbers. */
static json_t *checked_args(const json_t *args, struct err *e)
{
	static const char *const numbers[] = { "id", "from", "to", "hunk" };
	static const char *const others[] = { "path",       "old_path", "version",      "paths",
					      "dry_run",    "keep_git", "keep_outside", "markers",
					      "everything", "by",       "preview" };
	AUTO_JSON json_t *out = json_object();

	for (size_t i = 0; i < COUNT(numbers); i++) {
		json_t *value = json_object_get(args, numbers[i]);

		if (!value || json_is_null(value))
			continue;
		if (js_int(args, numbers[i], -1) < 0) {
			err_set(e, 0, "%s must be a number, 0 or more", numbers[i]);
			return NULL;
		}
		json_object_set(out, numbers[i], value);
	}
	if (json_object_get(args, "by") && !json_is_null(json_object_get(args, "by")) &&
	    !js_is(args, "by", "agent") && !js_is(args, "by", "user")) {
		err_set(e, 0, "by must be agent or user");
		return NULL;
	}
	for (size_t i = 0; i < COUNT(others); i++)
		json_object_set(out, others[i], json_object_get(args, others[i]));
	return json_incref(out);
}

/* Makes each path plain, so that a mistake in one cannot widen a rollback to the whole tree. */
static int tidy_paths(json_t *args, struct err *e)
{
	json_t *paths = json_object_get(args, "paths");

	if (paths && !json_is_array(paths))
		return err_set(e, 0, "paths must be an array");
	for (size_t i = 0; i < json_array_size(paths); i++) {
		const char *path = json_string_value(json_array_get(paths, i));
		AUTO_STRV struct strv parts = { 0 };

		if (path && *path != '/')
			strv_split(&parts, path, "/");
		if (!parts.count || strv_has(&parts, ".."))
			return err_set(e, 0,
				       "each path must be relative to the workspace, without ..");
		for (size_t k = parts.count; k--;)
			if (strcmp(parts.items[k], ".") == 0)
				strv_remove(&parts, k);
		AUTO_FREE char *plain = strv_join(&parts, "/");

		json_array_set_new(paths, i, json_string(plain));
	}
	return 0;
}

static struct operation *operation_for(struct session *s, struct call *call, const json_t *args)
{
	struct err e = { 0 };
	AUTO_JSON json_t *checked = checked_args(args, &e);

	if (checked && tidy_paths(checked, &e) == 0)
		return operation_new(s, call, json_incref(checked));
	call_fail(call, &e);
	return NULL;
}

static void ask(struct session *s, struct call *call, const char *op, const json_t *args)
{
	struct operation *operation = operation_for(s, call, args);

	if (operation && strcmp(op, "diff") == 0)
		add_mapped(operation);
	if (operation)
		send_operation(operation, op, operation_end);
}

static void on_memory_restored(void *arg, const struct err *why)
{
	struct operation *operation = arg;
	AUTO_JSON json_t *body = operation->reply;

	memory_rolled_back(body, why);
	operation_end(operation, &(struct jsonl_message){ .body = body, .fds = { -1 } });
}

static void on_report(void *arg, struct jsonl_message *reply)
{
	struct operation *operation = arg;

	if (memory_roll_back(operation->session, operation->args, reply->body, on_memory_restored,
			     arg))
		operation->reply = json_incref(reply->body);
	else
		operation_end(arg, reply);
}

static void on_restored(void *arg, struct jsonl_message *reply)
{
	struct session *s = ((struct operation *)arg)->session;
	const json_t *report = reply->body;

	s->files->writing--;
	s->files->rolled_back = true;
	if (json_object_get(report, "saved"))
		journal_add(s, "rollback",
			    json_pack("{sO sO sO}", "id", json_object_get(report, "id"), "saved",
				      json_object_get(report, "saved"), "files",
				      json_object_get(report, "file_count")));
	else if (json_object_get(report, "failed"))
		journal_add(s, "apply",
			    json_pack("{sO sO}", "files", json_object_get(report, "file_count"),
				      "failed", json_object_get(report, "failed")));
	on_report(arg, reply);
	workspace_sample(s);
}

static void add_open_files(struct operation *operation)
{
	struct session *s = operation->session;
	json_t *open = activity_open_files(s);
	struct err e = { 0 };

	if (s->box && sandbox_open_files_blocking(s->box, s->workspace, open, &e) < 0)
		js_set_text(operation->args, "open_unknown", e.text);
	json_object_set_new(operation->args, "open", open);
}

static void write_files(void *arg, const struct err *why)
{
	struct operation *operation = arg;
	struct session *s = operation->session;

	if (why) {
		struct err e = *why;

		err_wrap(&e, "nothing was changed, because the sandbox cannot be paused");
		operation_fail(operation, &e);
		return;
	}
	operation->frozen = true;
	idleness_interrupt(&s->files->idleness, s);
	s->files->writing++;
	send_operation(operation, operation->op, on_restored);
}

static void restore_settled(void *arg, UNUSED const struct err *why)
{
	struct operation *operation = arg;
	struct session *s = operation->session;
	struct err e = { 0 };

	workspace_sample(s);
	add_mapped(operation);
	json_object_set(operation->args, "idle", s->files->idleness.spans);
	add_open_files(operation);
	if (js_bool(operation->args, "dry_run"))
		send_operation(operation, operation->op, on_report);
	else if (session_confirm_workspace(s, &e) < 0)
		operation_fail(operation, &e);
	else
		freeze(operation, write_files);
}

static void restore(struct session *s, struct call *call, const char *op, const json_t *args)
{
	struct operation *operation = operation_for(s, call, args);

	if (!operation)
		return;
	operation->op = op;
	/* A preview freezes nothing, so the latest writes may still be in a synced copy. */
	if (s->box && js_bool(args, "dry_run"))
		sandbox_settle(s->box, restore_settled, operation);
	else
		restore_settled(operation, NULL);
}

static void op_rollback(struct session *s, struct call *call, json_t *args)
{
	if (json_is_integer(json_object_get(args, "id")))
		restore(s, call, "rollback", args);
	else
		call_refuse(call, "rollback needs the id of a checkpoint");
}

/* One path, as revert takes it, is a short way to give `paths`. */
static void restore_staged(struct session *s, struct call *call, const char *op, json_t *args)
{
	if (js_str(args, "path", NULL))
		json_object_set_new(args, "paths",
				    json_pack("[ss*]", js_str(args, "path", NULL),
					      js_str(args, "old_path", NULL)));
	if (js_bool(s->files->saved, "staged"))
		restore(s, call, op, args);
	else
		call_refuse(call, "nothing is staged: session %s was not started with --staged",
			    s->name);
}

#define OP(name, how)                                                                              \
	static void op_##name(struct session *s, struct call *call, json_t *args)                  \
	{                                                                                          \
		how(s, call, #name, args);                                                         \
	}
OP(undo, restore)
OP(revert, restore)
OP(apply, restore_staged)
OP(discard, restore_staged)
OP(changes, ask)
OP(hunks, ask)
OP(diff, ask)
OP(base, ask)
OP(timeline, ask)
OP(unapplied, ask)

const struct op workspace_ops[] = {
	{ "checkpoint", op_checkpoint, true },
	{ "checkpoints", op_checkpoints, true },
	{ "rollback", op_rollback, true },
	{ "undo", op_undo, true },
	{ "revert", op_revert, true },
	{ "apply", op_apply, true },
	{ "discard", op_discard, true },
	{ "changes", op_changes, true },
	{ "hunks", op_hunks, true },
	{ "diff", op_diff, true },
	{ "base", op_base, false },
	{ "timeline", op_timeline, true },
	{ "unapplied", op_unapplied, true },
	{ 0 },
};
