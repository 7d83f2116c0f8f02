#include "session/config/routes.h"

#include <string.h>

#include "base/base64.h"
#include "base/mem.h"
#include "base/percent.h"
#include "base/text.h"
#include "base/units.h"

/* Reads "HOST:PORT", either of which may be empty. Returns what follows, or NULL. */
static const char *read_half(const char *text, struct endpoint *out)
{
	const char *bracket = *text == '[' ? strchr(text, ']') : text;
	const char *colon = bracket ? strchr(bracket, ':') : NULL;
	int64_t port = 0;
	struct err e;

	*out = (struct endpoint){ 0 };
	if (!colon || (colon > text && !address_endpoint(text, (size_t)(colon - text), out)))
		return NULL;
	size_t digits = strcspn(colon + 1, ":");
	AUTO_FREE char *number = xstrndup(colon + 1, digits);
	if (digits > 0 && units_number(number, 1, UINT16_MAX, &port, &e) < 0)
		return NULL;
	out->port = (int)port;
	return colon + 1 + digits;
}

static int parse_route(const char *value, struct route *out, struct err *e)
{
	AUTO_FREE char *copy = xstrdup(value);
	const char *rest = read_half(text_trim(copy), &out->from);

	rest = rest && *rest == ':' ? read_half(rest + 1, &out->to) : NULL;
	if (!rest || *rest)
		return err_set(e, 0,
			       "\"%s\" is not HOST:PORT:ADDR:PORT2, such as "
			       "api.example.org:443:127.0.0.1:8443",
			       value);
	return 0;
}

int routes_check_route(const char *value, struct err *e)
{
	struct route route;

	return parse_route(value, &route, e);
}

static char *encode_credentials(const char *text, size_t size)
{
	AUTO_BUF struct buf plain = { 0 }, encoded = { 0 };

	percent_decode(&plain, text, size);
	if (!memchr(text, ':', size))
		buf_putc(&plain, ':');
	base64_encode(&encoded, plain.data, plain.len);
	return buf_take(&encoded);
}

/* The errors never quote the URL, which may hold a password. */
static int parse_proxy(const char *value, struct proxy *out, struct err *e)
{
	AUTO_FREE char *copy = xstrdup(value);
	const char *url = text_trim(copy), *scheme_end = strstr(url, "://");

	if (!*url || strcasecmp(url, "none") == 0)
		return 0;
	if (scheme_end && strncasecmp(url, "http://", 7) != 0)
		return err_set(e, 0, "the upstream proxy must be an http:// one");
	url = scheme_end ? scheme_end + 3 : url;
	const char *at = strrchr(url, '@'), *host = at ? at + 1 : url;
	if (!address_endpoint(host, strcspn(host, "/"), &out->at))
		return err_set(e, 0,
			       "the upstream proxy is not http://[USER:PASSWORD@]HOST[:PORT]");
	if (out->at.port == 0)
		out->at.port = 80;
	if (at)
		out->credentials = encode_credentials(url, (size_t)(at - url));
	return 0;
}

int routes_check_proxy(const char *value, struct err *e)
{
	struct proxy proxy = { 0 };
	int status = parse_proxy(value, &proxy, e);

	free(proxy.credentials);
	return status;
}

/* The value of the first of the variables that has one, or NULL. */
static const char *first_set(const char *const names[])
{
	for (; *names; names++) {
		const char *value = getenv(*names);

		if (value && *value)
			return value;
	}
	return NULL;
}

/* A session that needs no network still starts when the environment's proxy is of no use. */
static void load_proxy(struct proxy *p, const struct settings *settings, const char *lower,
		       const char *upper)
{
	const char *url = settings_text(settings, "egress.proxy");
	struct err e;

	if (!url)
		url = first_set((const char *[]){ lower, upper, "all_proxy", "ALL_PROXY", NULL });
	if (url && parse_proxy(url, p, &e) < 0)
		err_set(&p->fault, 0, "%s; set %s or egress.proxy to one, or to none", e.text,
			upper);
}

int routes_load(struct routes *o, const struct settings *settings, struct err *e)
{
	const char *exempt = first_set((const char *[]){ "no_proxy", "NO_PROXY", NULL });

	*o = (struct routes){ 0 };
	for (const struct setting *s = NULL;
	     (s = settings_next(settings, "egress.connect-to", s));) {
		o->routes = xreallocarray(o->routes, o->route_count + 1, sizeof *o->routes);
		if (parse_route(s->value, &o->routes[o->route_count++], e) < 0)
			return -1;
	}
	load_proxy(&o->secure_proxy, settings, "https_proxy", "HTTPS_PROXY");
	load_proxy(&o->plain_proxy, settings, "http_proxy", "HTTP_PROXY");
	if (exempt)
		strv_split(&o->no_proxy, exempt, ", \t");
	return 0;
}

void routes_free(struct routes *o)
{
	free(o->routes);
	free(o->secure_proxy.credentials);
	free(o->plain_proxy.credentials);
	strv_free(&o->no_proxy);
}
