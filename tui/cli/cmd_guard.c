/* Subcommands about what the agent sees of the workspace: masks, reveal and reads. */
#include "base/mem.h"
#include "session/protocol/client.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"

static void add_mask(struct strv *cells, const json_t *mask)
{
	strv_add(cells, js_str(mask, "id", ""));
	strv_add(cells, js_bool(mask, "revealed") ? "REVEALED" : "masked");
	strv_add(cells, js_str(mask, "name", ""));
	strv_add(cells, js_str(mask, "path", ""));
}

static int cmd_masks(const struct args *args, struct err *e)
{
	static const struct list_format format = { "ID STATE NAME FILE", add_mask,
						   "nothing is masked" };
	AUTO_JSON json_t *list = client_get_once(args_session(args), "masks", e);

	if (!list)
		return -1;
	print_list(list, &format, args_has(args, "json"));
	return 0;
}

/* An id wins over a name, which the agent could have chosen. One value may be in many files. */
static const json_t *find_mask(const json_t *masks, const char *word, struct err *e)
{
	const json_t *mask, *named = NULL;
	size_t i, count = 0;

	json_array_foreach (masks, i, mask) {
		if (js_is(mask, "id", word))
			return mask;
		if (js_is(mask, "name", word) && !js_is(named, "id", js_str(mask, "id", ""))) {
			named = mask;
			count++;
		}
	}
	if (count == 1)
		return named;
	if (count)
		err_set(e, 0,
			"more than one masked value is called %s; give an id from `bellglass "
			"masks`",
			word);
	else
		err_set(e, 0, "'%s' names no masked value; `bellglass masks` lists them", word);
	return NULL;
}

static int cmd_reveal(const struct args *args, struct err *e)
{
	AUTO_CLIENT struct client *client = client_open(args_session(args), NULL, e);
	AUTO_JSON json_t *masks = client ? client_get(client, "masks", e) : NULL;
	const json_t *mask = masks ? find_mask(masks, args_last(args), e) : NULL;

	if (!mask)
		return -1;
	AUTO_FREE char *question =
		xasprintf("Let the agent read the real %s in %s? It cannot be taken back.",
			  js_str(mask, "name", ""), js_str(mask, "path", ""));

	if (!args_has(args, "yes") && print_confirm(question, e) != 0)
		return -1;
	AUTO_JSON json_t *reply = client_call(
		client, "reveal", json_pack("{sO}", "id", json_object_get(mask, "id")), e);

	return reply ? 0 : -1;
}

static void add_read(struct strv *cells, const json_t *file)
{
	strv_add(cells, print_age(file, "time").text);
	strv_add(cells, js_str(file, "path", ""));
}

static int cmd_reads(const struct args *args, struct err *e)
{
	static const struct list_format format = { "AGE FILE", add_read, "no read was recorded" };
	AUTO_JSON json_t *reads = client_get_once(args_session(args), "reads", e);
	const json_t *files = json_object_get(reads, "files");
	long long unlisted = js_int(reads, "count", 0) - (int64_t)json_array_size(files);

	if (!reads)
		return -1;
	if (args_has(args, "json")) {
		print_json(reads);
		return 0;
	}
	print_list(files, &format, false);
	if (unlisted > 0)
		print_notice("and %lld earlier", unlisted);
	return 0;
}

static const struct flag reveal_flags[] = { { "yes", NULL, "Do not ask" }, { 0 } };

const struct command guard_commands[] = {
	{ "masks", "[S]", "List the workspace's secrets that the agent reads as placeholders",
	  "bellglass masks shop-api", json_flags, .most = 1, .run = cmd_masks },
	{ "reveal", "[S] ID|NAME", "Let the agent read a masked value for the rest of the session",
	  "bellglass reveal shop-api DATABASE_URL", reveal_flags, .least = 1, .most = 2,
	  .run = cmd_reveal },
	{ "reads", "[S]", "List the workspace's files that the agent has read, newest first",
	  "bellglass reads shop-api --json", json_flags, .most = 1, .run = cmd_reads },
	{ 0 },
};
