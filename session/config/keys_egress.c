/* The keys of the network and of secrets. */
#include <string.h>

#include "base/mem.h"
#include "secrets/unlock.h"
#include "secrets/vault.h"
#include "session/config/routes.h"
#include "session/config/schema.h"
#include "session/policy/rule.h"

int schema_check_rule(const char *value, struct err *e)
{
	struct rule rule;

	return *value == '@' ? 0 : rule_parse(value, &rule, e);
}

int schema_check_secret_host(const char *value, struct err *e)
{
	struct rule rule;

	if (rule_parse(value, &rule, e) < 0)
		return -1;
	if (*rule.host == '*' && !strchr(rule.host + strnlen(rule.host, 2), '.'))
		return err_set(e, 0, "'%s' would let anyone have the secret; name its hosts",
			       value);
	return 0;
}

/* NAME or VAR@HOST */
static int check_grant(const char *value, struct err *e)
{
	const char *at = strchr(value, '@');
	AUTO_FREE char *name = xstrndup(value, strcspn(value, "@"));

	if (!at)
		return vault_check_name(name, e);
	return vault_check_variable(name, e) < 0 ? -1 : schema_check_secret_host(at + 1, e);
}

static int check_range(const char *value, struct err *e)
{
	struct rule rule;

	if (rule_parse(value, &rule, e) == 0 && strchr(rule.host, '/') && !rule.port &&
	    !*rule.method)
		return 0;
	return err_set(e, 0, "'%s' is no range of addresses; give one such as 198.18.0.0/15",
		       value);
}

static int check_token_url(const char *value, struct err *e)
{
	struct rule rule;

	if (rule_parse(value, &rule, e) < 0)
		return -1;
	if (*rule.host == '*' || !*rule.path)
		return err_set(e, 0, "'%s' is no token endpoint; give its host and its path",
			       value);
	return 0;
}

static int check_token_file(const char *value, struct err *e)
{
	AUTO_STRV struct strv words = { 0 };

	strv_split(&words, value, " \t");
	if (words.count < 2 || words.count > 4 || *words.items[0] == '/' ||
	    strstr(words.items[0], ".."))
		return err_set(e, 0, "'%s' is not a path below the home and one to three members",
			       value);
	return 0;
}

int64_t schema_vault_keep(const struct settings *settings)
{
	return settings_text(settings, "vault.cache") ? settings_number(settings, "vault.cache")
						      : UNLOCK_KEEP_IN_DESKTOP;
}

