/* Subcommands about forwarded ports. */
#include <stdio.h>

#include "base/units.h"
#include "session/protocol/client.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"

static int cmd_forward(const struct args *args, struct err *e)
{
	json_t *request = json_pack("{so}", "ports", js_text(args_last(args)));
	AUTO_JSON json_t *reply =
		client_call_once(args_session(args), args->command->name, request, e);

	return reply ? 0 : -1;
}

static int cmd_close(const struct args *args, struct err *e)
{
	int64_t port;

	if (units_number(args_last(args), 1, UINT16_MAX, &port, e) < 0)
		return EXIT_USAGE;
	AUTO_JSON json_t *reply = client_call_once(args_session(args), "close-port",
						   json_pack("{si}", "port", (int)port), e);

	return reply ? 0 : -1;
}

static void add_port(struct strv *cells, const json_t *port)
{
	strv_add(cells, js_str(port, "kind", ""));
	if (js_int(port, "host_port", 0))
		strv_addf(cells, "%d", (int)js_int(port, "host_port", 0));
	else
		strv_add(cells, "-");
	strv_addf(cells, "%d", (int)js_int(port, "port", 0));
}

static int cmd_ports(const struct args *args, struct err *e)
{
	static const struct list_format format = {
		"KIND HOST SANDBOX", add_port, "no port is forwarded, and nothing listens inside"
	};
	AUTO_JSON json_t *list = client_get_once(args_session(args), "ports", e);

	if (!list)
		return -1;
	print_list(list, &format, args_has(args, "json"));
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
