/*
 * `bellglass complete` serves the scripts in share/completions. It prints the words that could
 * stand last on a command line, or ":files" or ":programs" for what the shell knows better.
 */
#include <string.h>

#include "backends/sandbox/sandbox.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/config/schema.h"
#include "session/records/registry.h"
#include "tui/cli/cmd_help.h"
#include "tui/cli/print.h"
#include "tui/remote/hosts.h"

struct completion {
	char *const *before; /* The words that are whole. */
	size_t count;
	const char *typed;
	bool remote; /* --host came before them. */
	struct strv found;
};

static void offer(struct completion *c, const char *word)
{
	if ((word[0] == ':' || text_starts(word, c->typed)) && !strv_has(&c->found, word))
		strv_add(&c->found, word);
}

static void offer_flag(struct completion *c, const char *name)
{
	AUTO_FREE char *word = help_flag(name, NULL);

	offer(c, word);
}

static void offer_sessions(struct completion *c)
{
	AUTO_JSON json_t *list = registry_list(&(struct err){ 0 });

	/* Another machine is not asked, since ssh may be slow or want a password. */
	for (size_t i = 0; !c->remote && i < json_array_size(list); i++)
		offer(c, js_str(json_array_get(list, i), "name", ""));
}

/* `kind` is a value's name in help. */
static void offer_values(struct completion *c, const char *kind)
{
	AUTO_STRV struct strv choices = { 0 };
	const struct backend_ops *row;

	strv_split(&choices, kind, "|");
	for (size_t i = 0; choices.count > 1 && i < choices.count; i++)
		offer(c, choices.items[i]);
	for (size_t i = 0; strcmp(kind, "ROW") == 0 && (row = backend_at(i)); i++)
		offer(c, backend_name(row));
	if (strstr("DIR FILE PATH IMAGE GLOB", kind))
		offer(c, ":files");
}

static bool is_flag(const char *word, const char *name)
{
	return name && word[0] == '-' && strcmp(word + strspn(word, "-"), name) == 0;
}

static const char *value_after(const struct settings *settings, const char *word)
{
	const struct setting_spec *spec;

	for (size_t i = 0; (spec = settings_spec_at(settings, i)); i++)
		if (is_flag(word, spec->option) && spec->type != SETTING_BOOL)
			return spec->value;
	return NULL;
}

static void complete_options(struct completion *c, size_t at)
{
	AUTO_SETTINGS struct settings *settings = session_settings();
	const struct setting_spec *spec;

	for (; at < c->count; at++) {
		const char *word = c->before[at], *kind = value_after(settings, word);

		if (word[0] != '-' || strcmp(word, "--") == 0) {
			offer(c, word[0] == '-' && at + 1 == c->count ? ":programs" : ":files");
			return;
		}
		if (kind && ++at == c->count) {
			offer_values(c, kind);
			return;
		}
	}
	if (c->typed[0] != '-')
		offer(c, ":programs");
	for (size_t i = 0; c->typed[0] == '-' && (spec = settings_spec_at(settings, i)); i++)
		if (spec->option)
			offer_flag(c, spec->option);
}

static void complete_subcommand(struct completion *c, const struct command *command, size_t at)
{
	const char *usage = command->usage ? command->usage : "";
	bool wants_session = text_starts(usage, "[S") && (at == c->count || strstr(usage, "S..."));

	if (wants_session && c->typed[0] != '-') {
		offer_sessions(c);
		return;
	}
	if (command->raw) {
		complete_options(c, at + (text_starts(usage, "[S") && at < c->count &&
					  c->before[at][0] != '-'));
		return;
	}
	for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
		if (flag->value && is_flag(c->before[c->count - 1], flag->name)) {
			strv_free(&c->found);
			offer_values(c, flag->value);
			return;
		}
		if (c->typed[0] == '-')
			offer_flag(c, flag->name);
	}
	offer(c, c->typed[0] == '-' ? "--help" : ":files");
}

static void complete(struct completion *c)
{
	AUTO_STRV struct strv members = { 0 };
	size_t used = 0;
	const struct command *command = command_find(c->before, &used);

	if (c->count == 1)
		command_group(c->before[0], &members);
	for (size_t i = 0; i < members.count; i++)
		offer(c, members.items[i]);
	if (command)
		complete_subcommand(c, command, used);
	else if (members.count == 0)
		complete_options(c, 0);
	for (size_t i = 0; c->count == 0 && (command = command_at(i)); i++) {
		AUTO_FREE char *first = xstrndup(command->name, strcspn(command->name, " "));

		offer(c, first);
	}
}

static void complete_line(struct completion *c)
{
	size_t skipped = !c->count                         ? 0
			 : !strcmp(c->before[0], "--host") ? 2
							   : text_starts(c->before[0], "--host=");

	if (skipped > c->count) {
		AUTO_JSON json_t *hosts = hosts_load(&(struct err){ 0 });

		for (void *it = json_object_iter(hosts); it; it = json_object_iter_next(hosts, it))
			offer(c, json_object_iter_key(it));
		return;
	}
	if (!c->count && c->typed[0] == '-')
		offer(c, "--host");
	c->before += skipped;
	c->count -= skipped;
	c->remote = skipped > 0;
	complete(c);
}

static int cmd_complete(const struct args *args, UNUSED struct err *e)
{
	AUTO_STRV struct strv before = { 0 };
	size_t count = args->words.count > 0 ? args->words.count - 1 : 0;

	for (size_t i = 0; i < count; i++)
		strv_add(&before, args->words.items[i]);

	struct completion c = {
		.before = count > 0 ? before.items : (char *[]){ NULL },
		.count = count,
		.typed = args->words.count > 0 ? args->words.items[count] : "",
	};
	complete_line(&c);
	for (size_t i = 0; i < c.found.count; i++)
		print_line("%s", c.found.items[i]);
	strv_free(&c.found);
	return 0;
}

const struct command complete_commands[] = {
	{ "complete", "-- WORD...", "List what the last word could be, for a shell",
	  "bellglass complete -- --row gv", .most = SIZE_MAX, .run = cmd_complete },
	{ 0 },
};
