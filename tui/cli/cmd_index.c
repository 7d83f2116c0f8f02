/* The subcommands that put changes into git's index, and take them out. */
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/protocol/client.h"
#include "tui/cli/cmd_commit.h"
#include "tui/cli/cmd_workspace.h"
#include "tui/cli/print.h"

/* The reply may ask for a look at what a filter runs. */
static int call(const struct args *args, struct client *client, const char *op, json_t *request,
		struct err *e)
{
	struct jsonl_message reply;

	json_object_set_new(request, "preview", js_text(args_value(args, "preview")));
	int status = client_call_fd(client, op, json_copy(request), -1, &reply, e);
	AUTO_JSON json_t *look = json_incref(reply.body);

	jsonl_message_free(&reply);
	if (status == 0 || !js_is(look, "need", "preview"))
		return status;
	commit_print(look);
	if (commit_confirm(look, "Run the filter?", e) < 0)
		return -1;
	json_object_set(request, "preview", json_object_get(look, "preview"));
	AUTO_JSON json_t *done = client_call(client, op, json_copy(request), e);

	return done ? 0 : -1;
}

static int change_file(const struct args *args, struct client *client, const char *op,
		       const json_t *file, struct err *e)
{
	AUTO_JSON json_t *request =
		json_pack("{sO sO* ss}", "path", json_object_get(file, "path"), "old_path",
			  json_object_get(file, "old_path"), "since", "head");

	if (args_has(args, "hunk")) {
		AUTO_JSON json_t *hunks = client_call(client, "hunks", json_copy(request), e);

		if (!hunks)
			return -1;
		json_object_set(request, "version", json_object_get(hunks, "version"));
		js_set_int(request, "hunk", strtol(args_value(args, "hunk"), NULL, 10) - 1);
	}
	return call(args, client, op, request, e);
}

/* As in git, a directory stands for the files in it that are not ignored. */
static int change_files(const struct args *args, struct client *client, const char *op,
			json_t *path, struct err *e)
{
	AUTO_JSON json_t *changes = client_call(
		client, "changes", json_pack("{ss s[O]}", "since", "head", "paths", path), e);
	const json_t *files = json_object_get(changes, "files");
	const char *wanted = json_string_value(path);
	size_t done = 0;

	if (!changes)
		return -1;
	if (js_int(changes, "file_count", 0) > (int64_t)json_array_size(files))
		return err_set(e, 0, "too many files have changed; name fewer, or use git");
	for (size_t i = 0; i < json_array_size(files); i++) {
		const json_t *file = json_array_get(files, i);
		const char *name = js_str(file, "path", "");
		bool below = !strcmp(wanted, ".") || paths_within(name, wanted);

		if (strcmp(name, wanted) != 0 && !js_is(file, "old_path", wanted) &&
		    (!below || args_has(args, "hunk") || js_is(file, "fold", "ignored")))
			continue;
		if (change_file(args, client, op, file, e) < 0)
			return -1;
		done++;
	}
	return done ? 0 : err_set(e, 0, "%s does not differ from HEAD, or git ignores it", wanted);
}

static int cmd_index(const struct args *args, struct err *e)
{
	bool add = strcmp(args->command->name, "index add") == 0;
	const char *hunk = args_value(args, "hunk"), *op = add ? "index-add" : "index-reset";
	AUTO_JSON json_t *given = json_object();

	if (!args->rest.count)
		return args_misuse(args, e, "name the paths after --");
	if (hunk && (hunk[strspn(hunk, "0123456789")] || strtol(hunk, NULL, 10) < 1 ||
		     args->rest.count > 1))
		return args_misuse(args, e, "--hunk takes a number from 1, and one file");
	AUTO_CLIENT struct client *client = client_open(args_word(args, 0), NULL, e);

	if (!client || workspace_add_paths(client, &args->rest, given, "paths", e) < 0)
		return -1;
	for (size_t i = 0; i < args->rest.count; i++) {
		json_t *path = json_array_get(json_object_get(given, "paths"), i);
		AUTO_JSON json_t *whole = json_pack("{sO}", "path", path);

		if (add || hunk ? change_files(args, client, op, path, e) < 0
				: call(args, client, op, whole, e) < 0)
			return -1;
	}
	return 0;
}

static const struct flag flags[] = {
	{ "hunk", "N", "Only that hunk of one file, as `diff --since head` has them, from 1" },
	{ "preview", "ID", "Go ahead if what git's filter runs is as it was shown" },
	{ 0 },
};

const struct command index_commands[] = {
	{ .name = "index add",
	  .usage = "[S] -- PATH...",
	  .help = "Add changes to git's index, for a commit",
	  .example = "bellglass index add -- src/main.c",
	  .flags = flags,
	  .most = 1,
	  .takes_rest = true,
	  .run = cmd_index },
	{ .name = "index reset",
	  .usage = "[S] -- PATH...",
	  .help = "Take changes out of git's index again",
	  .example = "bellglass index reset --hunk 2 -- src/main.c",
	  .flags = flags,
	  .most = 1,
	  .takes_rest = true,
	  .run = cmd_index },
	{ 0 },
};
