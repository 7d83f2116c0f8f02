/* The subcommands that talk back to the agent. */
#include "session/protocol/client.h"
#include "tui/cli/command.h"

static int cmd_send(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *reply = client_call_once(
		args_session(args), "send", json_pack("{so}", "text", js_text(args_last(args))), e);

	return reply ? 0 : -1;
}

const struct command review_commands[] = {
	{ .name = "send",
	  .usage = "[S] TEXT",
	  .help = "Type a message into the agent, and submit it",
	  .example = "bellglass send 'now add a test for it'",
	  .least = 1,
	  .most = 2,
	  .run = cmd_send },
	{ 0 },
};
