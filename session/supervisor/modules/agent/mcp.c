#include "session/supervisor/modules/agent/mcp.h"

#include <fcntl.h>
#include <malloc.h>
#include <string.h>

#include "base/fd.h"
#include "base/jsonc.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/toml_text.h"
#include "secrets/secret.h"
#include "session/config/shell.h"
#include "session/policy/rule.h"
#include "session/policy/url.h"
#include "session/supervisor/modules/agent/private.h"

enum { CONFIG_MAX = 32 << 20, SERVERS_MAX = 256 };

static void wipe_and_free(void *block)
{
	if (block)
		explicit_bzero(block, malloc_usable_size(block));
	free(block);
}

void mcp_wipe_json(bool on)
{
	json_set_alloc_funcs(malloc, on ? wipe_and_free : free);
}

json_t *mcp_read_config(const char *path, bool as_text, struct err *e)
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
	if (text_check_encoding("it", text->bytes, text->size, e) < 0)
		return NULL;
	if (as_text)
		return json_string_nocheck(secret_text(text));
	jsonc_make_plain((char *)text->bytes);
	if (strspn(secret_text(text), " \t\r\n") == text->size)
		return json_object();

	json_t *config = json_loadb(secret_text(text), text->size, JSON_ALLOW_NUL, &why);

	if (!config)
		err_set(e, 0, "line %d is not valid JSON", why.line);
	return config;
}

/* The user's own file, which no agent can write. `configs` keeps each that has been read. */
static json_t *find_config(struct mount_plan *v, const char *path, json_t *configs, struct err *e)
{
	if (json_object_get(configs, path))
		return json_object_get(configs, path);

	AUTO_FREE char *real = mount_plan_resolve(v, path, e);
	json_t *config = real && !mount_plan_writable(v, real)
				 ? mcp_read_config(real, text_ends(path, ".toml"), e)
				 : json_object();

	json_object_set_new_nocheck(configs, path, config ? config : json_object());
	return config;
}

/* The list that `from`, which is "FILE MEMBER", names in its file. */
static const char *member_in(const char *from)
{
	from += strcspn(from, " \t");
	return from + strspn(from, " \t");
}

/* Adds each server as {"settings": ...}. One from TOML has only its strings there, and "text". */
static int find_servers(struct mount_plan *v, const struct server_list *to, const char *from,
			json_t *configs, json_t *servers, struct err *e)
{
	AUTO_FREE char *inside = xasprintf("%s/%.*s", v->home, (int)strcspn(from, " \t"), from);
	AUTO_FREE char *path = mount_plan_outside(v, inside);
	json_t *list = find_config(v, path, configs, e), *server;
	json_t *text = json_is_string(list) ? list : NULL;
	AUTO_JSON json_t *outline =
		text ? mcp_toml_outline(json_string_value(text), member_in(from), e) : NULL;
	AUTO_STRV struct strv steps = { 0 };
	const char *name;

	if (!list || (text && !outline))
		return err_wrap(e, "%s", path);
	if (text && !text_ends(to->file, ".toml"))
		return err_set(e, 0, "%s: it is TOML, and the first mcp.from is not", path);
	strv_split(&steps, member_in(from), "/ \t");
	for (size_t i = 0; i < steps.count; i++)
		list = json_object_get(list, strcmp(steps.items[i], "${PWD}") ? steps.items[i]
									      : v->plan->workspace);
	list = text ? outline : list;
	json_object_foreach (list, name, server)
		json_object_set_new(servers, name,
				    json_pack("{sO sO* ss}", "settings", server, "text", text,
					      "list", member_in(from)));
	return 0;
}

/* Whatever a member is called, and however deep it lies, each string in it is judged. */
/* NOLINTNEXTLINE(misc-no-recursion): jansson limits how deep a value can be. */
static void mask_json(const struct mcp_masking *c, const char *table, const char *key,
		      const char *before, json_t *value)
{
	AUTO_FREE char *masked = json_is_string(value)
					 ? mcp_mask(c, table, key, before, json_string_value(value))
					 : NULL;
	const char *name;
	json_t *item;
	size_t i;

	if (masked)
		json_string_set_nocheck(value, masked);
	json_object_foreach (value, name, item)
		mask_json(c, key, name, NULL, item);
	json_array_foreach (value, i, item) {
		const char *last = i ? json_string_value(json_array_get(value, i - 1)) : NULL;

		mask_json(c, table, key, last ? last : "", item);
	}
}

