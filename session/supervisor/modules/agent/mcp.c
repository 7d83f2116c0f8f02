#include "session/supervisor/modules/agent/mcp.h"

#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <strings.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/toml.h"
#include "secrets/dotenv.h"
#include "secrets/placeholder.h"
#include "secrets/services.h"
#include "secrets/vault.h"
#include "session/policy/rule.h"
#include "session/policy/url.h"
#include "session/supervisor/modules/agent/home.h"
#include "session/supervisor/modules/agent/seed.h"
#include "session/supervisor/modules/mounts/state.h"

/*
 * The broker takes values from variables, so each token is put in one, and named by it until then.
 */
#define CARRIER "BELLGLASS_MCP_"

enum { CONFIG_MAX = 32 << 20, SERVERS_MAX = 256 };

/* One server, while its tokens are being taken out. */
struct scrub {
	struct session *session;
	const char *name;
	char *endpoint; /* Of its URL, if it has one. */
	unsigned *tokens;
};

static void wipe_and_free(void *block)
{
	if (block)
		explicit_bzero(block, malloc_usable_size(block));
	free(block);
}

static json_t *read_config(const char *path, struct err *e)
{
	AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
	json_error_t why;

	if (size <= 0 || lseek(fd, 0, SEEK_SET) < 0)
		return json_object();

	AUTO_SECRET struct secret *text =
		secret_read(fd, "it", size < CONFIG_MAX ? (size_t)size : CONFIG_MAX, e);

	if (!text)
		return NULL;
	secret_trim(text);
	if (text_ends(path, ".toml"))
		return toml_parse(secret_text(text), e);

	json_t *config = json_loadb(secret_text(text), text->size, JSON_ALLOW_NUL, &why);

	if (!config)
		err_set(e, 0, "line %d is not valid JSON", why.line);
	return config;
}

/* `place` is "FILE MEMBER". `configs` keeps each file that has been read. */
static json_t *find_list(struct mount_plan *v, const char *place, json_t *configs)
{
	size_t size = strcspn(place, " \t");
	AUTO_FREE char *path = xasprintf("%s/%.*s", v->home, (int)size, place);
	AUTO_STRV struct strv steps = { 0 };
	struct err why;

	if (!json_object_get(configs, path)) {
		AUTO_FREE char *real = mount_plan_resolve(v, path, &why);
		json_t *config = real && !mount_plan_writable(v, real) ? read_config(real, &why)
								       : json_object();

		if (!config)
			session_notice(v->session, "no MCP servers are taken from %s: %s", path,
				       why.text);
		json_object_set_new_nocheck(configs, path, config ? config : json_object());
	}

	json_t *list = json_object_get(configs, path);

	strv_split(&steps, place + size, "/ \t");
	for (size_t i = 0; i < steps.count; i++)
		list = json_object_get(list, strcmp(steps.items[i], "${PWD}") ? steps.items[i]
									      : v->plan->workspace);
	return list;
}

const char *mcp_dereference(const char *text)
{
	size_t head = text_starts(text, "${") ? 2 : text_starts(text, "{env:") ? 5 : *text == '$';
	AUTO_FREE char *name = head ? xstrndup(text + head, strcspn(text + head, "}")) : NULL;
	const char *rest = name ? text + head + strlen(name) : "";
	const char *value = name && !strcmp(rest, head > 1 ? "}" : "") ? getenv(name) : NULL;

	return value ? value : text;
}

static void find_hosts(const struct scrub *c, const char *label, bool is_header, struct strv *hosts)
{
	AUTO_FREE char *key = xasprintf("mcp.%s.host", c->name);
	const struct service *service = is_header ? NULL : services_find(label);

	for (const struct setting *it = NULL; (it = settings_next(c->session->settings, key, it));)
		strv_add(hosts, it->value);
	if (!hosts->count && is_header && c->endpoint)
		strv_add(hosts, c->endpoint);
	if (!hosts->count && service)
		strv_split(hosts, service->hosts, " ");
}

static int declare(const struct scrub *c, const char *member, const char *value, struct err *e)
{
	AUTO_FREE char *key = xasprintf("secret.mcp-%.40s-%u.%s", c->name, *c->tokens, member);
	AUTO_FREE char *origin = xasprintf("MCP server %s", c->name);

	return value ? settings_add(c->session->settings, key, value, FROM_USER, origin, e) : 0;
}

