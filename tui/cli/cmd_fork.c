/* The subcommand that starts a staged session from a checkpoint of another. */
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/units.h"
#include "session/config/conversation.h"
#include "session/config/saved_options.h"
#include "session/config/schema.h"
#include "session/protocol/client.h"
#include "session/protocol/start.h"
#include "session/records/registry.h"
#include "session/records/sealed_options.h"
#include "session/records/writable.h"
#include "tui/cli/cmd_vault.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"
#include "tui/remote/serving.h"

static bool is_number(const char *word)
{
	return word && *word && !word[strspn(word, "0123456789")];
}

/* Two sessions cannot have one port of the host's, or one recording. */
static int inherit_options(struct settings *settings, const json_t *parent, struct err *e)
{
	AUTO_JSON json_t *kept = json_pack("{s[]}", "options");
	json_t *option;
	size_t i;

	json_array_foreach (json_object_get(parent, "options"), i, option) {
		AUTO_FREE char *key = option_item(option, OPTION_KEY);

		if (key && strcmp(key, "ports.publish") != 0 && strcmp(key, "terminal.record") != 0)
			json_array_append(json_object_get(kept, "options"), option);
	}
	return saved_options_load(settings, kept, e);
}

/* A running session's present is only whole in a checkpoint. An ended one's files hold still. */
static int choose_checkpoint(const json_t *parent, int64_t *id, struct err *e)
{
	AUTO_CLIENT struct client *client = client_open(js_str(parent, "name", ""), NULL, e);
	bool now = *id < 0;

	if (!client || (now && !js_is(parent, "state", "running")))
		return client ? 0 : -1;
	AUTO_JSON json_t *reply =
		now ? client_call(client, "checkpoint", json_pack("{ss}", "label", "for a fork"), e)
		    : client_call(client, "checkpoints", NULL, e);

	if (now)
		*id = js_int(reply, "id", -1);
	return reply ? 0 : -1;
}

static void on_event(UNUSED void *arg, const char *name, json_t *data)
{
	if (strcmp(name, "progress") == 0) {
		print_progress(js_str(data, "what", ""), js_int(data, "done", 0),
			       js_int(data, "total", 0));
	} else if (strcmp(name, "notice") == 0) {
		print_progress(NULL, 0, 0);
		print_notice("%s", js_str(data, "text", ""));
	}
}

static int start_fork(struct start start, struct settings *settings, struct err *e)
{
	AUTO_FD int vault_key = -1;
	struct jsonl_message started;

	writable_note(start.workspace);
	if (vault_before_start(settings, &vault_key, e) < 0)
		return -1;
	start.vault_key.fd = vault_key;
	AUTO_CLIENT struct client *client = client_start(start, settings, NULL, e);

	if (!client)
		return -1;
	jsonl_message_init(&started);
	client_listen(client, on_event, NULL, NULL);
	int result = client_started(client, &started, e);

	print_progress(NULL, 0, 0);
	jsonl_message_free(&started);
	if (result < 0)
		return -1;
	serving_started(client);
	print_session(client_name(client));
	return 0;
}

static int cmd_fork(const struct args *args, struct err *e)
{
	char *const *words = args->words.count > 0 ? args->words.items : (char *[]){ NULL };
	const char *name = *words && **words != '-' && !is_number(*words) ? *words++ : NULL;
	AUTO_SETTINGS struct settings *settings = session_settings();
	AUTO_STRV struct strv command = { 0 };
	int64_t id = -1;

	if (is_number(*words) && units_number(*words++, 0, INT32_MAX, &id, e) < 0)
		return EXIT_USAGE;
	AUTO_JSON json_t *parent = registry_find(name, e);

	if (!parent || inherit_options(settings, parent, e) < 0)
		return -1;
	int first = settings_parse_options(settings, words, e);

	if (first < 0)
		return EXIT_USAGE;
	if (words[first] && (first == 0 || strcmp(words[first - 1], "--") != 0))
		return args_misuse(args, e, "N is a checkpoint's number, and a command follows --");
	if (settings_text(settings, "session.workspace"))
		return args_misuse(args, e, "a fork has the workspace of its parent");
	strv_add_all(&command, words + first);
	if (!words[first])
		js_to_strv(json_object_get(parent, "command"), &command);
	AUTO_FREE char *workspace = js_bytes(json_object_get(parent, "workspace"));

	if (!workspace || command.count == 0)
		return err_set(e, 0, "the session's record is damaged");
	if (saved_options_check(settings, parent, e) < 0 ||
	    settings_add(settings, "checkpoint.staged", "true", FROM_OPTION, "fork", e) < 0 ||
	    settings_load(settings, workspace, command.items[0], e) < 0 ||
	    choose_checkpoint(parent, &id, e) < 0)
		return -1;
	if (!words[first])
		conversation_command(settings, parent, CONVERSATION_FORK, &command);
	return start_fork((struct start){ .name = settings_text(settings, "session.name"),
					  .workspace = workspace,
					  .command = command,
					  .terminal = true,
					  .rows = 24,
					  .cols = 80,
					  .fork_of = js_str(parent, "name", ""),
					  .fork_at = id },
			  settings, e);
}

const struct command fork_commands[] = {
	{ "fork", "[S] [N] [OPTION...] [-- COMMAND [ARG...]]",
	  "Start a staged session from checkpoint N (default now), and print its name",
	  "bellglass fork shop-api 3 --name second-try", .raw = true, .run = cmd_fork },
	{ 0 },
};
