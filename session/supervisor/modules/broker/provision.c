#include "session/supervisor/modules/broker/provision.h"

#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "secrets/passphrase.h"
#include "secrets/placeholder.h"
#include "secrets/unlock.h"
#include "session/config/shell.h"
#include "session/policy/url.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/broker/loan.h"

struct provision {
	struct broker *broker;
	const struct settings *settings;
	struct strv *env;
	json_t *vault; /* Read when first needed. */
	struct secret *key;
};

static bool is_listed(const struct provision *p, const char *key, const char *name)
{
	for (const struct setting *s = NULL; (s = settings_next(p->settings, key, s));)
		if (!strcmp(s->value, name))
			return true;
	return false;
}

/* On the host's network nothing swaps a placeholder. */
static bool passes_gate(const struct provision *p)
{
	return !(p->broker->s->plan.weaken & WEAKEN_HOST_NETWORK);
}

/* Whether the sandbox gets a variable's real value. One that is passed as empty is kept out. */
static bool goes_as_is(const struct provision *p, const char *variable, bool agents_own)
{
	const char *passed = strv_getenv(p->env, variable);

	return !passes_gate(p) && (passed ? *passed != '\0' : agents_own);
}

static struct offer *offer_in(const struct provision *p, const char *variable)
{
	struct offer *o = p->broker->offers;

	while (o && !strv_has(&o->variables, variable))
		o = o->next;
	return o;
}

/* Wipes a variable from the plan and from this process, and returns what it held. */
static struct secret *take_variable(const struct provision *p, const char *name)
{
	char *planned = (char *)strv_getenv(p->env, name);
	struct secret *value = secret_from_environment(name);

	for (struct given_secret *given = p->broker->s->given_secrets; given; given = given->next)
		if (!value && strcmp(given->name, name) == 0)
			value = mem_take(&given->value);
	if (planned && *planned) {
		secret_free(value);
		value = secret_new(planned, strlen(planned));
		explicit_bzero(planned, value->size);
		secret_trim(value);
	}
	if (value && !value->size)
		secret_drop(&value);
	strv_setenv(p->env, name, NULL);
	return value;
}

static int allow_host(struct broker *b, const char *rule, const char *origin, struct err *e)
{
	struct grant model = { .verdict = VERDICT_ALLOW, .kind = "net", .origin = origin };

	return grants_configure(b->s->approvals->grants, model, rule, e);
}

static int grant_host(const struct offer *o, const char *rule, const char *origin, struct err *e)
{
	if (allow_host(o->broker, rule, origin, e) < 0)
		return -1;
	return o->revealed ? 0 : offer_grant_at(o, rule, origin, e);
}

static void add_companions(const struct provision *p, const json_t *entry)
{
	const char *name;
	json_t *value;

	json_object_foreach (json_object_get(entry, "set"), name, value)
		strv_setenv(p->env, name, json_string_value(value));
}

static int check_entry(const struct provision *p, const json_t *entry, struct err *e)
{
	const char *name = js_str(entry, "name", ""), *variable = js_str(entry, "env", "");
	const struct offer *rival = offer_in(p, variable);
	bool revealed = is_listed(p, "egress.reveal", name);

	if (js_is(entry, "kind", "login"))
		return err_set(e, 0, "it is a login, which only the agent that made it can use");
	if (rival)
		return err_set(e, 0, "the secrets %s and %s both go in %s; offer one of them",
			       rival->name, name, variable);
	if (!revealed && !json_array_size(json_object_get(entry, "hosts")))
		return err_set(e, 0, "it has no hosts, so only --reveal can use it");
	if (revealed && !is_listed(p, "egress.grant", name))
		return err_set(e, 0, "revealing it needs approval");
	return 0;
}

static struct offer *offer_entry(struct provision *p, const char *name, struct err *e)
{
	AUTO_STRV struct strv places = { 0 }, hosts = { 0 };
	struct offer *o = offers_find(p->broker, name);

	if (o && !(o->login && is_listed(p, "egress.reveal", name)))
		return o;
	if (o) {
		err_set(e, 0, "it is a login, which only the agent that made it can use");
		return NULL;
	}
	if (!p->vault)
		p->vault = vault_load(e);
	json_t *entry = p->vault ? vault_find(p->vault, name, e) : NULL;
	if (!entry || check_entry(p, entry, e) < 0)
		return NULL;
	const char *header = js_str(entry, "header", NULL);
	js_to_strv(json_object_get(entry, "in"), &places);
	o = offers_add(p->broker, name);
	o->entry = json_incref(entry);
	o->placeholder = xstrdup(js_str(entry, "placeholder", ""));
	o->header = header ? xstrdup(header) : NULL;
	o->in_query = strv_has(&places, "query");
	o->in_body = strv_has(&places, "body");
	o->revealed = is_listed(p, "egress.reveal", name);
	strv_add(&o->variables, js_str(entry, "env", ""));
	js_to_strv(json_object_get(entry, "hosts"), &hosts);
	offer_set_hosts(o, &hosts);
	secret_free(take_variable(p, o->variables.items[0]));
	add_companions(p, entry);
	loan_receive(o, entry);
	return o;
}