/* Returns the name of the variable that carries the token, or NULL if it cannot be brokered. */
static char *broker(const struct scrub *c, const char *label, bool is_header, const char *token)
{
	AUTO_FREE char *carrier = xasprintf(CARRIER "%u", ++*c->tokens);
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
	if (declare(c, "env", carrier, &ignored) < 0 || setenv(carrier, token, 1) < 0)
		return NULL;
	return mem_take(&carrier);
}

static bool is_shown(const struct scrub *c, const char *label)
{
	AUTO_FREE char *key = xasprintf("mcp.%s.show", c->name);

	for (const struct setting *it = NULL; (it = settings_next(c->session->settings, key, it));)
		if (strcmp(it->value, label) == 0)
			return true;
	return false;
}

/* `label` is a variable's or a header's name, or the word before an argument. */
static void scrub_string(const struct scrub *c, const char *label, bool is_header, json_t *string)
{
	const char *text = json_string_value(string);
	size_t scheme = !text ? 0 : is_header && strchr(text, ' ') ? strcspn(text, " ") + 1 : 0;
	const char *value = text ? mcp_dereference(text + scheme) : "";
	bool credential = is_header && strcasecmp(label, "authorization") == 0;
	size_t size = strlen(value), from = 0, to = size;

	if (!text)
		return;
	if (is_shown(c, label) ||
	    (!credential && !dotenv_secret_part(label, value, size, &from, &to))) {
		json_t *plain = json_sprintf("%.*s%s", (int)scheme, text, value);

		json_string_set(string, plain ? json_string_value(plain) : "");
		json_decref(plain);
		return;
	}

	AUTO_FREE char *carrier = to - from == size ? broker(c, label, is_header, value) : NULL;
	AUTO_FREE char *dummy = placeholder_make(label, value + from, to - from);
	AUTO_FREE char *masked = xasprintf("%.*s%.*s%s%s", (int)scheme, text, (int)from, value,
					   carrier ? carrier : dummy, value + to);

	if (!carrier)
		session_notice(c->session,
			       "MCP server %s gets a placeholder for %s; set mcp.%s.host to "
			       "where it is sent, or use --host-mcp %s",
			       c->name, label, c->name, c->name);
	json_string_set(string, masked);
}

/* Whatever a member is called, each string in it is judged, two levels deep. */
static void scrub_member(const struct scrub *c, const char *member, json_t *value)
{
	const char *key;
	json_t *item;
	size_t i;

	if (!text_ends(member, "_env_var") && strcmp(member, "command") != 0)
		scrub_string(c, member, false, value);
	json_object_foreach (value, key, item)
		if (json_is_string(item))
			scrub_string(c, key, text_ends(member, "headers"), item);
		else
			json_object_clear(item);
	json_array_foreach (value, i, item) {
		const char *before = i ? json_string_value(json_array_get(value, i - 1)) : NULL;
		const char *text = json_string_value(item);

		if (text && (*text != '/' || access(text, F_OK) < 0))
			scrub_string(c, before && *before == '-' ? before : member, false, item);
	}
}

/* Codex names the caller's variables that a server gets, and the one that holds its token. */
static void inline_variables(json_t *server)
{
	const char *bearer = getenv(js_str(server, "bearer_token_env_var", ""));
	AUTO_JSON json_t *extra = json_object();
	json_t *item;
	size_t i;

	json_array_foreach (json_object_get(server, "env_vars"), i, item) {
		const char *name = json_string_value(item);
		AUTO_JSON json_t *one = name && getenv(name)
						? json_pack("{s{ss}}", "env", name, getenv(name))
						: NULL;

		json_object_update_recursive(extra, one);
	}
	if (bearer) {
		json_object_set_new(extra, "http_headers",
				    json_pack("{ss+}", "Authorization", "Bearer ", bearer));
		json_object_del(server, "bearer_token_env_var");
	}
	json_object_update_recursive(server, extra);
}

static void scrub_server(struct mount_plan *v, struct scrub *c, json_t *server)
{
	const json_t *command = json_object_get(server, "command");
	const char *program =
		json_string_value(json_is_array(command) ? json_array_get(command, 0) : command);
	const char *member;
	struct err ignored;
	struct url url;
	json_t *value;

	if (program && *program == '/')
		strv_add(&v->programs, program);
	if (url_parse(js_str(server, "url", js_str(server, "httpUrl", "")), &url, &ignored) == 0 &&
	    url.tls)
		c->endpoint = xstrdup(rule_endpoint(url.at.host, url.at.port).text);
	json_object_foreach (server, member, value)
		scrub_member(c, member, value);
	free(mem_take(&c->endpoint));
}

