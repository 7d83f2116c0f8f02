/* The subcommand that shows a running session one more path. */
#include <errno.h>
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/policy/mentions.h"
#include "session/protocol/client.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"

static int cmd_show(const struct args *args, struct err *e)
{
	const char *given = args_last(args);
	AUTO_FREE char *here = realpath(".", NULL);

	if (!*given)
		return err_set(e, 0, "the path is empty");
	if (!here)
		return err_set(e, errno, "find the current directory");
	/* No link is followed here: the supervisor knows which ones an agent could have made. */
	AUTO_FREE char *dotted = xasprintf("%s%s", *given == '/' ? "" : "./", given);
	AUTO_FREE char *path = mentions_absolute(dotted, NULL, here);
	json_t *request = json_pack("{so ss}", "path", js_text(path), "scope",
				    args_has(args, "always") ? "always" : "session");
	AUTO_JSON json_t *reply = client_call_once(args_session(args), "show", request, e);

	if (reply && !js_bool(reply, "live"))
		print_notice("this row cannot be shown more while it runs, so %s is there from "
			     "the next session on",
			     path);
	return reply ? 0 : -1;
}

static const struct flag show_flags[] = {
	{ "always", NULL, "Also in this project's later sessions" },
	{ 0 },
};

const struct command show_commands[] = {
	{ .name = "show",
	  .usage = "[S] PATH",
	  .help = "Show a running session one more path, read-only",
	  .example = "bellglass show ~/notes",
	  .flags = show_flags,
	  .least = 1,
	  .most = 2,
	  .run = cmd_show },
	{ 0 },
};