static int offer_entries(struct provision *p, const char *key, struct err *e)
{
	for (const struct setting *s = NULL; (s = settings_next(p->settings, key, s));) {
		if (strchr(s->value, '@'))
			continue;
		struct offer *o = offer_entry(p, s->value, e);
		if (!o)
			return err_wrap(e, "%s %s", s->origin, s->value);
		if (strcmp(key, "egress.grant") != 0)
			continue;
		for (size_t i = 0; i < o->hosts.count; i++)
			if (grant_host(o, o->hosts.items[i], s->origin, e) < 0)
				return -1;
	}
	return 0;
}

static struct offer *offer_value(const struct provision *p, const char *name, struct secret *value)
{
	AUTO_FREE char *label = xasprintf("variable %s", name);
	/* A vault entry may have the name already. */
	AUTO_FREE char *unique =
		xasprintf("%s%s", name, offers_find(p->broker, name) ? "-env" : "");
	struct offer *o = offers_add(p->broker, unique);

	o->value = value;
	o->placeholder = placeholder_make(label, secret_text(value), value->size);
	return o;
}

/* The sandbox's loopback is not the host's, and clients take no proxy to it, so it gets a name. */
static void alias_loopback(const struct provision *p, const char *variable, struct url *url)
{
	struct broker *b = p->broker;
	AUTO_FREE char *inside = xasprintf("%s://" HOST_ALIAS ":%d%s", url->tls ? "https" : "http",
					   url->at.port, url->rest);

	b->aliases = xreallocarray(b->aliases, b->alias_count + 1, sizeof *b->aliases);
	b->aliases[b->alias_count++] = url->at;
	strv_setenv(p->env, variable, inside);
	text_copy(url->at.host, sizeof url->at.host, HOST_ALIAS);
}

/* Passes a base URL in, allows its host, and adds that to hosts. `keyed`: a key goes there. */
static int follow_url(const struct provision *p, const char *variable, bool keyed,
		      struct strv *hosts, struct err *e)
{
	const char *planned = strv_getenv(p->env, variable),
		   *given = planned ? planned : getenv(variable);
	AUTO_FREE char *text = given && *given ? xstrdup(given) : NULL;
	struct url url;

	if (!text)
		return 0;
	if (url_parse(text, &url, e) < 0)
		return -1;
	if (url.has_login)
		return err_set(e, 0,
			       "the URL holds a login, which would enter the sandbox; remove it");
	strv_setenv(p->env, variable, text);
	if (!passes_gate(p))
		return 0;
	if (address_names_loopback(url.at.host))
		alias_loopback(p, variable, &url);
	else if (keyed && !url.tls)
		session_notice(p->broker->s,
			       "%s gets only the placeholder: a key is sent over https:// or to "
			       "the loopback",
			       variable);
	strv_add(hosts, rule_endpoint(url.at.host, url.at.port).text);
	return allow_host(p->broker, hosts->items[hosts->count - 1], variable, e);
}

static void section_values(const struct provision *p, const char *name, const char *member,
			   struct strv *out)
{
	AUTO_FREE char *key = xasprintf("secret.%s.%s", name, member);

	for (const struct setting *s = NULL; (s = settings_next(p->settings, key, s));)
		strv_add(out, s->value);
}

/* The offer that has one of the section's variables, or else a new one if any of them is set. */
static struct offer *section_offer(const struct provision *p, const struct setting *first)
{
	const char *name = first->subsection;
	bool own = first->source == FROM_PROFILE && !settings_is_shell(p->settings);
	AUTO_STRV struct strv variables = { 0 };
	struct offer *o = NULL;

	section_values(p, name, "env", &variables);
	for (size_t i = 0; !o && i < variables.count; i++)
		o = offer_in(p, variables.items[i]);
	for (size_t i = 0; i < variables.count; i++) {
		bool as_is = goes_as_is(p, variables.items[i], own);
		AUTO_SECRET struct secret *value = take_variable(p, variables.items[i]);

		if (!value || o)
			continue;
		o = offer_value(p, name, mem_take(&value));
		o->revealed = as_is;
	}
	for (size_t i = 0; o && i < variables.count; i++)
		if (!offer_in(p, variables.items[i]))
			strv_add(&o->variables, variables.items[i]);
	return o;
}

