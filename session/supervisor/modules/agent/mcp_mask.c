/* Takes the tokens out of an MCP server's settings, and gives them to the broker. */
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/text.h"
#include "secrets/dotenv.h"
#include "secrets/placeholder.h"
#include "secrets/services.h"
#include "secrets/vault.h"
#include "session/supervisor/modules/agent/mcp.h"
#include "session/supervisor/modules/agent/private.h"

const char *mcp_dereference(const char *text)
{
	size_t head = text_starts(text, "${") ? 2 : text_starts(text, "{env:") ? 5 : *text == '$';
	AUTO_FREE char *name = head ? xstrndup(text + head, strcspn(text + head, "}")) : NULL;
	const char *rest = name ? text + head + strlen(name) : "";
	const char *value = name && !strcmp(rest, head > 1 ? "}" : "") ? getenv(name) : NULL;

	return value ? value : text;
}

static void find_hosts(const struct mcp_masking *c, const char *label, bool is_header,
		       struct strv *hosts)
{
	AUTO_FREE char *key = xasprintf("mcp.%s.host", c->name);
	const struct service *service = is_header ? NULL : services_find(label);

	settings_values(c->session->settings, key, hosts);
	if (!hosts->count && is_header && c->endpoint)
		strv_add(hosts, c->endpoint);
	if (!hosts->count && service)
		strv_split(hosts, service->hosts, " ");
}

static int declare(const struct mcp_masking *c, const char *member, const char *value,
		   struct err *e)
{
	AUTO_FREE char *key = xasprintf("secret.%s%.40s-%u.%s", c->provider ? "" : "mcp-", c->name,
					c->session->setup->token_count, member);
	AUTO_FREE char *origin =
		xasprintf("%s %s", c->provider ? "provider" : "MCP server", c->name);

	return value ? settings_add(c->session->settings, key, value, FROM_USER, origin, e) : 0;
}

/* Returns the name by which the broker gets the token, or NULL if it cannot be brokered. */
static char *broker(const struct mcp_masking *c, const char *label, bool is_header,
		    const char *token)
{
	AUTO_FREE char *name = xasprintf(MCP_TOKEN "%u", ++c->session->setup->token_count);
	const struct service *service = services_find(label);
	AUTO_STRV struct strv hosts = { 0 };
	struct err ignored;

	find_hosts(c, label, is_header, &hosts);
	if (!hosts.count || vault_check_name(c->name, &ignored) < 0 ||
	    declare(c, "header",
		    is_header ? label
		    : service ? service->header
			      : NULL,
		    &ignored) < 0)
		return NULL;
	for (size_t i = 0; i < hosts.count; i++)
		if (declare(c, "host", hosts.items[i], &ignored) < 0)
			return NULL;
	if (declare(c, "env", name, &ignored) < 0)
		return NULL;
	struct given_secret given = { c->session->given_secrets, xstrdup(name),
				      secret_new(token, strlen(token)) };

	c->session->given_secrets = xmemdup(&given, sizeof given);
	return mem_take(&name);
}

static bool is_shown(const struct mcp_masking *c, const char *label)
{
	AUTO_FREE char *key = xasprintf("mcp.%s.show", c->name);

	return settings_has(c->session->settings, key, label);
}

/* What stands for a secret, of which [from, to) is hidden. `label` is a variable or a header. */
static char *hide(const struct mcp_masking *c, const char *label, bool is_header, const char *value,
		  size_t from, size_t to)
{
	char *name = to - from == strlen(value) ? broker(c, label, is_header, value) : NULL;

	if (name)
		return name;

	AUTO_FREE char *dummy = placeholder_make(label, value + from, to - from);

	if (c->provider)
		session_notice(c->session, "provider %s gets a placeholder for %s", c->name, label);
	else
		session_notice(c->session,
			       "MCP server %s gets a placeholder for %s; set mcp.%s.host to "
			       "where it is sent, or use --host-mcp %s",
			       c->name, label, c->name, c->name);
	return xasprintf("%.*s%s%s", (int)from, value, dummy, value + to);
}

char *mcp_mask_key(const struct mcp_masking *c, const char *header, const char *key)
{
	return hide(c, header, true, key, 0, strlen(key));
}