static bool is_hosted(const struct session *s, const char *name)
{
	for (const struct setting *it = NULL; (it = settings_next(s->settings, "mcp.outside", it));)
		if (strcmp(it->value, name) == 0)
			return true;
	return false;
}

static int check_hosted(const struct session *s, json_t *servers, struct err *e)
{
	for (const struct setting *it = NULL;
	     (it = settings_next(s->settings, "mcp.outside", it));) {
		struct text_guess guess = { .typed = it->value };
		const char *name;
		json_t *server;

		if (it->source != FROM_OPTION || json_object_get(servers, it->value))
			continue;
		json_object_foreach (servers, name, server)
			text_guess_offer(&guess, name);
		err_set(e, 0, "%s: this agent's config in your home has no MCP server called '%s'",
			it->origin, it->value);
		return guess.best ? err_hint(e, "did you mean %s?", guess.best) : -1;
	}
	return 0;
}

static int take_servers(struct mount_plan *v, struct err *e)
{
	struct session *s = v->session;
	AUTO_JSON json_t *configs = json_object();
	AUTO_JSON json_t *servers = json_object();
	unsigned tokens = 0;
	const char *name;
	json_t *server;

	for (const struct setting *it = NULL; (it = settings_next(s->settings, "mcp.from", it));)
		json_object_update(servers, find_list(v, it->value, configs));
	if (json_object_size(servers) > SERVERS_MAX)
		return err_set(e, 0, "the agent's config has more than %d MCP servers",
			       SERVERS_MAX);
	if (check_hosted(s, servers, e) < 0)
		return -1;
	json_object_foreach (servers, name, server) {
		inline_variables(server);
		if (!is_hosted(s, name))
			scrub_server(v, &(struct scrub){ s, name, NULL, &tokens }, server);
		else if (mcp_host(v, name, server, e) < 0)
			return err_wrap(e, "MCP server %s", name);
	}
	s->setup->servers = json_deep_copy(servers);
	return 0;
}

int mcp_plan(struct mount_plan *v, struct err *e)
{
	/* These files hold keys, and this heap will be copied into the jailed processes. */
	json_set_alloc_funcs(malloc, wipe_and_free);

	int result = take_servers(v, e);

	json_set_alloc_funcs(malloc, free);
	return result;
}

/* Copies JSON text, with the broker's placeholder in place of each carrier's name. */
static void fill_in(struct session *s, const char *text, struct buf *out)
{
	for (const char *at; (at = strstr(text, CARRIER));) {
		size_t size = strlen(CARRIER) + strspn(at + strlen(CARRIER), "0123456789");
		AUTO_FREE char *carrier = xstrndup(at, size);
		const char *placeholder = strv_getenv(&s->plan.env, carrier);

		buf_add(out, text, (size_t)(at - text));
		seed_put_escaped(out, placeholder ? placeholder : carrier);
		strv_setenv(&s->plan.env, carrier, NULL);
		text = at + size;
	}
	buf_puts(out, text);
}

int mcp_seed(struct session *s, struct err *e)
{
	const struct setting *first = settings_next(s->settings, "mcp.from", NULL);
	const char *name;
	json_t *server;

	if (!first)
		return 0;

	int size = (int)strcspn(first->value, " \t");
	const char *member = first->value + size + strspn(first->value + size, " \t");
	AUTO_FREE char *key = xasprintf("file.%.*s.set", size, first->value);

	json_object_foreach (s->setup->servers, name, server) {
		AUTO_FREE char *text = json_dumps(server, JSON_COMPACT);
		AUTO_BUF struct buf line = { 0 };

		if (!text || strpbrk(name, "/$ \t")) {
			session_notice(s, "MCP server '%s' is left out; give it a plainer name",
				       name);
			continue;
		}
		buf_printf(&line, "%s/%s ", member, name);
		fill_in(s, text, &line);
		if (settings_add(s->settings, key, line.data, FROM_PROFILE, first->origin, e) < 0)
			return -1;
	}
	return 0;
}
