/* The module that shows the branch, changes git's index and commits. */
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/hostgit/hostgit.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/checkpoints/git_state.h"
#include "session/supervisor/modules/git/git_call.h"

/* Replies with what git has said. */
static void answer(struct git_call *c)
{
	json_decref(c->op.reply);
	c->op.reply = json_incref(c->host);
	git_call_end(c);
}

static bool was_previewed(const struct git_call *c)
{
	return json_equal(json_object_get(c->op.reply, "preview"),
			  json_object_get(c->args, "preview"));
}

static void update_index(struct git_call *c)
{
	if (json_array_size(json_object_get(c->op.reply, "hooks")) && !was_previewed(c)) {
		js_set_text(c->op.reply, "error",
			    "what git's filter runs for this file has changed; look at that first");
		js_set_text(c->op.reply, "need", "preview");
		git_call_end(c);
		return;
	}
	git_call_host(c, "update",
		      json_pack("{sO sI sb}", "found", c->host, "mode",
				(json_int_t)js_int(c->op.reply, "mode", 0), "renames",
				!js_bool(c->args, "reset")),
		      answer);
}

static void make_contents(struct git_call *c)
{
	git_call_worker(c, "edit", update_index);
}

static void on_entries(struct git_call *c)
{
	if (json_object_get(c->host, "filter"))
		git_call_freeze(c, make_contents);
	else
		make_contents(c);
}

static void change_index(struct git_call *c)
{
	if (js_bool(c->args, "reset") && c->op.job.hunk < 0)
		git_call_host(c, "reset", NULL, answer);
	else
		git_call_host(c, "entries", NULL, on_entries);
}

static bool is_plain_path(const json_t *value)
{
	AUTO_FREE char *path = js_bytes(value);
	AUTO_FREE char *whole = xasprintf("/%s", path ? path : "");
	AUTO_FREE char *tidy = paths_tidy(whole);

	return path && *path && tidy && strcmp(tidy, whole) == 0;
}

static void begin_index(struct session *s, struct call *call, json_t *args, bool reset)
{
	const json_t *old_path = json_object_get(args, "old_path");

	js_set_bool(args, "reset", reset);
	if ((!is_plain_path(json_object_get(args, "path")) &&
	     !(reset && js_is(args, "path", "."))) ||
	    (json_is_string(old_path) && !is_plain_path(old_path)))
		call_refuse(call,
			    "a path is needed, relative to the workspace and without . or ..");
	else
		git_call_begin(s, call, args, change_index);
}

static void op_index_add(struct session *s, struct call *call, json_t *args)
{
	begin_index(s, call, args, false);
}

static void op_index_reset(struct session *s, struct call *call, json_t *args)
{
	begin_index(s, call, args, true);
}

static void show_preview(struct git_call *c)
{
	json_object_set(c->op.reply, "message", json_object_get(c->host, "message"));
	json_object_set(c->op.reply, "output", json_object_get(c->host, "output"));
	json_object_set_new(c->op.reply, "request", git_call_request(c->op.session));
	git_call_end(c);
}

static void on_previewed(struct git_call *c)
{
	if (js_bool(c->args, "dry_run"))
		show_preview(c);
	else if (js_str(c->op.reply, "refusal", NULL))
		git_call_refuse(c, "%s", js_str(c->op.reply, "refusal", ""));
	else if (!was_previewed(c))
		git_call_refuse(c, "nothing was committed, because git's index, the branch or a "
				   "hook has changed since the preview; look again");
	else if (c->lease >= 0)
		git_call_lend(c);
	else
		git_call_host(c, "commit", NULL, answer);
}

static void on_status(struct git_call *c)
{
	git_call_worker(c, "preview", on_previewed);
}

static void ask_status(struct git_call *c)
{
	git_call_host(c, "status", NULL, on_status);
}

/* The message is saved first, so that no failure loses it. */
static void commit(struct git_call *c)
{
	AUTO_FREE char *message = js_bytes(json_object_get(c->args, "message"));

	if (js_bool(c->args, "dry_run"))
		ask_status(c);
	else if (!message || !message[strspn(message, " \t\r\n")])
		git_call_refuse(c, "a commit needs a message");
	else if (file_replace(c->op.session->dir, HOSTGIT_MESSAGE, message, strlen(message), false,
			      &c->op.error) < 0)
		git_call_end(c);
	else if (!js_str(c->args, "preview", NULL))
		git_call_refuse(c, "a commit needs the preview that a dry run gave");
	else
		git_call_freeze(c, ask_status);
}

static void op_commit(struct session *s, struct call *call, json_t *args)
{
	git_call_begin(s, call, args, commit);
}

static const struct op ops[] = {
	{ "index-add", op_index_add, true },
	{ "index-reset", op_index_reset, true },
	{ "commit", op_commit, true },
	{ 0 },
};

static const struct topic topics[] = { { "git", git_state_describe, .when_ended = true }, { 0 } };

const struct module git_module = {
	.ops = ops,
	.topics = topics,
	.start = git_state_await,
	.sandbox_gone = git_call_stop_all,
	.close = git_call_stop_all,
};
