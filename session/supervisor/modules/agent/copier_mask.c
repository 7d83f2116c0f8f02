/* Finds the secrets in an agent's settings. Its API keys go to the broker, and still work. */
#include <string.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"
#include "secrets/dotenv.h"
#include "secrets/placeholder.h"
#include "session/policy/mask.h"
#include "session/supervisor/modules/agent/copier.h"
#include "session/supervisor/modules/agent/mcp.h"

/* The profile's variable that a setting such as openai-api-key stands for, or NULL. */
static const char *variable_for(const struct copier *c, const char *key, const char *name)
{
	AUTO_FREE char *spelled = xstrdup(name);

	for (char *dash = spelled; (dash = strchr(dash, '-'));)
		*dash = '_';
	for (const struct setting *it = NULL;
	     (it = settings_next(c->v->session->settings, key, it));)
		if (it->source == FROM_PROFILE && strcasecmp(it->value, spelled) == 0)
			return it->value;
	return NULL;
}

static const char *variable_of(const struct copier *c, const char *provider)
{
	AUTO_FREE char *key =
		xasprintf("secret.%s.env", strcmp(provider, "google") ? provider : "gemini");
	const struct setting *it = settings_next(c->v->session->settings, key, NULL);

	return it ? it->value : NULL;
}

/* The value is brokered as if it had been exported. Returns what stands for it until then. */
static char *export(const struct copier *c, const char *variable, const char *value)
{
	struct session *s = c->v->session;
	char *token = xasprintf(MCP_TOKEN "%u", ++s->setup->token_count);

	strv_setenv(&s->plan.env, variable, value);
	strv_addf(&s->setup->aliases, "%s=%s", token, variable);
	return token;
}

static void mention(const struct copier *c, const char *name)
{
	dotfiles_miss(c->v,
		      "%s in ~/%s is a placeholder inside; to use it, export it and add --grant "
		      "NAME@HOST",
		      *name ? name : "a secret", c->file);
}

/* In YAML, a path stands after its name or in a list below it. */
static void follow_yaml(struct copier *c, const char *text)
{
	AUTO_STRV struct strv lines = { 0 };
	AUTO_FREE char *name = xstrdup("");

	strv_split(&lines, text, "\r\n");
	for (size_t i = 0; i < lines.count; i++) {
		char *line = lines.items[i], *colon = strchr(line, ':');
		AUTO_STRV struct strv paths = { 0 };

		line[strcspn(line, "#")] = 0;
		if (*line && !strchr("- \t", *line) && colon && colon < line + strlen(line)) {
			free(name);
			name = xstrndup(line, (size_t)(colon - line));
			line = colon + 1;
		}
		if (text_ends(name, "-cmd"))
			copier_follow(c, line, true);
		else if (settings_has(c->v->session->settings, "home.follow", name))
			strv_split(&paths, line + strspn(line, "- \t"), "[],\"'");
		for (size_t k = 0; k < paths.count; k++)
			if (strspn(text_trim(paths.items[k]), "~/"))
				copier_follow(c, text_trim(paths.items[k]), false);
	}
}

char *copier_mask_text(struct copier *c, const char *text)
{
	AUTO_MASK_FOUND struct mask_found found = { 0 };
	AUTO_FREE char *bytes = xstrdup(text);
	struct buf out = { 0 };
	size_t copied = 0;

	mask_find(text_ends(c->file, ".env") ? MASK_ENV : MASK_SETTINGS, text, strlen(text), NULL,
		  &found);
	for (const struct mask_value *v = found.values; v < found.values + found.count; v++) {
		const char *line = memrchr(text, '\n', v->from);
		const char *variable = variable_for(c, "secret.*.env", v->name);
		AUTO_FREE char *value = xstrndup(text + v->from, v->to - v->from);

		line = line ? line + 1 : text;
		bool comment = line[strspn(line, " \t")] == '#';

		dotfiles_blot_value(&found, v, bytes);
		variable = variable ? variable : variable_of(c, v->name);
		if (!comment && variable) {
			AUTO_FREE char *token = export(c, variable, value);

			buf_printf(&out, "%.*s%s", (int)(v->from - copied), bytes + copied, token);
			copied = v->to;
		} else if (!comment) {
			mention(c, v->name);
		}
		explicit_bzero(value, strlen(value));
	}
	follow_yaml(c, bytes);
	buf_printf(&out, "%s\n", bytes + copied);
	return buf_take(&out);
}

