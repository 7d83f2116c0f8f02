#include "session/policy/rule.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "session/policy/url.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static int parse_method(const char *text, struct rule *r, struct err *e)
{
	if (!*text || text[strspn(text, LETTERS "-")] || strlen(text) >= sizeof r->method)
		return err_set(e, 0,
			       "'%s' is no HTTP method, and each host needs a rule of its own",
			       text);
	text_copy(r->method, sizeof r->method, text);
	for (char *c = r->method; *c; c++)
		*c = (char)toupper((unsigned char)*c);
	return 0;
}

static int parse_path(char *text, struct rule *r, struct err *e)
{
	if (strpbrk(text, "?#"))
		return err_set(e, 0, "rules match the path alone, so leave out the query");
	if (strpbrk(text, " \t"))
		return err_set(e, 0, "write a space in a path as %%20");
	r->exact = text_ends(text, "$");
	if (r->exact)
		text[strlen(text) - 1] = '\0';
	AUTO_FREE char *path = url_path_normalise(text, NULL);
	for (size_t n = strlen(path); !r->exact && n && path[n - 1] == '/'; n--)
		path[n - 1] = '\0';
	if (!r->exact && text_ends(path, "$"))
		return err_set(e, 0, "a $ can only end a path");
	if (!text_copy(r->path, sizeof r->path, path))
		return err_set(e, 0, "the path is longer than %d bytes", RULE_PATH_SIZE - 1);
	return 0;
}

static int parse_port(const char *text, struct rule *r, struct err *e)
{
	int64_t port = RULE_ANY_PORT;

	if (strcmp(text, "*") != 0 && units_number(text, 1, 65535, &port, e) < 0)
		return err_set(e, 0, "the port must be from 1 to 65535, or *");
	r->port = (int)port;
	return 0;
}

static int parse_host(const char *text, struct rule *r, struct err *e)
{
	size_t wild = text_starts(text, "*.") ? 2 : 0;
	char host[HOST_SIZE];
	union address address;

	if (!strcmp(text, "*")) {
		text_copy(r->host, sizeof r->host, text);
		return 0;
	}
	if (strchr(text + wild, '*'))
		return err_set(e, 0,
			       "a wildcard must be the whole first label, as in *.example.org");
	for (const char *c = text; *c; c++)
		if (*c & 0x80)
			return err_set(e, 0, "write an international name in its xn-- form");
	if (!address_host(text + wild, strlen(text + wild), host) ||
	    (wild && (address_parse(host, 0, &address) || strlen(host) + wild >= HOST_SIZE)))
		return err_set(e, 0, "'%s' is no host name or address", text);
	memcpy(r->host, "*.", wild);
	text_copy(r->host + wild, sizeof r->host - wild, host);
	return 0;
}

static int parse_authority(char *text, struct rule *r, struct err *e)
{
	char *colon = strrchr(text, ':'), *bracket = *text == '[' ? strchr(text, ']') : NULL;

	if (bracket && (!bracket[1] || colon == bracket + 1)) {
		colon = bracket[1] ? colon : NULL;
		*bracket = '\0';
		text++;
	} else if (colon != strchr(text, ':')) {
		colon = NULL; /* A bare IPv6 address. */
	}
	if (colon)
		*colon = '\0';
	if (parse_host(text, r, e) < 0)
		return -1;
	return colon ? parse_port(colon + 1, r, e) : 0;
}

/* ADDRESS/BITS[:PORT]. Returns 0 if text has another form. */
static int parse_range(const char *text, struct rule *r, struct err *e)
{
	const char *slash = strchr(text, '/');
	size_t digits = slash ? strspn(slash + 1, DIGITS) : 0;
	union address address;

	if (!digits || digits > 3 || (slash[digits + 1] && slash[digits + 1] != ':') ||
	    strpbrk(slash + 1, "/$"))
		return 0;
	AUTO_FREE char *first = xstrndup(text, (size_t)(slash - text));
	if (!address_parse(first, 0, &address))
		return 0;
	long bits = strtol(slash + 1, NULL, 10), most = address.any.sa_family == AF_INET ? 32 : 128;
	if (bits < 1 || bits > most)
		return err_set(e, 0, "a range has from 1 to %ld bits", most);
	snprintf(r->host, sizeof r->host, "%s/%ld", address_show(&address).text, bits);
	return slash[digits + 1] && parse_port(slash + digits + 2, r, e) < 0 ? -1 : 1;
}

/* People paste URLs. The scheme gives the port. */
static char *skip_scheme(char *text, struct rule *r)
{
	if (!strncasecmp(text, "https://", 8))
		r->port = 443;
	else if (!strncasecmp(text, "http://", 7))
		r->port = 80;
	return r->port ? strchr(text, ':') + 3 : text;
}

static int parse(char *text, struct rule *r, struct err *e)
{
	char *gap = text + strcspn(text, " \t/");

	if (*gap && *gap != '/') {
		*gap = '\0';
		if (parse_method(text, r, e) < 0)
			return -1;
		text = text_trim(gap + 1);
	}
	text = skip_scheme(text, r);
	if (strstr(text, "://"))
		return err_set(e, 0, "give a host and a port in place of this scheme");
	int ranged = r->port ? 0 : parse_range(text, r, e);
	if (ranged)
		return ranged < 0 ? -1 : 0;
	char *slash = strchr(text, '/');
	if (slash && parse_path(slash, r, e) < 0)
		return -1;
	if (slash)
		*slash = '\0';
	return parse_authority(text, r, e);
}

