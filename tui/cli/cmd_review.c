/* The subcommands that talk back to the agent, and that say what has been reviewed. */
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/mem.h"
#include "base/units.h"
#include "session/protocol/client.h"
#include "tui/cli/cmd_hibernate.h"
#include "tui/cli/cmd_workspace.h"
#include "tui/cli/print.h"
#include "tui/panes/editor.h"

/* Takes args. */
static int call_agent(const char *session, const char *op, json_t *args, struct err *e)
{
	AUTO_JSON json_t *request = args;
	AUTO_CLIENT struct client *client = hibernate_wake(session, NULL, NULL, e);
	AUTO_JSON json_t *reply = client ? client_call(client, op, json_incref(request), e) : NULL;

	return reply ? 0 : -1;
}

static int cmd_send(const struct args *args, struct err *e)
{
	return call_agent(args_session(args), "send",
			  json_pack("{so}", "text", js_text(args_last(args))), e);
}

/* Cuts :LINE or :FIRST-LAST off a place. */
static int take_lines(char *place, json_t *request, struct err *e)
{
	char *colon = strrchr(place, ':');
	int64_t first, last;

	if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789-")])
		return 0;
	*colon++ = '\0';

	char *dash = strchr(colon, '-');

	if (dash)
		*dash++ = '\0';
	if (units_number(colon, 1, INT32_MAX, &first, e) < 0 ||
	    units_number(dash ? dash : colon, first, INT32_MAX, &last, e) < 0)
		return err_wrap(e, "the line");
	js_set_int(request, "line", first);
	js_set_int(request, "last_line", last);
	return 0;
}

static int add_comment(const struct args *args, struct err *e)
{
	size_t count = args->words.count;
	AUTO_STRV struct strv place = { 0 };
	AUTO_JSON json_t *request = json_pack("{so}", "text", js_text(args_last(args)));

	strv_add(&place, args_word(args, count - 2));
	if (take_lines(place.items[0], request, e) < 0)
		return EXIT_USAGE;
	AUTO_CLIENT struct client *client =
		client_open(count > 2 ? args_word(args, 0) : NULL, NULL, e);

	if (!client || workspace_add_paths(client, &place, request, "paths", e) < 0)
		return -1;
	AUTO_JSON json_t *reply = client_call(client, "comment", json_incref(request), e);

	if (reply)
		print_line("%lld", (long long)js_int(reply, "id", 0));
	return reply ? 0 : -1;
}

static int change_comment(const struct args *args, bool edit, struct err *e)
{
	const char *session = args->words.count > edit ? args_word(args, 0) : NULL;
	int64_t id;

	if (units_number(args_value(args, edit ? "edit" : "remove"), 1, INT32_MAX, &id, e) < 0)
		return EXIT_USAGE;
	AUTO_JSON json_t *reply =
		client_call_once(session, edit ? "comment-edit" : "comment-remove",
				 json_pack("{sI so}", "id", (json_int_t)id, "text",
					   js_text(edit ? args_last(args) : NULL)),
				 e);

	return reply ? 0 : -1;
}

static int cmd_comment(const struct args *args, struct err *e)
{
	bool send = args_has(args, "send"), edit = args_has(args, "edit"),
	     remove = args_has(args, "remove");
	size_t needed = send || remove ? 0 : edit ? 1 : 2;

	if (send + edit + remove > 1)
		return args_misuse(args, e, "choose one of --send, --edit and --remove");
	if (args->words.count < needed || args->words.count > needed + 1)
		return args_misuse(args, e, "%s",
				   needed == 2 ? "a comment needs a place, and its text as one word"
				   : needed    ? "--edit needs the new text, as one word"
					       : "only a session goes with that");
	if (send)
		return call_agent(args_word(args, 0), "comments-send", NULL, e);
	return edit || remove ? change_comment(args, edit, e) : add_comment(args, e);
}

static void add_row(struct strv *cells, const json_t *comment)
{
	AUTO_FREE char *path = js_bytes(json_object_get(comment, "path"));
	AUTO_FREE char *text = js_bytes(json_object_get(comment, "text"));
	long long line = js_int(comment, "line", 0);

	strv_addf(cells, "%lld", (long long)js_int(comment, "id", 0));
	if (line)
		strv_addf(cells, "%s:%lld", path ? path : "", line);
	else
		strv_add(cells, path ? path : "");
	strv_addf(cells, "%s%s",
		  js_is(comment, "kind", "revert") ? "(reverted) "
		  : js_bool(comment, "changed")    ? "(changed since) "
						   : "",
		  text ? text : "");
}

