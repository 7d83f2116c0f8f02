/* The vault's subcommands. */
#include "tui/cli/cmd_vault.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/units.h"
#include "secrets/desktop_keyring.h"
#include "secrets/keycache.h"
#include "secrets/local_logins.h"
#include "secrets/passphrase.h"
#include "secrets/unlock.h"
#include "session/config/schema.h"
#include "session/policy/rule.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"
#include "tui/remote/serving.h"

enum { UNLOCK_MS = 15 * 60 * 1000 };

/* Otherwise it is a variable, or a login that is kept without the vault. */
static bool names_entry(const char *name)
{
	struct err e;
	AUTO_JSON json_t *local = local_logins_find(name, &e);

	return !local && !strchr(name, '@');
}

static bool is_granted(const struct settings *settings, const char *name)
{
	for (const struct setting *s = NULL; (s = settings_next(settings, "egress.grant", s));)
		if (name ? !strcmp(s->value, name) : names_entry(s->value))
			return true;
	return false;
}

/* A mistyped name is reported before the passphrase is asked for. */
static int check_names(const struct settings *settings, const char *key, struct err *e)
{
	for (const struct setting *s = NULL; (s = settings_next(settings, key, s));) {
		if (!names_entry(s->value))
			continue;
		AUTO_JSON json_t *vault = vault_load(e);
		if (!vault || !vault_find(vault, s->value, e))
			return err_wrap(e, "%s %s", s->origin, s->value);
	}
	return 0;
}

static int confirm_reveal(struct settings *settings, const char *name, struct err *e)
{
	AUTO_FREE char *question = xasprintf(
		"Give the sandbox the real value of %s? It can then send it to any allowed host.",
		name);

	if (is_granted(settings, name))
		return 0;
	if (!isatty(STDIN_FILENO) || print_confirm(question, e) < 0)
		return err_set(e, 0, "revealing %s was not approved; a script adds --grant %s",
			       name, name);
	/* Not as an option, which `resume` would repeat without asking. */
	return settings_add(settings, "egress.grant", name, FROM_PROJECT, "--reveal", e);
}

/* For a user on another machine, the vault is that machine's. */
static int borrow(const struct settings *settings, int *key, struct err *e)
{
	const struct setting *revealed = settings_next(settings, "egress.reveal", NULL);
	AUTO_STRV struct strv names = { 0 };

	if (revealed)
		return err_set(e, 0, "%s: no secret is revealed to a session on another machine",
			       revealed->origin);
	for (const struct setting *s = NULL; (s = settings_next(settings, NULL, s));)
		if ((!strcmp(s->key, "egress.grant") || !strcmp(s->key, "egress.secret")) &&
		    names_entry(s->value) && !strv_has(&names, s->value))
			strv_add(&names, s->value);
	return names.count ? serving_borrow(&names, key, e) : 0;
}

int vault_before_start(struct settings *settings, int *key, struct err *e)
{
	AUTO_STRV struct strv revealed = { 0 };

	if (serving_host())
		return borrow(settings, key, e);
	if (check_names(settings, "egress.grant", e) < 0 ||
	    check_names(settings, "egress.reveal", e) < 0)
		return -1;
	settings_values(settings, "egress.reveal", &revealed);
	for (size_t i = 0; i < revealed.count; i++)
		if (confirm_reveal(settings, revealed.items[i], e) < 0)
			return -1;
	bool needed = is_granted(settings, NULL);
	bool useful = needed || settings_next(settings, "egress.secret", NULL) ||
		      settings_next(settings, "login.*.token-url", NULL);
	int64_t keep = schema_vault_keep(settings);
	AUTO_SECRET struct secret *pair = needed ? keycache_fetch() : NULL;

	if (!pair && useful && keep == UNLOCK_KEEP_IN_DESKTOP)
		pair = desktop_keyring_fetch();
	if (!pair && !needed)
		return 0;
	if (!pair && !(pair = unlock_by_asking(keep, e)))
		return err_wrap(e, "unlock the vault");
	*key = secret_pipe(pair, e);
	return *key < 0 ? -1 : 0;
}

