/*
 * `bellglass commit`. Git runs from this process, so that hooks and signing have the user's
 * terminal and environment. The supervisor keeps the sandbox frozen meanwhile.
 */
#include "tui/cli/cmd_commit.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/hostgit/hostgit.h"
#include "session/protocol/client.h"
#include "tui/cli/print.h"
#include "tui/core/commit_text.h"

/* Editors know a commit's message by this name. */
#define EDITED "COMMIT_EDITMSG"

enum { MESSAGE_MAX = 1 << 20 };

static void say(UNUSED void *arg, UNUSED enum tone tone, const char *text)
{
	print_line("%s", text);
}

void commit_print(const json_t *preview)
{
	commit_text_summary(preview, say, NULL);
	commit_text_hunks(preview, say, NULL);
}

int commit_confirm(const json_t *preview, const char *question, struct err *e)
{
	if (json_array_size(json_object_get(preview, "hooks")) && !isatty(STDIN_FILENO))
		return err_set(e, 0,
			       "nothing was done, because what git runs has changed; once you have "
			       "read the above, add --preview %s",
			       js_str(preview, "preview", ""));
	return print_confirm(question, e) == 0 ? 0 : -1;
}

/* The kept message or the user's template, and the files as comments. */
static int write_draft(const struct hostgit *g, const json_t *preview, struct err *e)
{
	const json_t *files = json_object_get(preview, "files");
	AUTO_FREE char *kept = js_bytes(json_object_get(preview, "message"));
	AUTO_FREE char *template = hostgit_text(
		g, (struct hostgit_call){ HOSTGIT("config", "--type=path", "commit.template") }, e);
	AUTO_FREE char *mark =
		hostgit_text(g, (struct hostgit_call){ HOSTGIT("config", "core.commentChar") }, e);
	const char *comment = mark && strcmp(mark, "auto") != 0 ? mark : "#";
	AUTO_FD int top = open(g->top, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_BUF struct buf draft = { 0 };

	if (kept)
		buf_puts(&draft, kept);
	else if (template && *template == '/' && child_out_of_reach(template))
		file_read(AT_FDCWD, template, MESSAGE_MAX, &draft, e);
	else if (template)
		file_read_beneath(top, template, MESSAGE_MAX, &draft, e);
	buf_printf(&draft, "\n%s Lines like this are left out. An empty message commits nothing.\n",
		   comment);
	for (size_t i = 0; i < json_array_size(files); i++) {
		AUTO_FREE char *path = text_escaped(js_str(json_array_get(files, i), "path", ""));

		buf_printf(&draft, "%s\t%s %s\n", comment,
			   js_str(json_array_get(files, i), "status", ""), path);
	}
	return file_replace(g->session, EDITED, draft.data, draft.len, false, e);
}

/* In the session's directory, where an editor finds no settings of the agent's. */
static int run_editor(const struct hostgit *g, struct err *e)
{
	AUTO_FREE char *editor =
		hostgit_text(g, (struct hostgit_call){ HOSTGIT("var", "GIT_EDITOR") }, e);
	AUTO_FREE char *script = editor ? xasprintf("%s \"$PWD\"/" EDITED, editor) : NULL;
	pid_t pid = script ? child_fork("editor", &g->session, 1, e) : -1;

	if (pid == 0)
		_exit(fchdir(g->session) < 0
			      ? 126
			      : child_exec("/bin/sh", (char *[]){ "sh", "-c", script, NULL },
					   g->env.items));
	if (pid < 0)
		return err_hint(e, "set $EDITOR, or give the message with -m");
	int status = child_wait(pid, -1);

	return status ? err_set(e, 0, "nothing was committed: %s ended with status %d", editor,
				status)
		      : 0;
}

static char *edit_message(const struct hostgit *g, const json_t *preview, struct err *e)
{
	if (write_draft(g, preview, e) < 0 || run_editor(g, e) < 0)
		return NULL;
	AUTO_FD int edited = openat(g->session, EDITED, O_RDONLY | O_CLOEXEC);

	return hostgit_text(
		g,
		(struct hostgit_call){ HOSTGIT("stripspace", "--strip-comments"), .input = edited },
		e);
}

static char *get_message(const struct args *args, const struct hostgit *g, const json_t *preview,
			 struct err *e)
{
	AUTO_STRV struct strv paragraphs = { 0 };

	args_values(args, "m", &paragraphs);
	if (paragraphs.count)
		return strv_join(&paragraphs, "\n\n");
	if (isatty(STDIN_FILENO))
		return edit_message(g, preview, e);
	err_set(e, 0, "there is no terminal for an editor; give the message with -m");
	return js_bytes(json_object_get(preview, "message"));
}

/* Returns what hostgit_commit does. */
static json_t *commit(const struct args *args, struct client *client, const struct hostgit *g,
		      const json_t *preview, struct err *e)
{
	AUTO_FREE char *message = get_message(args, g, preview, e);
	const char *seen = args_value(args, "preview");
	AUTO_FD int lent = -1, held = -1;
	struct jsonl_message reply;

	if (!message ||
	    file_replace(g->session, HOSTGIT_MESSAGE, message, strlen(message), false, e) < 0)
		return NULL;
	if (fd_pipe(&lent, &held) < 0) {
		err_set(e, errno, "make a pipe");
		return NULL;
	}
	json_t *request = json_pack("{so so}", "message", js_text(message), "preview",
				    js_text(seen ? seen : js_str(preview, "preview", "")));
	int status = client_call_fd(client, "commit", request, lent, &reply, e);

	jsonl_message_free(&reply);
	if (status == 0 && json_array_size(json_object_get(preview, "runs")) &&
	    isatty(STDERR_FILENO))
		print_notice("running git's hooks; the agent is paused until they end");
	return status < 0 ? NULL : hostgit_commit(g, NULL, e);
}

static int look(const struct args *args, const json_t *preview, struct err *e)
{
	bool dry = args_has(args, "dry-run"), json = args_has(args, "json");
	bool agreed =
		args_has(args, "preview") ||
		(args_has(args, "yes") && !json_array_size(json_object_get(preview, "hooks")));

	if (json && dry)
		print_json(preview);
	else if (dry || !agreed)
		commit_print(preview);
	else if (!json && !args_has(args, "preview"))
		commit_text_summary(preview, say, NULL);
	if (js_str(preview, "refusal", NULL))
		return err_set(e, 0, "%s", js_str(preview, "refusal", ""));
	if (dry && !json)
		print_line("To commit just this: --preview %s", js_str(preview, "preview", ""));
	return dry || agreed ? 0 : commit_confirm(preview, "Commit?", e);
}

static int cmd_commit(const struct args *args, struct err *e)
{
	AUTO_CLIENT struct client *client = client_open(args_word(args, 0), NULL, e);
	AUTO_JSON json_t *preview =
		client ? client_call(client, "commit", json_pack("{sb}", "dry_run", true), e)
		       : NULL;
	AUTO_HOSTGIT struct hostgit git = HOSTGIT_INIT;

	if (!preview || look(args, preview, e) < 0)
		return -1;
	if (args_has(args, "dry-run"))
		return 0;
	if (hostgit_open(&git, json_object_get(preview, "request"), e) < 0)
		return -1;
	AUTO_JSON json_t *result = commit(args, client, &git, preview, e);

	/* For the window, which covers what is printed here. */
	if (!result)
		file_replace(git.session, HOSTGIT_OUTPUT, e->text, strlen(e->text), false,
			     &(struct err){ 0 });
	if (!result)
		return -1;
	if (args_has(args, "json"))
		print_json(result);
	else
		commit_text_lines(json_object_get(result, "output"), say, NULL);
	*e = (struct err){ 0 };
	return js_str(result, "error", NULL) ? err_set(e, 0, "%s", js_str(result, "error", "")) : 0;
}

static const struct flag flags[] = {
	{ "m", "TEXT", "The message, in place of an editor" },
	{ "yes", NULL, "Do not ask, unless a hook has changed" },
	{ "dry-run", NULL, "Only show what would be committed and run" },
	{ "preview", "ID", "Do not ask, if all is as that dry run showed it" },
	{ "json", NULL, "Print JSON" },
	{ 0 },
};

const struct command commit_commands[] = {
	{ .name = "commit",
	  .usage = "[S]",
	  .help = "Commit git's index with your own git, after a look",
	  .example = "bellglass commit -m 'Parse dates'",
	  .flags = flags,
	  .most = 1,
	  .run = cmd_commit },
	{ 0 },
};