static int cmd_comments(const struct args *args, struct err *e)
{
	static const struct list_format format = { "ID PLACE COMMENT", add_row,
						   "no comment is waiting to be sent" };
	AUTO_JSON json_t *reply = client_call_once(args_word(args, 0), "comments", NULL, e);

	if (reply)
		print_list(json_object_get(reply, "comments"), &format, args_has(args, "json"));
	return reply ? 0 : -1;
}

static int cmd_reviewed(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *request = json_pack("{sb}", "unmark", args_has(args, "unmark"));
	AUTO_CLIENT struct client *client = client_open(args_word(args, 0), NULL, e);

	if (!client || workspace_add_paths(client, &args->rest, request, "paths", e) < 0)
		return -1;
	AUTO_JSON json_t *reply = client_call(client, "reviewed", json_incref(request), e);

	return reply ? 0 : -1;
}

static const struct flag comment_flags[] = {
	{ "send", NULL, "Send all comments to the agent, as one message" },
	{ "edit", "ID", "Give a comment a new TEXT" },
	{ "remove", "ID", "Remove a comment" },
	{ 0 },
};

static const struct flag reviewed_flags[] = {
	{ "unmark", NULL, "Mark them as not reviewed" },
	{ 0 },
};

/* The keys that send these signals are the editor's. */
static int run_in_terminal(UNUSED void *arg, const char *path, char *const argv[],
			   char *const env[], struct err *e)
{
	signal(SIGINT, SIG_IGN);
	signal(SIGQUIT, SIG_IGN);

	pid_t pid = child_fork(argv[0], NULL, 0, e);

	if (pid == 0)
		_exit(child_exec(path, argv, env));
	return pid < 0 ? -1 : child_wait(pid, -1);
}

static int cmd_edit(const struct args *args, struct err *e)
{
	const char *given = args_value(args, "line");
	int64_t line = 0;

	if (given && units_number(given, 1, INT_MAX, &line, e) < 0)
		return args_misuse(args, e, "--line takes a line's number, from 1");
	AUTO_CLIENT struct client *client = client_open(args_session(args), NULL, e);
	AUTO_JSON json_t *session = client ? client_get(client, "session", e) : NULL;
	AUTO_JSON json_t *changes = session ? client_get(client, "changes", e) : NULL;
	struct editing what = {
		session, changes, args_last(args), (int)line, run_in_terminal, NULL
	};

	return changes ? editor_open(&what, e) : -1;
}

static const struct flag edit_flags[] = { { "line", "N", "Start on that line" }, { 0 } };

const struct command review_commands[] = {
	{ .name = "send",
	  .usage = "[S] TEXT",
	  .help = "Type a message into the agent, and submit it",
	  .example = "bellglass send 'now add a test for it'",
	  .least = 1,
	  .most = 2,
	  .run = cmd_send },
	{ .name = "comment",
	  .usage = "[S] [PATH:LINE TEXT]",
	  .help = "Add a review comment, or send them all to the agent",
	  .example = "bellglass comment cart.py:12 'this can be negative'",
	  .flags = comment_flags,
	  .most = 3,
	  .run = cmd_comment },
	{ .name = "comments",
	  .usage = "[S]",
	  .help = "List the review comments that are waiting to be sent",
	  .example = "bellglass comments --json",
	  .flags = json_flags,
	  .most = 1,
	  .run = cmd_comments },
	{ .name = "edit",
	  .usage = "[S] PATH",
	  .help = "Open a file of a session's workspace in your editor",
	  .example = "bellglass edit --line 12 cart.py",
	  .flags = edit_flags,
	  .least = 1,
	  .most = 2,
	  .run = cmd_edit },
	{ .name = "reviewed",
	  .usage = "[S] [-- PATH...]",
	  .help = "Mark files as reviewed, until they change again",
	  .example = "bellglass reviewed -- cart.py",
	  .flags = reviewed_flags,
	  .most = 1,
	  .takes_rest = true,
	  .run = cmd_reviewed },
	{ 0 },
};
