/* The keys of forwarded ports. */
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "session/config/schema.h"

int port_pair_parse(const char *text, unsigned short *host_port, unsigned short *port,
		    struct err *e)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *colon = strchr(copy, ':');
	int64_t outer, inner;

	if (colon)
		*colon = '\0';
	if (units_number(text_trim(copy), 1, UINT16_MAX, &outer, e) < 0 ||
	    units_number(text_trim(colon ? colon + 1 : copy), 1, UINT16_MAX, &inner, e) < 0)
		return err_set(e, 0,
			       "\"%s\" is not [HOSTPORT:]PORT, with ports from 1 to 65535, "
			       "such as 3000 or 8080:3000",
			       text);
	*host_port = (unsigned short)outer;
	*port = (unsigned short)inner;
	return 0;
}

static int check_ports(const char *value, struct err *e)
{
	unsigned short host_port, port;

	return port_pair_parse(value, &host_port, &port, e);
}

const struct setting_spec port_keys[] = {
	{ .key = "ports.publish",
	  .option = "publish",
	  .value = "[HOSTPORT:]PORT",
	  .help = "Reach a sandbox port from the host's loopback",
	  .many = true,
	  .check = check_ports },
	{ .key = "ports.host",
	  .option = "host-port",
	  .value = "[HOSTPORT:]PORT",
	  .help = "Reach a host loopback port from inside",
	  .many = true,
	  .check = check_ports },
	{ .key = "ports.offer",
	  .type = SETTING_BOOL,
	  .fallback = "true",
	  .help = "Ask about ports that start listening inside, and host ports that are tried" },
	{ .key = "ports.offer-random",
	  .type = SETTING_BOOL,
	  .fallback = "true",
	  .help = "Offer to publish ports from 32768 up too, which the kernel picks at random" },
	{ .key = "ports.other-users",
	  .type = SETTING_BOOL,
	  .fallback = "false",
	  .help = "Let the machine's other users connect to published ports" },
	{ 0 },
};
