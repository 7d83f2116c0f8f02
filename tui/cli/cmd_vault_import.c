/* `bellglass vault import`: the secrets of a .env file become vault entries. */
#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "secrets/dotenv.h"
#include "secrets/services.h"
#include "secrets/vault.h"
#include "session/config/schema.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"

struct import {
	const struct args *args;
	const char *file;
	struct secret *text;
	json_t *vault;
	struct strv hosts; /* HOST, or VAR@HOST. */
	json_t *lines;     /* Each variable's last assignment, by the offset at which it starts. */
};

static int read_file(struct import *im, struct err *e)
{
	AUTO_FD int fd =
		strcmp(im->file, "-") ? open(im->file, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);

	if (fd < 0)
		return err_set(e, errno, "%s", im->file);
	im->text = dotenv_read(fd, im->file, e);
	for (struct dotenv_line line = { 0 }; im->text && dotenv_next(im->text, &line);) {
		if (line.fault)
			return err_set(e, 0, "%s:%u: %s; nothing was imported", im->file,
				       line.number, line.fault);
		if (line.kind == DOTENV_VARIABLE)
			js_set_int(im->lines, line.name, (int64_t)line.start);
	}
	return im->text ? 0 : -1;
}

static int check_present(const struct import *im, const char *name, struct err *e)
{
	struct text_guess guess = { .typed = name };
	const char *known;
	json_t *start;

	if (json_object_get(im->lines, name))
		return 0;
	json_object_foreach (im->lines, known, start)
		text_guess_offer(&guess, known);
	err_set(e, 0, "%s does not set %s", im->file, name);
	return guess.best ? err_hint(e, "did you mean %s?", guess.best) : -1;
}

static int check_arguments(const struct import *im, struct err *e)
{
	for (size_t i = 1; i < im->args->words.count; i++)
		if (check_present(im, im->args->words.items[i], e) < 0)
			return -1;
	for (size_t i = 0; i < im->hosts.count; i++) {
		const char *given = im->hosts.items[i], *at = strchr(given, '@');
		AUTO_FREE char *name = at ? xstrndup(given, (size_t)(at - given)) : NULL;

		if ((name && check_present(im, name, e) < 0) ||
		    schema_check_secret_host(at ? at + 1 : given, e) < 0)
			return err_wrap(e, "--host %s", given);
	}
	return 0;
}

/* Adds the hosts that were given for this variable, or with NULL for none in particular. */
static void given_hosts(const struct import *im, const char *name, struct strv *out)
{
	for (size_t i = 0; i < im->hosts.count; i++) {
		const char *given = im->hosts.items[i], *at = strchr(given, '@');

		if (!name && !at)
			strv_add(out, given);
		else if (name && text_starts(given, name) && given + strlen(name) == at)
			strv_add(out, at + 1);
	}
}

static bool is_named(const struct import *im, const char *name)
{
	for (size_t i = 1; i < im->args->words.count; i++)
		if (strcmp(im->args->words.items[i], name) == 0)
			return true;
	return false;
}

/* A host for all does not draw a well-known key away from its issuer, unless the key is named. */
static json_t *describe(const struct import *im, const char *name, struct strv *hosts)
{
	const struct service *service = services_find(name);

	if (!hosts->count && (!service || is_named(im, name)))
		given_hosts(im, NULL, hosts);
	if (!hosts->count && service)
		strv_split(hosts, service->hosts, " ");
	return json_pack("{ss,ss,so,ss*}", "name", name, "env", name, "hosts",
			 js_texts(hosts->items), "header", service ? service->header : NULL);
}

static bool can_store(const struct import *im, const char *name, const struct secret *value,
		      const struct strv *hosts)
{
	struct err why;

	if (!value->size || vault_check_variable(name, &why) < 0)
		print_notice("skipped %s: %s", name, value->size ? why.text : "it is empty");
	else if (!hosts->count)
		print_notice("skipped %s: say where it is sent, with --host %s@HOST", name, name);
	else if (!args_has(im->args, "replace") && vault_find(im->vault, name, &why))
		print_notice("skipped %s: the vault has it already; --replace overwrites it", name);
	else
		return true;
	return false;
}

/* Returns 1 if the variable went into the vault. */
static int import_line(const struct import *im, const struct dotenv_line *line, struct err *e)
{
	AUTO_SECRET struct secret *value = dotenv_value(im->text, line);
	AUTO_STRV struct strv hosts = { 0 };
	const char *name = line->name;
	size_t from, to;

	given_hosts(im, name, &hosts);
	if (!hosts.count && !is_named(im, name) &&
	    (im->args->words.count > 1 ||
	     !dotenv_secret_part(name, secret_text(value), value->size, &from, &to)))
		return 0;

	AUTO_JSON json_t *entry = describe(im, name, &hosts);
	AUTO_FREE char *list = strv_join(&hosts, " ");

	if (!can_store(im, name, value, &hosts))
		return 0;
	if (vault_put(entry, value, args_has(im->args, "replace") ? VAULT_REPLACE : 0, e) < 0)
		return err_wrap(e, "%s:%u", im->file, line->number);
	print_line("%s  %s", name, list);
	return 1;
}

static int import_all(struct import *im, struct err *e)
{
	int count = 0;

	if (!im->vault || read_file(im, e) < 0 || check_arguments(im, e) < 0)
		return -1;
	for (struct dotenv_line line = { 0 }; dotenv_next(im->text, &line);) {
		if (line.kind != DOTENV_VARIABLE ||
		    js_int(im->lines, line.name, -1) != (int64_t)line.start)
			continue;

		int added = import_line(im, &line, e);

		if (added < 0)
			return -1;
		count += added;
	}
	return count ? 0 : err_set(e, 0, "nothing in %s was imported", im->file);
}

static int cmd_import(const struct args *args, struct err *e)
{
	struct import im = { .args = args,
			     .file = args->words.count ? args_word(args, 0) : ".env",
			     .vault = vault_load(e),
			     .lines = json_object() };

	args_values(args, "host", &im.hosts);

	int result = import_all(&im, e);

	secret_free(im.text);
	json_decref(im.vault);
	json_decref(im.lines);
	strv_free(&im.hosts);
	return result;
}

const struct command vault_import_commands[] = {
	{
		.name = "vault import",
		.usage = "[FILE [VAR...]]",
		.help = "Add the secrets of a .env file to the vault, each under its variable's "
			"name",
		.example = "bellglass vault import .env --host SHOP_TOKEN@api.example.org",
		.flags =
			(const struct flag[]){
				{ "host", "[VAR@]HOST",
				  "Where a secret may be sent. Well-known ones need none" },
				{ "replace", NULL, "Overwrite entries of the same name" },
				{ 0 } },
		.most = SIZE_MAX,
		.run = cmd_import,
	},
	{ 0 },
};