int rule_parse(const char *text, struct rule *out, struct err *e)
{
	AUTO_FREE char *copy = xstrndup(text, sizeof(struct rule_text));

	*out = (struct rule){ 0 };
	if (strlen(copy) == sizeof(struct rule_text))
		return err_set(e, 0, "a rule is longer than %zu bytes",
			       sizeof(struct rule_text) - 1);
	if (parse(text_trim(copy), out, e) == 0)
		return 0;
	err_wrap(e, "bad rule '%.200s'", text);
	return err_hint(e, "the form is [METHOD ]HOST[:PORT][/PATH]");
}

int rule_narrow(struct rule *r, const char *text, struct err *e)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *slash = strchr(copy, '/');

	if (slash && parse_path(text_trim(slash), r, e) < 0)
		return -1;
	if (slash)
		*slash = '\0';
	char *method = text_trim(copy);
	return *method || !slash ? parse_method(method, r, e) : 0;
}

bool rule_of(const struct target *t, struct rule *out)
{
	struct rule reread;
	struct err e;

	*out = (struct rule){ .port = t->port, .exact = t->method != NULL };
	if (!text_copy(out->host, sizeof out->host, t->host) ||
	    (t->method && !(text_copy(out->method, sizeof out->method, t->method) &&
			    text_copy(out->path, sizeof out->path, t->path))))
		return false;
	/* It may be stored as text, and must then mean the same. */
	return rule_parse(rule_show(out).text, &reread, &e) == 0 &&
	       !strcmp(reread.host, out->host) && !strcmp(reread.method, out->method) &&
	       !strcmp(reread.path, out->path);
}

struct rule_text rule_show(const struct rule *r)
{
	bool bracket = strchr(r->host, ':') && !strchr(r->host, '/');
	struct rule_text out;
	char port[16] = "";

	if (r->port == RULE_ANY_PORT)
		text_copy(port, sizeof port, ":*");
	else if (r->port)
		snprintf(port, sizeof port, ":%d", r->port);
	snprintf(out.text, sizeof out.text, "%s%s%s%s%s%s%s%s", r->method, *r->method ? " " : "",
		 bracket ? "[" : "", r->host, bracket ? "]" : "", port, r->path,
		 r->exact ? "$" : "");
	/* Without its last slash, 10.0.0.1/8/ would be read back as a range. */
	if (!r->port && !r->exact && *r->path && isdigit((unsigned char)r->path[1]))
		text_copy(out.text + strlen(out.text), 2, "/");
	return out;
}

struct rule_text rule_endpoint(const char *host, int port)
{
	struct rule r = { .port = port };

	text_copy(r.host, sizeof r.host, host);
	return rule_show(&r);
}

bool rule_is_narrow(const struct rule *r)
{
	return *r->method || *r->path;
}

bool rule_host_is_private(const char *host)
{
	union address address;

	return !strcmp(host, "localhost") ||
	       (address_parse(host, 0, &address) && address_private(&address));
}

bool rule_names_host(const struct rule *r, const struct target *t, bool denying)
{
	union address address;

	if (*r->host == '*')
		return (denying || !t->is_private) && text_ends(t->host, r->host + 1);
	if (strchr(r->host, '/'))
		return address_parse(t->host, 0, &address) && address_within(&address, r->host);
	return !strcmp(r->host, t->host);
}

bool rule_covers_port(const struct rule *r, int port)
{
	if (r->port == RULE_WEB_PORTS)
		return port == 80 || port == 443;
	return r->port == RULE_ANY_PORT || r->port == port;
}

static bool covers_method(const struct rule *r, const char *method, bool denying)
{
	if (!*r->method || !(denying ? strcasecmp : strcmp)(r->method, method))
		return true;
	return !strcmp(r->method, "GET") && !strcmp(method, "HEAD");
}

/* The path or anything below it. Of fnmatch's special characters, only * is one here. */
static bool is_below(const char *wanted, const char *path, int flags)
{
	char pattern[2 * RULE_PATH_SIZE];
	size_t n = 0;

	for (const char *c = wanted; *c; c++) {
		if (strchr("[?\\", *c))
			pattern[n++] = '\\';
		pattern[n++] = *c;
	}
	pattern[n] = '\0';
	return fnmatch(pattern, path, FNM_PATHNAME | FNM_LEADING_DIR | flags) == 0;
}

/* Many servers ignore letter case, and some ignore the ";parameters" of a segment. */
static bool might_be_below(const char *wanted, const char *path)
{
	AUTO_FREE char *bare = xstrdup(path);

	for (char *mark = bare; (mark = strchr(mark, ';'));) {
		const char *rest = mark + strcspn(mark, "/");

		memmove(mark, rest, strlen(rest) + 1);
	}
	AUTO_FREE char *merged = url_path_normalise(bare, NULL);
	return is_below(wanted, path, FNM_CASEFOLD) || is_below(wanted, merged, FNM_CASEFOLD);
}

bool rule_covers_request(const struct rule *r, const struct target *t, bool denying)
{
	if (!covers_method(r, t->method, denying))
		return false;
	if (!*r->path)
		return true;
	if (r->exact)
		return !(denying ? strcasecmp : strcmp)(r->path, t->path);
	if (t->ambiguous)
		return denying;
	return denying ? might_be_below(r->path, t->path) : is_below(r->path, t->path, 0);
}