static struct seed_table *add_table(struct server_list *to, const char *list, const char *name)
{
	to->tables = xreallocarray(to->tables, to->table_count + 1, sizeof *to->tables);
	struct seed_table *table = &to->tables[to->table_count++];

	*table = (struct seed_table){ 0 };
	strv_add(&table->key, list);
	strv_add(&table->key, name);
	return table;
}

/* `settings` has no token left. */
static void add_server(struct server_list *to, const char *name, json_t *settings)
{
	struct buf line = { 0 };

	if (!text_ends(to->file, ".toml")) {
		json_object_set(to->servers, name, settings);
		return;
	}
	struct seed_table *table = add_table(to, member_in(to->first->value), name);

	toml_put_key(&line, &table->key, 0);
	buf_puts(&line, " = ");
	toml_put(&line, settings);
	buf_puts(&line, SEED_MARK "\n");
	table->top = buf_take(&line);
}

char *mcp_endpoint(const char *url)
{
	AUTO_FREE char *expanded = url ? mcp_expand(url) : NULL;
	struct err ignored;
	struct url parsed;

	if (!url || url_parse(expanded, &parsed, &ignored) < 0 || !parsed.tls)
		return NULL;
	return xstrdup(rule_endpoint(parsed.at.host, parsed.at.port).text);
}

