/* The options of run, resume and fork that concern this machine: its keys, ports and secrets. */
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/text.h"
#include "secrets/placeholder.h"
#include "secrets/seal.h"
#include "secrets/unlock.h"
#include "session/config/schema.h"
#include "tui/cli/cmd_remote.h"
#include "tui/remote/hosts.h"
#include "tui/remote/lending.h"
#include "tui/remote/recordings.h"

enum { BORROWED_MAX = 256 };

static struct granted *find_granted(const struct visit *v, const char *name)
{
	struct granted *g = v->granted;

	while (g && !js_is(g->description, "name", name))
		g = g->next;
	return g;
}

static struct granted *add_granted(struct visit *v, json_t *description, struct secret *value)
{
	return v->granted = xmemdup(&(struct granted){ v->granted, description, value },
				    sizeof(struct granted));
}

/* It is lent as an entry would be, since a variable of that machine's could reach its disk. */
static int grant_variable(struct visit *v, const char *given, struct err *e)
{
	AUTO_FREE char *name = xstrndup(given, strcspn(given, "@"));
	struct granted *g = find_granted(v, name);

	if (g && !g->value)
		return err_set(e, 0, "%s names an entry of the vault too; grant one of them", name);
	if (!g) {
		AUTO_FREE char *label = xasprintf("variable %s", name);
		struct secret *value = secret_from_environment(name);

		if (!value)
			return err_set(e, 0, "--grant %s: %s is not set; export it first", given,
				       name);
		AUTO_FREE char *placeholder =
			placeholder_make(label, secret_text(value), value->size);

		g = add_granted(v,
				json_pack("{ss ss ss s[]}", "name", name, "env", name,
					  "placeholder", placeholder, "hosts"),
				value);
		strv_addf(&v->argv, "--grant=%s", name);
	}
	json_array_append_new(json_object_get(g->description, "hosts"),
			      js_text(given + strlen(name) + 1));
	return 0;
}

static int offer(struct visit *v, const struct setting_spec *spec, const char *name, struct err *e)
{
	AUTO_JSON json_t *description = lending_describe(name, e);

	if (!description)
		return err_wrap(e, "--%s %s", spec->option, name);
	strv_add(&v->offered, name);
	strv_addf(&v->argv, "--%s=%s", spec->option, name);
	if (strcmp(spec->key, "egress.grant") == 0 && !find_granted(v, name))
		add_granted(v, mem_take(&description), NULL);
	return 0;
}

static bool is_among(const char *key, const char *keys)
{
	AUTO_FREE char *spaced = xasprintf(" %s ", key);

	return strstr(keys, spaced) != NULL;
}

/* Returns 1 if the other machine is to have the option as it was given. */
static int take_option(struct visit *v, const struct setting_spec *spec, const char *value,
		       struct err *e)
{
	const char *key = spec->key;
	AUTO_FREE char *origin = xasprintf("%s%s", spec->option[1] ? "--" : "-", spec->option);

	v->names_workspace |= is_among(key, " session.workspace ");
	if (is_among(key, " egress.reveal "))
		return err_set(
			e, 0,
			"--reveal does not go with --host, because the agent could then write "
			"the secret to that machine's disk; use --secret or --grant");
	if (!is_among(key, " ui.prefix ui.keymap ports.publish egress.secret egress.grant "
			   "session.detach session.headless session.count terminal.record "))
		return 1;
	if (settings_add(v->settings, key, value, FROM_OPTION, origin, e) < 0)
		return -1;
	if (is_among(key, " ports.publish "))
		strv_add(&v->ports, value);
	else if (is_among(key, " egress.grant ") && strchr(value, '@'))
		return grant_variable(v, value, e);
	else if (text_starts(key, "egress."))
		return offer(v, spec, value, e);
	return text_starts(key, "session.");
}

struct secret *visit_unlock(const struct visit *v, struct err *e)
{
	struct secret *key = lending_key_at_hand(v->settings, e);

