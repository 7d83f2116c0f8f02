/* bellglass diff. */
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/protocol/client.h"
#include "session/records/registry.h"
#include "tui/cli/cmd_workspace.h"
#include "tui/cli/diffstat.h"
#include "tui/cli/print.h"

const struct flag workspace_diff_flags[] = {
	{ "by", "agent|user", "Only the agent's edits, or only yours" },
	{ "since", "BASE", "From unreviewed, prompt, start, head or merge-base" },
	{ "against", "S2", "From this session's files to those of another" },
	{ "stat", NULL, "Only count each file's changed lines" },
	{ "name-only", NULL, "Only name the changed files" },
	{ "no-ignored", NULL, "Leave out the files that git ignores" },
	{ 0 },
};

static bool is_number(const char *word)
{
	return *word && !word[strspn(word, "0123456789")];
}

/* The first word names the session, unless it is a number and no session is called that. */
static const char *session_word(const struct args *args)
{
	const char *word = args_word(args, 0);

	if (!word || !is_number(word))
		return word;
	AUTO_JSON json_t *record = registry_find(word, &(struct err){ 0 });

	return record ? word : NULL;
}

/* Returns 0 or EXIT_USAGE. */
static int read_options(const struct args *args, size_t first, json_t *request, struct err *e)
{
	const char *by = args_value(args, "by");

	if (by && strcasecmp(by, "agent") != 0 && strcasecmp(by, "user") != 0)
		return args_misuse(args, e, "--by takes agent or user, not '%s'", by);
	if (by)
		js_set_text(request, "by", strcasecmp(by, "user") == 0 ? "user" : "agent");
	if (args->words.count > first + 2)
		return args_misuse(args, e, "a diff is between two checkpoints at most");
	if (args_has(args, "since") && args->words.count > first)
		return args_misuse(args, e, "give --since or checkpoints' numbers, not both");
	js_set_text(request, "since", args_value(args, "since"));
	js_set_bool(request, "counts", args_has(args, "stat") || args_has(args, "name-only"));
	js_set_bool(request, "no_ignored", args_has(args, "no-ignored"));
	if (workspace_set_number(args, first, request, "from", e))
		return EXIT_USAGE;
	return workspace_set_number(args, first + 1, request, "to", e);
}

/* The path in git's ":!PATH" and its other spellings, or NULL. */
static const char *excluded(const char *spec)
{
	if (text_starts(spec, ":!") || text_starts(spec, ":^"))
		return spec + 2;
	return text_starts(spec, ":(exclude)") ? spec + strlen(":(exclude)") : NULL;
}

static int add_pathspecs(const struct args *args, struct client *client, json_t *request,
			 struct err *e)
{
	AUTO_STRV struct strv paths = { 0 }, except = { 0 };

	for (size_t i = 0; i < args->rest.count; i++) {
		const char *spec = args->rest.items[i], *rest = excluded(spec);

		if (*spec == ':' && !rest)
			return err_set(e, 0,
				       "of git's pathspec magic, only :!PATH is known; for a file "
				       "of that name, write ./%s",
				       spec);
		strv_add(rest ? &except : &paths, rest ? rest : spec);
	}
	if (workspace_add_paths(client, &paths, request, "paths", e) < 0)
		return -1;
	return workspace_add_paths(client, &except, request, "except", e);
}

static void print_missing(const json_t *reply, const char *key, const char *why)
{
	AUTO_STRV struct strv paths = { 0 };

	js_to_strv(json_object_get(reply, key), &paths);
	AUTO_FREE char *names = strv_join(&paths, ", ");

	if (paths.count)
		print_notice("not in the patch, because %s: %s", why, names);
}

static int print_diff(const struct args *args, int fd, struct err *e)
{
	if (args_has(args, "name-only"))
		return diffstat_print_names(fd, e);
	return args_has(args, "stat") ? diffstat_print(fd, e) : workspace_print_patch(fd, e);
}

static int add_against(const struct args *args, size_t first, json_t *request, struct err *e)
{
	const char *other = args_value(args, "against");
	AUTO_CLIENT struct client *client = other ? client_open(other, NULL, e) : NULL;
	AUTO_JSON json_t *reply = client ? client_call(client, "tree", json_object(), e) : NULL;

	if (!reply)
		return other ? -1 : 0;
	if (args->words.count == first)
		json_object_del(request, "from");
	js_set_text(request, "against", js_str(reply, "tree", "none"));
	return 0;
}

int workspace_diff(const struct args *args, struct err *e)
{
	const char *name = session_word(args);
	AUTO_JSON json_t *request = json_pack("{si}", "from", 0);
	__attribute__((cleanup(jsonl_message_free))) struct jsonl_message reply;

	jsonl_message_init(&reply);
	if (read_options(args, name != NULL, request, e))
		return EXIT_USAGE;
	if (add_against(args, name != NULL, request, e) < 0)
		return -1;
	AUTO_CLIENT struct client *client = client_open(name, NULL, e);

	if (!client || add_pathspecs(args, client, request, e) < 0 ||
	    client_call_fd(client, "diff", json_incref(request), -1, &reply, e) < 0 ||
	    print_diff(args, reply.fds[0], e) < 0)
		return -1;
	print_missing(reply.body, "left_out", "checkpoints leave them out");
	print_missing(reply.body, "flagged", "git ignores them, though they may run on your host");
	return 0;
}