static void take_header(const struct provision *p, const char *section, struct offer *o)
{
	AUTO_FREE char *key = xasprintf("secret.%s.header", section);
	AUTO_FREE char *parameter = xasprintf("secret.%s.parameter", section);
	const char *header = settings_text(p->settings, key);

	if (!o->parameter)
		o->parameter = settings_text(p->settings, parameter);
	if (header && !o->header)
		o->header = xstrdup(header);
}

/* A vault entry that fills the section's variable takes its header, but keeps its own hosts. */
static int offer_section(const struct provision *p, const struct setting *first, struct err *e)
{
	const char *name = first->subsection;
	AUTO_STRV struct strv urls = { 0 };
	AUTO_STRV struct strv hosts = { 0 };

	if (vault_check_name(name, e) < 0)
		return err_wrap(e, "%s", first->origin);
	struct offer *o = section_offer(p, first);
	section_values(p, name, "url-env", &urls);
	for (size_t i = 0; i < urls.count; i++)
		if (follow_url(p, urls.items[i], o != NULL, &hosts, e) < 0)
			return err_wrap(e, "%s", urls.items[i]);
	if (!hosts.count)
		section_values(p, name, "host", &hosts);
	if (o)
		take_header(p, name, o);
	bool own = first->source == FROM_PROFILE && p->broker->s->headless;
	for (size_t i = 0; o && !o->entry && i < hosts.count; i++) {
		offer_add_host(o, hosts.items[i]);
		if (own && grant_host(o, hosts.items[i], first->origin, e) < 0)
			return -1;
	}
	return 0;
}

static int offer_sections(const struct provision *p, struct err *e)
{
	AUTO_STRV struct strv done = { 0 };

	for (const struct setting *s = NULL; (s = settings_next(p->settings, "secret.*.env", s));) {
		if (!strv_has(&done, s->subsection) && offer_section(p, s, e) < 0)
			return -1;
		strv_add(&done, s->subsection);
	}
	return 0;
}

static int grant_variable(const struct provision *p, const struct setting *s, struct err *e)
{
	const char *host = strchr(s->value, '@') + 1;
	AUTO_FREE char *variable = xstrndup(s->value, strcspn(s->value, "@"));
	struct offer *o = offer_in(p, variable);

	if (o && o->entry)
		return err_set(e, 0, "%s holds the vault's secret %s; use --grant %s", variable,
			       o->name, o->name);
	if (!o) {
		bool as_is = goes_as_is(p, variable, false);
		struct secret *value = take_variable(p, variable);

		if (!value)
			return err_set(e, 0, "%s is not set; export it first", variable);
		o = offer_value(p, variable, value);
		o->revealed = as_is;
		strv_add(&o->variables, variable);
		take_header(p, variable, o);
	}
	offer_add_host(o, host);
	return grant_host(o, host, s->origin, e);
}

static int grant_variables(const struct provision *p, struct err *e)
{
	for (const struct setting *s = NULL; (s = settings_next(p->settings, "egress.grant", s));)
		if (strchr(s->value, '@') && grant_variable(p, s, e) < 0)
			return err_wrap(e, "%s %s", s->origin, s->value);
	return 0;
}

/* An "always" answer should not stop a script that has the passphrase. */
static bool has_standing_use(const struct broker *b)
{
	for (const struct grant *grant = NULL;
	     (grant = grants_next(b->s->approvals->grants, grant));) {
		const struct offer *o = grant->subject ? offers_find(b, grant->subject) : NULL;

		if (o && o->entry && grant->verdict == VERDICT_ALLOW)
			return true;
	}
	return false;
}

/* The client has asked for the passphrase if an entry is granted, and hands over the key. */
static int unlock_at_start(const struct provision *p, struct err *e)
{
	struct session *s = p->broker->s;

	if (p->key)
		return offers_unlock(s, p->key, e);
	if (p->broker->loan_key || !passphrase_file() || !has_standing_use(p->broker))
		return 0;
	AUTO_SECRET struct secret *key =
		unlock_by_asking(settings_number(p->settings, "vault.cache"), e);

	return key ? offers_unlock(s, key, e) : err_wrap(e, "unlock the vault");
}