/* Codex, pi and opencode, in that order. */
static const char *url_of(const json_t *provider)
{
	const char *url = js_str(json_object_get(provider, "options"), "baseURL", NULL);

	return js_str(provider, "base_url", js_str(provider, "baseUrl", url));
}

static const char *header_of(const json_t *provider, const char *name)
{
	const char *api = js_str(provider, "api", js_str(provider, "npm", name));

	return strstr(api, "anthropic") ? "x-api-key"
	       : strstr(api, "google")  ? "x-goog-api-key"
					: "Authorization";
}

/* A key of a model provider that the settings define. NULL if this is none that can be brokered. */
static char *mask_provider(struct copier *c, const struct strv *path, const json_t *provider,
			   const char *text)
{
	const char *name = path->items[1], *key = path->items[path->count - 1];
	const char *table = path->count > 3 ? path->items[path->count - 2] : "";
	const char *named = getenv(text), *value = named ? named : mcp_dereference(text);
	bool is_key = !strcmp(key, "apiKey") || !strcmp(key, "experimental_bearer_token");
	AUTO_FREE char *endpoint = mcp_endpoint(url_of(provider));
	const struct mcp_masking m = { c->v->session, name, endpoint, .provider = true };

	if (is_key && strchr("!{$", *value))
		return NULL;
	if (is_key && !url_of(provider) && variable_of(c, name))
		return export(c, variable_of(c, name), value);
	if (!endpoint)
		return NULL;
	if (is_key)
		return mcp_mask_key(&m, header_of(provider, name), value);
	if (strcmp(key, "env_key") == 0)
		return mcp_mask(&m, "", "bearer_token_env_var", NULL, text);
	return text_ends(table, "headers") ? mcp_mask(&m, table, key, NULL, text) : NULL;
}

/* Such a setting says where a secret is or how it is used, as cli_auth_credentials_store does. */
static bool only_refers(const struct strv *path, const char *text)
{
	static const char *const endings[] = { "env_key", "_store", "_method", "_env_var" };
	const char *key = path->items[path->count - 1];

	for (size_t i = 0; i < COUNT(endings); i++)
		if (text_ends(key, endings[i]))
			return true;
	return strv_has(path, "env_http_headers") || text_starts(text, "{env:") ||
	       (*text == '$' &&
		!text[1 + strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789")]) ||
	       dotenv_is_plain(text, strlen(text));
}

static bool is_permission(const char *text)
{
	return !strcmp(text, "allow") || !strcmp(text, "ask") || !strcmp(text, "deny");
}

char *copier_mask_string(struct copier *c, const struct strv *path, const json_t *providers,
			 const char *text)
{
	const char *key = path->items[path->count - 1];
	const json_t *provider = path->count > 2 && strstr(path->items[0], "provider")
					 ? json_object_get(providers, path->items[1])
					 : NULL;
	bool in_env = path->count == 2 && strcmp(path->items[0], "env") == 0;
	const char *variable = in_env ? variable_for(c, "secret.*.env", key) : NULL;
	char *masked = provider ? mask_provider(c, path, provider, text) : NULL;

	variable = in_env && !variable ? variable_for(c, "secret.*.url-env", key) : variable;
	if (masked || (variable && *text))
		return masked ? masked : export(c, variable, text);
	if (only_refers(path, text) || is_permission(text))
		return NULL;
	/* opencode does not start if it cannot read such a file, which may be a bare key. */
	if (dotenv_name_is_secret(key) ||
	    (text_starts(text, "{file:") && strcmp(key, "prompt") != 0)) {
		mention(c, key);
		return placeholder_make(key, text, strlen(text));
	}
	bool wary = in_env || strv_has(path, "shell_environment_policy") || strstr(text, "://") ||
		    (path->count > 1 && text_ends(path->items[path->count - 2], "headers"));

	masked = xstrdup(text);
	if (!dotfiles_blot(MASK_SETTINGS, masked, strlen(text), wary ? IN_SECRETS : IN_SETTINGS)) {
		free(masked);
		return NULL;
	}
	mention(c, key);
	return masked;
}
