#include "session/gate/routing.h"

#include <string.h>

#include "base/text.h"

/* From the last, so that an option wins over a file. */
bool routing_redirect(const struct routes *o, const struct endpoint *wanted, struct endpoint *out)
{
	for (size_t i = o->route_count; i-- > 0;) {
		const struct route *r = &o->routes[i];

		if ((r->from.host[0] && strcmp(r->from.host, wanted->host) != 0) ||
		    (r->from.port && r->from.port != wanted->port))
			continue;
		*out = r->to.host[0] ? r->to : *wanted;
		out->port = r->to.port ? r->to.port : wanted->port;
		return true;
	}
	return false;
}

static bool is_exempt(const char *pattern, const struct endpoint *wanted)
{
	union address literal;
	struct endpoint named;

	if (strcmp(pattern, "*") == 0)
		return true;
	if (address_parse(wanted->host, 0, &literal) && address_within(&literal, pattern))
		return true;
	pattern += strspn(pattern, "*.");
	if (!address_endpoint(pattern, strlen(pattern), &named) ||
	    (named.port && named.port != wanted->port) || !text_ends(wanted->host, named.host))
		return false;
	size_t extra = strlen(wanted->host) - strlen(named.host);
	return extra == 0 || wanted->host[extra - 1] == '.';
}

const struct proxy *routing_proxy(const struct routes *o, const struct endpoint *wanted)
{
	const struct proxy *p = wanted->port == 80 ? &o->plain_proxy : &o->secure_proxy;
	struct endpoint routed;

	if ((!p->at.host[0] && !*p->fault.text) || routing_redirect(o, wanted, &routed) ||
	    address_names_loopback(wanted->host))
		return NULL;
	for (size_t i = 0; i < o->no_proxy.count; i++)
		if (is_exempt(o->no_proxy.items[i], wanted))
			return NULL;
	return p;
}