/* With `c`, each value is masked as its variable's name calls for. `header` may be NULL. */
static char *expand(const struct mcp_masking *c, const char *header, const char *text)
{
	struct buf out = { 0 };

	buf_puts(&out, "");
	for (const char *at = text; *at;) {
		size_t head = text_starts(at, "${")      ? 2
			      : text_starts(at, "{env:") ? 5
							 : 0,
		       from, to;
		const char *end = head ? strchr(at, '}') : NULL;
		AUTO_FREE char *name = end ? xstrndup(at + head, (size_t)(end - at) - head) : NULL;
		char *fallback = name ? strstr(name, ":-") : NULL;

		if (fallback)
			*fallback = 0;
		const char *value = !name          ? NULL
				    : getenv(name) ? getenv(name)
				    : fallback     ? fallback + 2
						   : NULL;

		if (!value) {
			buf_putc(&out, *at++);
			continue;
		}
		/* To a shell, PWD is the workspace and no password. */
		bool secret = c && strcmp(name, "PWD") != 0 && !is_shown(c, name) &&
			      dotenv_secret_part(name, value, strlen(value), &from, &to);
		AUTO_FREE char *hidden =
			secret ? hide(c, header ? header : name, header, value, from, to) : NULL;

		buf_puts(&out, hidden ? hidden : value);
		at = end + 1;
	}
	return buf_take(&out);
}

char *mcp_expand(const char *text)
{
	return expand(NULL, NULL, text);
}

/* `label` is a variable's or a header's name, or the word before an argument. */
static char *mask(const struct mcp_masking *c, const char *label, bool is_header, const char *text)
{
	size_t scheme = is_header && strchr(text, ' ') ? strcspn(text, " ") + 1 : 0;
	const char *given = text + scheme;
	bool expands = c->expands && strchr(given, '{');
	AUTO_FREE char *expanded = expands ? mcp_expand(given) : NULL;
	const char *value = expands ? expanded : mcp_dereference(given);
	size_t size = strlen(value), from = 0, to = size;
	bool credential = is_header && strcasecmp(label, "authorization") == 0 &&
			  !dotenv_is_plain(value, size);
	AUTO_FREE char *inside = NULL;

	if (is_shown(c, label))
		inside = xstrdup(value);
	else if (credential || dotenv_secret_part(label, value, size, &from, &to))
		inside = hide(c, label, is_header, value, from, to);
	else
		inside = expands ? expand(c, is_header ? label : NULL, given) : xstrdup(value);
	if (expanded)
		explicit_bzero(expanded, size);
	return strcmp(inside, given) ? xasprintf("%.*s%s", (int)scheme, text, inside) : NULL;
}

/* The sandbox has one variable of a name, so its placeholder is good at each server's hosts. */
static void share_token(const struct mcp_masking *c, const char *variable, const char *token)
{
	struct settings *settings = c->session->settings;
	const struct setting *it = NULL;
	AUTO_STRV struct strv hosts = { 0 };
	struct err ignored;

	do
		it = settings_next(settings, "secret.*.env", it);
	while (it && strcmp(it->value, token) != 0);
	if (!it)
		return;

	AUTO_FREE char *key = xasprintf("secret.%s.host", it->subsection);
	AUTO_FREE char *origin = xasprintf("MCP server %s", c->name);

	find_hosts(c, variable, false, &hosts);
	for (size_t i = 0; i < hosts.count; i++)
		if (!settings_has(settings, key, hosts.items[i]))
			settings_add(settings, key, hosts.items[i], FROM_USER, origin, &ignored);
}

/* A setting names a variable of the caller's. Returns its name inside, if that differs. */
static char *pass_variable(const struct mcp_masking *c, const char *variable, const char *header)
{
	struct strv *env = &c->session->setup->server_env;
	const char *value = getenv(variable), *earlier = header ? NULL : strv_getenv(env, variable);

	if (!value || (earlier && strcmp(earlier, value) == 0))
		return NULL;
	if (earlier && text_starts(earlier, MCP_TOKEN) && !is_shown(c, variable)) {
		share_token(c, variable, earlier);
		return NULL;
	}
	AUTO_FREE char *masked = mask(c, header ? header : variable, header, value);
	/* Each server's token has a placeholder of its own, and so needs a variable of its own. */
	char *inside = header ? xasprintf("BELLGLASS_HEADER_%zu", env->count) : NULL;

	strv_setenv(env, inside ? inside : variable, masked ? masked : value);
	return inside;
}

char *mcp_mask(const struct mcp_masking *c, const char *table, const char *key, const char *before,
	       const char *text)
{
	if (!*table && strcmp(key, "env_vars") == 0)
		return pass_variable(c, text, NULL);
	if (!*table && strcmp(key, "bearer_token_env_var") == 0)
		return pass_variable(c, text, "Authorization");
	if (strcmp(table, "env_http_headers") == 0)
		return pass_variable(c, text, key);
	if (before && *text == '/' && access(text, F_OK) == 0)
		return NULL;
	if (before)
		return mask(c, *before == '-' ? before : key, false, text);
	if (!*table && (text_ends(key, "_env_var") || strcmp(key, "command") == 0))
		return c->expands ? expand(c, NULL, text) : NULL;
	return mask(c, key, text_ends(table, "headers"), text);
}