const struct setting_spec egress_keys[] = {
	{ .key = "egress.allow",
	  .option = "allow",
	  .value = "RULE",
	  .many = true,
	  .help = "Allow [METHOD ]HOST[:PORT][/PATH], *.HOST or a @preset",
	  .check = schema_check_rule },
	{ .key = "egress.deny",
	  .option = "deny",
	  .value = "RULE",
	  .many = true,
	  .help = "Deny it, whatever else allows it",
	  .check = schema_check_rule },
	{ .key = "egress.quiet",
	  .value = "RULE",
	  .many = true,
	  .help = "Deny it without asking, unless a rule allows it",
	  .check = schema_check_rule },
	{ .key = "preset.*.rule",
	  .value = "RULE",
	  .many = true,
	  .help = "One rule of a preset",
	  .check = schema_check_rule },
	{ .key = "egress.unanswered",
	  .option = "unanswered",
	  .value = "hold|deny|allow",
	  .help = "What a request with no rule gets: deny when headless, else hold" },
	{ .key = "egress.hold-for",
	  .option = "hold-for",
	  .value = "TIME",
	  .type = SETTING_TIME,
	  .help = "Deny a held request after TIME, and keep it listed" },
	{ .key = "egress.public-range",
	  .value = "RANGE",
	  .many = true,
	  .check = check_range,
	  .help = "Private addresses that allowed names may resolve to, as under a VPN" },
	{ .key = "egress.connect-to",
	  .option = "connect-to",
	  .value = "HOST:PORT:ADDR:PORT2",
	  .help = "Dial ADDR:PORT2 once HOST:PORT is allowed",
	  .many = true,
	  .check = routes_check_route },
	{ .key = "egress.upstream-ca",
	  .option = "upstream-ca",
	  .value = "FILE",
	  .help = "One more CA that the gate and the sandbox trust",
	  .type = SETTING_PATH,
	  .many = true },
	{ .key = "egress.proxy",
	  .value = "URL",
	  .check = routes_check_proxy,
	  .help = "The upstream proxy, or none; by default from HTTPS_PROXY and HTTP_PROXY" },
	{ .key = "egress.secret",
	  .option = "secret",
	  .value = "NAME",
	  .many = true,
	  .help = "Offer a vault entry as a placeholder, and ask at its first use",
	  .check = vault_check_name },
	{ .key = "egress.grant",
	  .option = "grant",
	  .value = "NAME[@HOST]",
	  .many = true,
	  .help = "Offer and approve a vault entry, or with @HOST one of your variables",
	  .check = check_grant },
	{ .key = "egress.reveal",
	  .option = "reveal",
	  .value = "NAME",
	  .many = true,
	  .option_only = true,
	  .help = "Give the sandbox a vault entry's real value, once you approve",
	  .check = vault_check_name },
	{ .key = "secret.*.env",
	  .value = "VAR",
	  .many = true,
	  .check = vault_check_variable,
	  .help = "A variable of yours that is brokered whenever it is set" },
	{ .key = "secret.*.host",
	  .value = "RULE",
	  .many = true,
	  .check = schema_check_secret_host,
	  .help = "A host that it belongs to" },
	{ .key = "secret.*.header",
	  .value = "NAME",
	  .check = vault_check_header,
	  .help = "The header that carries it, if not Authorization" },
	{ .key = "secret.*.parameter",
	  .value = "NAME",
	  .help = "A parameter of the query that may carry it too" },
	{ .key = "secret.*.url-env",
	  .value = "VAR",
	  .many = true,
	  .check = vault_check_variable,
	  .help = "A variable whose URL, if set, gives its host" },
	{ .key = "login.*.token-url",
	  .value = "HOST/PATH",
	  .many = true,
	  .check = check_token_url,
	  .help = "An OAuth token endpoint, whose tokens are kept outside the sandbox" },
	{ .key = "login.*.host",
	  .value = "RULE",
	  .many = true,
	  .check = schema_check_secret_host,
	  .help = "A host that its access token belongs to" },
	{ .key = "login.*.program",
	  .value = "NAME",
	  .many = true,
	  .help = "A program that makes this login, so that others' traffic is left alone" },
	{ .key = "login.*.client",
	  .value = "NAME",
	  .many = true,
	  .help = "A program that uses this login, besides those that make it" },
	{ .key = "login.*.member",
	  .value = "NAME",
	  .help = "The member of the response that has an API key, in place of OAuth tokens" },
	{ .key = "login.*.from",
	  .value = "NAME",
	  .help = "The login whose token is exchanged for that key, again and again" },
	{ .key = "login.*.header",
	  .value = "NAME",
	  .check = vault_check_header,
	  .help = "The header that carries its token, if not Authorization" },
	{ .key = "login.*.file",
	  .value = "PATH MEMBER...",
	  .many = true,
	  .check = check_token_file,
	  .help = "Where the agent keeps its access, refresh and identity tokens" },
	{ .key = "egress.ssh-agent",
	  .option = "ssh-agent",
	  .type = SETTING_BOOL,
	  .help = "Let the sandbox ask for signatures from your ssh agent" },
	{ .key = "vault.cache",
	  .value = "TIME",
	  .type = SETTING_TIME,
	  .help = "Keep the unlocked vault's key for TIME only, and not in the desktop's keyring" },
	{ 0 },
};