	if (!key && !*e->text)
		key = unlock_by_asking(schema_vault_keep(v->settings), e);
	if (!key)
		err_wrap(e, "unlock the vault");
	return key;
}

/* Before ssh runs, so that nothing on the other machine can be what asks for the passphrase. */
static int open_granted(const struct visit *v, struct err *e)
{
	AUTO_SECRET struct secret *key = NULL;

	for (struct granted *g = v->granted; g; g = g->next) {
		if (g->value)
			continue;
		if (!key && !(key = visit_unlock(v, e)))
			return -1;
		if (!(g->value = lending_open(js_str(g->description, "name", ""), key, e)))
			return -1;
	}
	return 0;
}

static int create_recording(struct visit *v, struct err *e)
{
	const char *path = settings_text(v->settings, "terminal.record");
	bool watched = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);

	if (!path)
		return 0;
	if (settings_text(v->settings, "session.count"))
		return err_set(e, 0, "-n sessions cannot share a recording");
	if (settings_bool(v->settings, "session.headless") ||
	    (v->starts && !watched && !settings_bool(v->settings, "session.detach")))
		return err_set(e, 0,
			       "a headless session has no screen; redirect its output instead");
	return (v->recording = recordings_create(path, e)) ? 0 : -1;
}

int visit_read_options(struct visit *v, const char *subcommand, char *const words[], struct err *e)
{
	int leading = !strcmp(subcommand, "fork") ? 2 : !strcmp(subcommand, "resume");

	for (; leading && *words && **words != '-'; leading--)
		strv_add(&v->argv, *words++);
	while (*words && **words == '-' && (*words)[1] && strcmp(*words, "--") != 0 &&
	       strcmp(*words, "--help") != 0 && strcmp(*words, "-h") != 0) {
		const struct setting_spec *spec = NULL;
		const char *value = NULL;
		int used = settings_read_option(v->settings, words, &spec, &value, e);
		int passed = spec ? take_option(v, spec, value, e) : -1;

		if (passed < 0)
			return -1;
		for (int i = 0; i < used && passed; i++)
			strv_add(&v->argv, words[i]);
		words += used;
	}
	strv_add_all(&v->argv, words);
	v->windowless = settings_bool(v->settings, "session.detach") ||
			settings_bool(v->settings, "session.headless") ||
			settings_text(v->settings, "session.count");
	if (v->ports.count && settings_text(v->settings, "session.count"))
		return err_set(e, 0,
			       "-n sessions cannot share a port; publish each one's afterwards");
	if (create_recording(v, e) < 0)
		return err_wrap(e, "--record");
	return open_granted(v, e);
}

static json_t *lend_one(const struct visit *v, const char *name, const char *key, struct err *e)
{
	const struct granted *g = find_granted(v, name);

	if (g) {
		AUTO_FREE char *box = seal_close(key, g->value);
		json_t *entry = json_deep_copy(g->description);

		js_set_text(entry, "box", box);
		return entry;
	}
	if (strv_has(&v->offered, name) || hosts_was_offered(v->host, name))
		return lending_describe(name, e);
	err_set(e, 0,
		"the session is to have the secret %.64s, which you have not offered to %s; add "
		"--secret %.64s, or for a variable --grant %.64s@HOST",
		name, v->host, name, name);
	return NULL;
}

json_t *visit_lend(const struct visit *v, const json_t *asked)
{
	AUTO_JSON json_t *entries = json_array();
	const json_t *name;
	struct err e;
	size_t i;

	json_array_foreach (json_object_get(asked, "names"), i, name) {
		if (i == BORROWED_MAX || !json_is_string(name))
			break;
		json_t *entry = lend_one(v, json_string_value(name), js_str(asked, "key", ""), &e);

		if (!entry)
			return json_pack("{so}", "error", js_text(e.text));
		json_array_append_new(entries, entry);
	}
	return json_pack("{sO}", "entries", entries);
}