static struct secret *choose_passphrase(const char *file, struct err *e)
{
	if (file)
		return passphrase_load(file, e);
	AUTO_SECRET struct secret *first =
		secret_prompt("New vault passphrase: ", PASSPHRASE_MAX, e);
	AUTO_SECRET struct secret *second =
		first ? secret_prompt("Once more: ", PASSPHRASE_MAX, e) : NULL;

	if (!second)
		return NULL;
	if (!strcmp(secret_text(first), secret_text(second)))
		return mem_take(&first);
	err_set(e, 0, "the two passphrases differ, so nothing was changed");
	return NULL;
}

static int cmd_init(const struct args *args UNUSED, struct err *e)
{
	if (vault_check_absent(e) < 0)
		return -1;
	AUTO_SECRET struct secret *p = choose_passphrase(passphrase_file(), e);
	if (!p && e->code == ENOTTY)
		return err_hint(e, "name a file with the passphrase in BELLGLASS_PASSPHRASE_FILE");
	if (!p || vault_create(p, e) < 0)
		return -1;
	print_notice("made the vault; a lost passphrase cannot be recovered");
	return 0;
}

static struct secret *unlock(struct err *e)
{
	AUTO_JSON json_t *vault = vault_load(e);

	return vault ? unlock_by_asking(0, e) : NULL;
}

/* Without a terminal or a file, the new passphrase is the first line of standard input. */
static int cmd_passwd(const struct args *args, struct err *e)
{
	const char *file = args_value(args, "new-passphrase-file");
	AUTO_SECRET struct secret *key = unlock(e);

	if (!key)
		return -1;
	AUTO_SECRET struct secret *p = file || isatty(STDIN_FILENO)
					       ? choose_passphrase(file, e)
					       : passphrase_read(STDIN_FILENO, e);
	if (!p || vault_rewrap(key, p, e) < 0)
		return err_wrap(e, "set the new passphrase");
	print_notice("changed the vault's passphrase");
	return 0;
}

static int cmd_unlock(const struct args *args, struct err *e)
{
	int64_t ms = UNLOCK_MS;

	if (args_has(args, "for") && (units_time(args_value(args, "for"), &ms, e) < 0 || ms < 1))
		return args_misuse(args, e, "--for takes a time such as 30m");
	AUTO_SECRET struct secret *key = unlock(e);
	if (!key || keycache_store(key, ms, e) < 0)
		return -1;
	print_notice("unlocked for %s; `bellglass vault lock` ends that", units_show_time(ms).text);
	return 0;
}

static int cmd_lock(const struct args *args UNUSED, struct err *e)
{
	return keycache_forget(e) < 0 ? -1 : desktop_keyring_forget(e);
}

static int describe_hosts(const struct args *args, json_t *entry, struct err *e)
{
	AUTO_STRV struct strv given = { 0 };
	json_t *hosts = json_array();
	struct rule rule;

	json_object_set_new(entry, "hosts", hosts);
	args_values(args, "host", &given);
	for (size_t i = 1; i < args->words.count; i++) {
		/* It is not quoted back, since it may be the secret. */
		if (!given.count || !strchr(args->words.items[i], '.'))
			return err_set(
				e, 0,
				"the value is read from standard input, never from an argument");
		strv_add(&given, args->words.items[i]);
	}
	if (!given.count != args_has(args, "reveal-only"))
		return err_set(e, 0, "give either the --host that it belongs to, or --reveal-only");
	for (size_t i = 0; i < given.count; i++) {
		if (schema_check_secret_host(given.items[i], e) < 0 ||
		    rule_parse(given.items[i], &rule, e) < 0)
			return -1;
		json_array_append_new(hosts, json_string(rule_show(&rule).text));
	}
	return 0;
}

