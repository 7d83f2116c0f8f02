/* Subcommands about forwarded ports. */
#include <stdio.h>

#include "base/units.h"
#include "session/protocol/client.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"

/* The ports are the last word, so that the session can be left out. */
static const char *session_of(const struct args *args)
{
	return args->words.count > 1 ? args_word(args, 0) : NULL;
}

static const char *ports_of(const struct args *args)
{
	return args_word(args, args->words.count - 1);
}

static int cmd_forward(const struct args *args, struct err *e)
{
	AUTO_CLIENT struct client *client = client_open(session_of(args), NULL, e);
	AUTO_JSON json_t *reply =
		client ? client_call(client, args->command->name,
				     json_pack("{so}", "ports", js_text(ports_of(args))), e)
		       : NULL;

	return reply ? 0 : -1;
}

static int cmd_close(const struct args *args, struct err *e)
{
	int64_t port;

	if (units_number(ports_of(args), 1, UINT16_MAX, &port, e) < 0)
		return EXIT_USAGE;
	AUTO_CLIENT struct client *client = client_open(session_of(args), NULL, e);
	AUTO_JSON json_t *reply =
		client ? client_call(client, "close-port", json_pack("{si}", "port", (int)port), e)
		       : NULL;
	return reply ? 0 : -1;
}

static int cmd_ports(const struct args *args, struct err *e)
{
	AUTO_CLIENT struct client *client = client_open(args_word(args, 0), NULL, e);
	AUTO_JSON json_t *list = client ? client_get(client, "ports", e) : NULL;
	AUTO_STRV struct strv cells = { 0 };
	const json_t *item;
	size_t i;

	if (!list)
		return -1;
	strv_split(&cells, "KIND HOST SANDBOX", " ");
	size_t columns = cells.count;
	json_array_foreach (list, i, item) {
		strv_add(&cells, js_str(item, "kind", ""));
		if (js_int(item, "host_port", 0))
			strv_addf(&cells, "%d", (int)js_int(item, "host_port", 0));
		else
			strv_add(&cells, "-");
		strv_addf(&cells, "%d", (int)js_int(item, "port", 0));
	}
	if (args_has(args, "json"))
		print_json(list);
	else if (json_array_size(list) > 0)
		print_table(&cells, columns);
	else
		print_notice("no port is forwarded, and nothing listens inside");
	return 0;
}

const struct command port_commands[] = {
	{ .name = "ports",
	  .usage = "[S]",
	  .help = "List forwarded ports, and those that listen inside",
	  .example = "bellglass ports",
	  .flags = json_flags,
	  .most = 1,
	  .run = cmd_ports },
	{ .name = "publish",
	  .usage = "[S] [HOSTPORT:]PORT",
	  .help = "Reach a sandbox port from the host's loopback",
	  .example = "bellglass publish 3000",
	  .least = 1,
	  .most = 2,
	  .run = cmd_forward },
	{ .name = "host-port",
	  .usage = "[S] [HOSTPORT:]PORT",
	  .help = "Reach a host loopback port from inside",
	  .example = "bellglass host-port 5432",
	  .least = 1,
	  .most = 2,
	  .run = cmd_forward },
	{ .name = "close-port",
	  .usage = "[S] PORT",
	  .help = "Stop forwarding a port, and end its connections",
	  .example = "bellglass close-port 3000",
	  .least = 1,
	  .most = 2,
	  .run = cmd_close },
	{ 0 },
};