static void add_masked(struct mount_plan *v, struct server_list *to, const char *name,
		       const json_t *found)
{
	json_t *server = json_object_get(found, "settings");
	const json_t *command = json_object_get(server, "command");
	const char *named =
		json_string_value(json_is_array(command) ? json_array_get(command, 0) : command);
	AUTO_FREE char *program = named ? mcp_expand(named) : NULL;
	struct mcp_masking c = { v->session, name,
				 mcp_endpoint(
					 js_str(server, "url", js_str(server, "httpUrl", NULL))),
				 .expands = !json_object_get(found, "text") };

	if (program && *program == '/')
		strv_add(&v->programs, program);
	if (json_object_get(found, "text")) {
		mcp_toml_copy(js_str(found, "text", ""), &c,
			      add_table(to, js_str(found, "list", ""), name));
	} else {
		mask_json(&c, "", "", NULL, server);
		add_server(to, name, server);
	}
	free(c.endpoint);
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

/* A shell has the lists of every profile. An origin is FILE:LINE. */
static bool is_same_agents(const struct session *s, const struct setting *a,
			   const struct setting *b)
{
	const char *colon = strrchr(a->origin, ':');

	return !settings_is_shell(s->settings) ||
	       (colon && strncmp(a->origin, b->origin, (size_t)(colon - a->origin) + 1) == 0);
}

static int add_servers(struct mount_plan *v, struct server_list *to, json_t *servers, struct err *e)
{
	const char *name;
	json_t *found;

	if (json_object_size(servers) > SERVERS_MAX)
		return err_set(e, 0, "the agent's config has more than %d MCP servers",
			       SERVERS_MAX);
	json_object_foreach (servers, name, found) {
		json_t *server = json_object_get(found, "settings");

		if (!settings_has(v->session->settings, "mcp.outside", name))
			add_masked(v, to, name, found);
		else if (mcp_host(v, name, server, e) == 0)
			add_server(to, name, server);
		else
			return err_wrap(e, "MCP server %s", name);
	}
	return 0;
}

/* Takes one agent's servers, adds them to `all` too, and moves *from past that agent's. */
static int take_list(struct mount_plan *v, const struct setting **from, json_t *all, struct err *e)
{
	struct session *s = v->session;
	const struct setting *first = *from;
	AUTO_JSON json_t *configs = json_object();
	AUTO_JSON json_t *servers = json_object();
	AUTO_FREE char *file = xstrndup(first->value, strcspn(first->value, " \t"));
	struct server_list list = { .first = first, .file = file };

	do {
		if (find_servers(v, &list, (*from)->value, configs, servers, e) < 0)
			session_notice(s, "no MCP servers are taken from %s", e->text);
		*from = settings_next(s->settings, "mcp.from", *from);
	} while (*from && is_same_agents(s, first, *from));
	if (!json_object_size(servers) && settings_is_shell(s->settings))
		return 0;
	json_object_update(all, servers);
	s->setup->lists = xreallocarray(s->setup->lists, s->setup->list_count + 1, sizeof list);
	s->setup->lists[s->setup->list_count] =
		(struct server_list){ first, mem_take(&file), .servers = json_object() };
	return add_servers(v, &s->setup->lists[s->setup->list_count++], servers, e);
}

static int take_servers(struct mount_plan *v, struct err *e)
{
	const struct setting *from = settings_next(v->session->settings, "mcp.from", NULL);
	AUTO_JSON json_t *all = json_object();

	while (from)
		if (take_list(v, &from, all, e) < 0)
			return -1;
	return check_hosted(v->session, all, e);
}

int mcp_plan(struct mount_plan *v, struct err *e)
{
	/* These files hold keys, which must not linger in freed memory. */
	mcp_wipe_json(true);

	int result = take_servers(v, e);

	mcp_wipe_json(false);
	return result;
}

void mcp_fill_in(struct session *s, char **text, void (*put)(struct buf *, const char *))
{
	const char *rest = *text ? *text : "";
	struct buf out = { 0 };

	for (const char *at; (at = strstr(rest, MCP_TOKEN));) {
		size_t size = strlen(MCP_TOKEN) + strspn(at + strlen(MCP_TOKEN), "0123456789");
		AUTO_FREE char *name = xstrndup(at, size);
		const char *placeholder = strv_getenv(&s->plan.env, name);

		buf_add(&out, rest, (size_t)(at - rest));
		put(&out, placeholder ? placeholder : name);
		strv_setenv(&s->plan.env, name, NULL);
		rest = at + size;
	}
	buf_puts(&out, rest);
	free(*text);
	*text = buf_take(&out);
}

/* A variable that the sandbox has already keeps its value. */
static void pass_variables(struct session *s)
{
	for (char **item = s->setup->server_env.items; item && *item; item++) {
		AUTO_FREE char *name = xstrndup(*item, strcspn(*item, "="));

		mcp_fill_in(s, item, buf_puts);
		if (!strv_getenv(&s->plan.env, name))
			strv_add(&s->plan.env, *item);
	}
}

static int seed_list(struct session *s, struct server_list *list, struct err *e)
{
	const struct setting *first = list->first;
	const char *name;
	json_t *server;

	for (size_t i = 0; i < list->table_count; i++) {
		mcp_fill_in(s, &list->tables[i].top, seed_put_escaped);
		mcp_fill_in(s, &list->tables[i].tables, seed_put_escaped);
	}
	json_object_foreach (list->servers, name, server) {
		AUTO_FREE char *text = json_dumps(server, JSON_COMPACT);
		AUTO_FREE char *key = xasprintf("file.%s.set", list->file);

		if (!text || strpbrk(name, "/$ \t")) {
			session_notice(s, "MCP server '%s' is left out; give it a plainer name",
				       name);
			continue;
		}
		mcp_fill_in(s, &text, seed_put_escaped);
		AUTO_FREE char *line = xasprintf("%s/%s %s", member_in(first->value), name, text);

		if (settings_add(s->settings, key, line, FROM_PROFILE, first->origin, e) < 0)
			return -1;
	}
	return 0;
}

int mcp_seed(struct session *s, struct err *e)
{
	pass_variables(s);
	for (size_t i = 0; i < s->setup->list_count; i++)
		if (seed_list(s, &s->setup->lists[i], e) < 0)
			return -1;
	return 0;
}

static void free_list(struct server_list *list)
{
	for (size_t i = 0; i < list->table_count; i++) {
		strv_free(&list->tables[i].key);
		free(list->tables[i].top);
		free(list->tables[i].tables);
	}
	free(list->tables);
	free(list->file);
	json_decref(list->servers);
}

void mcp_free(struct session *s)
{
	struct setup *setup = s->setup;

	for (size_t i = 0; i < setup->list_count; i++)
		free_list(&setup->lists[i]);
	free(setup->lists);
	strv_free(&setup->server_env);
	while (s->given_secrets) {
		AUTO_FREE struct given_secret *given = s->given_secrets;

		s->given_secrets = given->next;
		free(given->name);
		secret_free(given->value);
	}
}