static int describe_places(const struct args *args, json_t *entry, struct err *e)
{
	const char *header = args_value(args, "header");
	AUTO_STRV struct strv places = { 0 };

	args_values(args, "in", &places);
	if ((header || places.count) && args_has(args, "reveal-only"))
		return err_set(e, 0, "what is only revealed is swapped nowhere");
	for (size_t i = 0; i < places.count; i++)
		if (strcmp(places.items[i], "query") != 0 && strcmp(places.items[i], "body") != 0)
			return err_set(e, 0, "--in takes query or body, not '%s'", places.items[i]);
	if (places.count)
		json_object_set_new(entry, "in", js_texts(places.items));
	if (header)
		js_set_text(entry, "header", header);
	return header ? vault_check_header(header, e) : 0;
}

static int describe_companions(const struct args *args, json_t *entry, struct err *e)
{
	AUTO_STRV struct strv pairs = { 0 };
	AUTO_JSON json_t *set = json_object();

	args_values(args, "set", &pairs);
	for (size_t i = 0; i < pairs.count; i++) {
		char *value = strchr(pairs.items[i], '=');

		if (!value)
			return err_set(e, 0, "--set takes VAR=VALUE");
		*value++ = '\0';
		if (vault_check_variable(pairs.items[i], e) < 0)
			return -1;
		js_set_text(set, pairs.items[i], value);
	}
	if (pairs.count)
		json_object_set(entry, "set", set);
	return 0;
}

static int describe(const struct args *args, json_t *entry, struct err *e)
{
	const char *name = args_word(args, 0), *variable = args_value(args, "env");

	if (!variable)
		return err_set(e, 0, "name the variable that it goes in with --env");
	if (vault_check_name(name, e) < 0 || vault_check_variable(variable, e) < 0)
		return -1;
	js_set_text(entry, "name", name);
	js_set_text(entry, "env", variable);
	js_set_text(entry, "kind", args_has(args, "command") ? "command" : "value");
	if (describe_hosts(args, entry, e) < 0 || describe_places(args, entry, e) < 0)
		return -1;
	return describe_companions(args, entry, e);
}

static struct secret *read_value(const struct args *args, struct err *e)
{
	AUTO_FREE char *prompt = xasprintf("Value of %s (not shown): ", args_word(args, 0));
	AUTO_SECRET struct secret *value =
		isatty(STDIN_FILENO) ? secret_prompt(prompt, SECRET_MAX / 2, e)
				     : secret_read(STDIN_FILENO, "the value", SECRET_MAX / 2, e);

	if (!value)
		return NULL;
	secret_trim(value);
	if (!value->size)
		err_set(e, 0, "the value is empty; type it at the prompt, or pipe it in");
	else if (strlen(secret_text(value)) != value->size)
		err_set(e, 0, "the value holds a NUL byte; save it as UTF-8 text");
	else if (!secret_is_line(value) && !args_has(args, "reveal-only"))
		err_set(e, 0,
			"the value has several lines or a control character, which no header can "
			"carry");
	else
		return mem_take(&value);
	return NULL;
}

/* The command is run once now, to check it and to shape the placeholder. */
static struct secret *read_command(const char *command, json_t *entry, struct err *e)
{
	AUTO_SECRET struct secret *sample = unlock_command(command, NULL, e);

	if (!sample) {
		err_wrap(e, "cannot add %s", js_str(entry, "name", ""));
		return NULL;
	}
	vault_shape(entry, sample);
	return secret_new(command, strlen(command));
}

static int cmd_add(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *entry = json_object();
	const char *name = args_word(args, 0), *command = args_value(args, "command");
	struct err why;

	if (describe(args, entry, &why) < 0)
		return args_misuse(args, e, "%s", why.text);
	AUTO_JSON json_t *vault = vault_load(e);
	if (!vault)
		return -1;
	if (!args_has(args, "replace") && vault_check_unused(vault, name, e) < 0)
		return -1;
	prctl(PR_SET_DUMPABLE, 0);
	AUTO_SECRET struct secret *value =
		command ? read_command(command, entry, e) : read_value(args, e);
	if (!value || vault_put(entry, value, args_has(args, "replace") ? VAULT_REPLACE : 0, e) < 0)
		return -1;
	print_notice("added %s; a session gets it with %s %s", name,
		     args_has(args, "reveal-only") ? "--reveal" : "--secret", name);
	return 0;
}

