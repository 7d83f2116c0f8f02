#include "session/config/routes.h"

#include <fcntl.h>
#include <string.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/percent.h"
#include "base/text.h"
#include "base/units.h"

enum { ROOTS_MAX = 4 << 20 };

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

static void free_proxy(struct proxy *p)
{
	free(p->credentials);
	free(p->fault);
}

int routes_check_proxy(const char *value, struct err *e)
{
	struct proxy proxy = { 0 };
	int status = parse_proxy(value, &proxy, e);

	free_proxy(&proxy);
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
		p->fault =
			xasprintf("%s; set %s or egress.proxy to one, or to none", e.text, upper);
}

/* Certificates alone: the file may hold a key too, and this text goes into the sandbox. */
static int add_roots(struct routes *o, const char *path, struct err *e)
{
	static const char begin[] = "-----BEGIN CERTIFICATE-----",
			  end[] = "-----END CERTIFICATE-----";
	AUTO_BUF struct buf file = { 0 };
	size_t before = o->roots.len;

	if (file_read(AT_FDCWD, path, ROOTS_MAX, &file, e) < 0)
		return -1;
	text_normalise(&file);
	for (const char *at = buf_text(&file), *stop; (at = strstr(at, begin)); at = stop) {
		AUTO_STRV struct strv lines = { 0 };

		if (!(stop = strstr(at, end)))
			return err_set(e, 0, "%s has a certificate that is cut short", path);
		AUTO_FREE char *block = xstrndup(at, (size_t)(stop - at) + strlen(end));
		strv_split(&lines, block, "\n");
		for (size_t i = 0; i < lines.count; i++)
			if (*text_trim(lines.items[i]))
				buf_printf(&o->roots, "%s\n", text_trim(lines.items[i]));
	}
	if (o->roots.len == before)
		return err_set(e, 0,
			       "%s holds no PEM certificate; convert a DER file with "
			       "`openssl x509 -inform der`",
			       path);
	return 0;
}

static int load_roots(struct routes *o, const struct settings *settings, struct err *e)
{
	static const char *const variables[] = { "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS" };
	struct err ignored;

	for (const struct setting *s = NULL;
	     (s = settings_next(settings, "egress.upstream-ca", s));)
		if (add_roots(o, s->value, e) < 0)
			return err_wrap(e, "%s", s->origin);
	for (size_t i = 0; i < COUNT(variables); i++) {
		const char *path = getenv(variables[i]);

		/* The system's own bundle is trusted anyway, and takes long to parse. */
		if (path && strcmp(path, "/etc/ssl/certs/ca-certificates.crt") != 0)
			add_roots(o, path, &ignored);
	}
	return 0;
}

int routes_load(struct routes *o, const struct settings *settings, struct err *e)
{
	const char *exempt = first_set((const char *[]){ "no_proxy", "NO_PROXY", NULL });

	*o = (struct routes){ 0 };
	for (const struct setting *s = NULL;
	     (s = settings_next(settings, "egress.connect-to", s));) {
		o->routes = xgrow(o->routes, &o->route_room, o->route_count, sizeof *o->routes);
		if (parse_route(s->value, &o->routes[o->route_count++], e) < 0)
			return -1;
	}
	load_proxy(&o->secure_proxy, settings, "https_proxy", "HTTPS_PROXY");
	load_proxy(&o->plain_proxy, settings, "http_proxy", "HTTP_PROXY");
	if (exempt)
		strv_split(&o->no_proxy, exempt, ", \t");
	return load_roots(o, settings, e);
}

void routes_free(struct routes *o)
{
	free(o->routes);
	free_proxy(&o->secure_proxy);
	free_proxy(&o->plain_proxy);
	strv_free(&o->no_proxy);
	buf_free(&o->roots);
}

/* From the last, so that an option wins over a file. */
bool routes_redirect(const struct routes *o, const struct endpoint *wanted, struct endpoint *out)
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

const struct proxy *routes_proxy(const struct routes *o, const struct endpoint *wanted)
{
	const struct proxy *p = wanted->port == 80 ? &o->plain_proxy : &o->secure_proxy;
	struct endpoint routed;
	union address literal;

	if ((!p->at.host[0] && !p->fault) || routes_redirect(o, wanted, &routed))
		return NULL;
	if (strcmp(wanted->host, "localhost") == 0 ||
	    (address_parse(wanted->host, 0, &literal) && address_is_loopback(&literal)))
		return NULL;
	for (size_t i = 0; i < o->no_proxy.count; i++)
		if (is_exempt(o->no_proxy.items[i], wanted))
			return NULL;
	return p;
}
