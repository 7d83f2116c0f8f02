#include "session/policy/url.h"

#include <string.h>

#include "base/mem.h"

static const struct {
	const char *prefix;
	int port;
} schemes[] = {
	{ "https://", 443 }, { "http://", 80 },  { "wss://", 443 }, { "ws://", 80 },
	{ "ssh://", 22 },    { "git://", 9418 }, { "tcp://", 0 },   { "postgres://", 5432 }
};

int url_parse(const char *text, struct url *out, struct err *e)
{
	const char *mark = strstr(text, "://");
	int port = 443;

	text += strspn(text, " \t");
	if (mark && mark < text + strcspn(text, "/")) {
		size_t i = 0;

		while (i < COUNT(schemes) &&
		       strncasecmp(text, schemes[i].prefix, strlen(schemes[i].prefix)) != 0)
			i++;
		port = i < COUNT(schemes) ? schemes[i].port : 0;
		text = mark + 3;
	}
	size_t size = strcspn(text, "/?# \t\r\n");
	const char *login = memrchr(text, '@', size), *host = login ? login + 1 : text;
	*out = (struct url){ .tls = port == 443, .has_login = login, .rest = text + size };
	if (!address_endpoint(host, (size_t)(out->rest - host), &out->at))
		return err_set(e, 0,
			       "the URL has no valid host; write it as https://HOST[:PORT]/PATH");
	if (!out->at.port)
		out->at.port = port;
	return out->at.port ? 0
			    : err_set(e, 0, "the URL needs a port, as its scheme has no usual one");
}