static void add_entry(struct strv *cells, const json_t *entry)
{
	AUTO_STRV struct strv hosts = { 0 };
	AUTO_STRV struct strv places = { 0 };

	js_to_strv(json_object_get(entry, "hosts"), &hosts);
	strv_add(&places, js_str(entry, "header", "Authorization"));
	js_to_strv(json_object_get(entry, "in"), &places);
	AUTO_FREE char *where = strv_join(&hosts, ", ");
	AUTO_FREE char *within = strv_join(&places, ", ");
	strv_add(cells, js_str(entry, "name", ""));
	strv_add(cells, js_str(entry, "kind", "value"));
	strv_add(cells, js_str(entry, "env", "-"));
	strv_add(cells, hosts.count ? within : "-");
	strv_add(cells, hosts.count ? where : "(only to reveal)");
}

static int cmd_ls(const struct args *args, struct err *e)
{
	static const struct list_format format = {
		"NAME KIND VARIABLE IN HOSTS", add_entry,
		"the vault is empty; `bellglass vault add` fills it"
	};
	AUTO_JSON json_t *vault = vault_load(e), *stored = json_array(), *list = json_array();
	const json_t *entry;
	size_t i;

	json_array_extend(stored, vault_entries(vault));
	local_logins_list(stored);
	if (!vault && (e->code != ENOENT || !json_array_size(stored)))
		return -1;
	json_array_foreach (stored, i, entry)
		json_array_append_new(list, vault_describe(entry));
	print_list(list, &format, args_has(args, "json"));
	return 0;
}

static int cmd_rm(const struct args *args, struct err *e)
{
	const char *name = args_word(args, 0);

	return local_logins_remove(name) ? 0 : vault_remove(name, e);
}

static const struct flag add_flags[] = {
	{ "env", "VAR", "The variable that holds its placeholder" },
	{ "host", "RULE", "A host that it belongs to, perhaps with a method and a path" },
	{ "header", "NAME", "The header that carries it, if not Authorization" },
	{ "in", "query|body", "Swap it there too" },
	{ "set", "VAR=VALUE", "A variable that goes with it and is no secret" },
	{ "command", "CMD", "Get the value from a shell command, once in each session" },
	{ "reveal-only", NULL, "It has no hosts, and is for --reveal" },
	{ "replace", NULL, "Overwrite an entry of that name" },
	{ 0 },
};
static const struct flag passwd_flags[] = {
	{ "new-passphrase-file", "FILE", "Read the new passphrase from FILE" }, { 0 }
};
static const struct flag unlock_flags[] = { { "for", "TIME", "How long; by default 15m" }, { 0 } };

const struct command vault_commands[] = {
	{ "vault init", "", "Make the vault", "bellglass vault init", .run = cmd_init },
	{ "vault add", "NAME", "Store a secret from standard input or a silent prompt",
	  "bellglass vault add gh --env GH_TOKEN --host github.com --host api.github.com",
	  add_flags, .least = 1, .most = SIZE_MAX, .run = cmd_add },
	{ "vault ls", "", "List the vault's entries, without their values", "bellglass vault ls",
	  json_flags, .run = cmd_ls },
	{ "vault rm", "NAME", "Remove an entry", "bellglass vault rm gh", .least = 1, .most = 1,
	  .run = cmd_rm },
	{ "vault passwd", "", "Change the vault's passphrase", "bellglass vault passwd",
	  passwd_flags, .run = cmd_passwd },
	{ "vault unlock", "", "Keep the vault unlocked for a while, in the kernel keyring",
	  "bellglass vault unlock --for 8h", unlock_flags, .run = cmd_unlock },
	{ "vault lock", "", "Forget the vault's key in every keyring", "bellglass vault lock",
	  .run = cmd_lock },
	{ 0 },
};