static int reveal(struct offer *o, struct err *e)
{
	if (!o->value && !o->command)
		return err_set(e, 0, "cannot reveal %s: the vault is locked", o->name);
	if (!o->value)
		o->value = unlock_command(secret_text(o->command),
					  &o->broker->s->approvals->writable, e);
	if (!o->value)
		return err_wrap(e, "reveal %s", o->name);
	journal_add(o->broker->s, "reveal",
		    json_pack("{ssss}", "secret", o->name, "env", o->variables.items[0]));
	session_notice(o->broker->s, "the secret %s is exposed: the sandbox has its real value",
		       o->name);
	return 0;
}

static void configure_git(struct strv *env, const char *key, const char *value)
{
	const char *given = strv_getenv(env, "GIT_CONFIG_COUNT");
	long count = given ? strtol(given, NULL, 10) : 0;
	AUTO_FREE char *total = xasprintf("%ld", count + 1);

	strv_addf(env, "GIT_CONFIG_KEY_%ld=%s", count, key);
	strv_addf(env, "GIT_CONFIG_VALUE_%ld=%s", count, value);
	strv_setenv(env, "GIT_CONFIG_COUNT", total);
}

/* git reads no token from a variable, so it gets a credential helper for each of the hosts. */
static void teach_git(struct strv *env, const struct offer *o)
{
	AUTO_FREE char *helper = xasprintf("!echo username=x-access-token; echo \"password=$%s\" #",
					   o->variables.items[0]);

	for (size_t i = 0; i < o->rules.count; i++) {
		const struct rule *rule = &o->rules.items[i];
		AUTO_FREE char *key =
			xasprintf("credential.https://%s.helper",
				  rule_endpoint(rule->host, rule->port > 0 ? rule->port : 0).text);

		/* An empty value drops other helpers, which would store the placeholder. */
		configure_git(env, key, "");
		configure_git(env, key, helper);
	}
}

static void withhold(const struct offer *o)
{
	if (!o->variables.count)
		return;
	/* It is from an agent's config, and its variable is none of the user's. */
	for (const struct given_secret *given = o->broker->s->given_secrets; given;
	     given = given->next) {
		if (!strv_has(&o->variables, given->name))
			continue;
		session_notice(o->broker->s,
			       "the secret %s is left out, because no placeholder works on the "
			       "host's network; an MCP server has its token with --host-mcp",
			       o->name);
		return;
	}
	session_notice(
		o->broker->s,
		"%s is left unset, because no placeholder works on the host's network; %s %s "
		"passes its real value",
		o->variables.items[0], o->entry ? "--reveal" : "--env",
		o->entry ? o->name : o->variables.items[0]);
}

static int fill_environment(const struct provision *p, struct err *e)
{
	for (struct offer *o = p->broker->offers; o; o = o->next) {
		if (o->revealed && reveal(o, e) < 0)
			return -1;
		if (!o->revealed && !passes_gate(p)) {
			withhold(o);
			continue;
		}
		for (size_t i = 0; i < o->variables.count; i++)
			strv_setenv(p->env, o->variables.items[i],
				    o->revealed ? secret_text(o->value) : o->placeholder);
		if (!o->revealed && !o->login && !o->header &&
		    (o->entry || strv_has(&o->variables, o->name)))
			teach_git(p->env, o);
	}
	return 0;
}

static void hide_passphrase(struct launch *plan)
{
	AUTO_FREE char *path = passphrase_file() ? realpath(passphrase_file(), NULL) : NULL;
	struct stat info;

	strv_setenv(&plan->env, "BELLGLASS_PASSPHRASE_FILE", NULL);
	if (!path || stat(path, &info) < 0 || !S_ISREG(info.st_mode))
		return;
	launch_mount(plan, MOUNT_HIDE, ROLE_HIDDEN, NULL, path);
	/* Its directory may also be shown under the name of a link. */
	launch_hide(plan, path);
}

int provision_secrets(struct broker *b, struct err *e)
{
	struct provision p = { .broker = b, .settings = b->s->settings, .env = &b->s->plan.env };
	bool failed = loan_open(b, &p.key, &p.vault, e) < 0 ||
		      offer_entries(&p, "egress.grant", e) < 0 ||
		      offer_entries(&p, "egress.secret", e) < 0 ||
		      offer_entries(&p, "egress.reveal", e) < 0 || offer_sections(&p, e) < 0 ||
		      grant_variables(&p, e) < 0 || unlock_at_start(&p, e) < 0 ||
		      fill_environment(&p, e) < 0;

	json_decref(p.vault);
	secret_free(p.key);
	hide_passphrase(&b->s->plan);
	return failed ? -1 : 0;
}
