/* `bellglass matrix`. */
#include <string.h>
#include <strings.h>

#include "base/mem.h"
#include "session/config/schema.h"
#include "tui/cli/command.h"
#include "tui/cli/matrix.h"
#include "tui/cli/matrix_table.h"
#include "tui/cli/print.h"

static bool chosen(const struct strv *names, const char *name)
{
	for (size_t i = 0; i < names->count; i++)
		if (strcasecmp(names->items[i], name) == 0)
			return true;
	return !names->count;
}

/* The sessions have a home of their own, so they are told what the user's config would choose. */
static json_t *measure(struct settings *settings, const struct strv *names, unsigned weaken,
		       struct err *e)
{
	AUTO_FREE char *here = realpath(".", NULL);

	if (settings_load(settings, here, NULL, e) < 0)
		return NULL;
	struct matrix *m = matrix_new(settings_text(settings, "sandbox.transport"), e);
	json_t *rows = m ? json_array() : NULL;
	const struct backend_ops *row;

	for (size_t i = 0; m && (row = backend_at(i)); i++)
		if (chosen(names, backend_name(row)))
			json_array_append_new(rows, matrix_measure(m, row, settings, weaken));
	matrix_free(m);
	return rows;
}

static json_t *recall(const char *path, const struct strv *names, struct err *e)
{
	json_t *rows = matrix_load(path, e);

	for (size_t i = json_array_size(rows); i--;)
		if (!chosen(names, js_str(json_array_get(rows, i), "row", "")))
			json_array_remove(rows, i);
	return rows;
}

static int read_choices(const struct args *args, struct strv *names, unsigned *weaken,
			struct err *e)
{
	AUTO_STRV struct strv words = { 0 };
	struct err why;

	args_values(args, "row", names);
	args_values(args, "weaken", &words);
	for (size_t i = 0; i < names->count; i++)
		if (!backend_find(names->items[i], &why))
			return args_misuse(args, e, "%s", why.text);
	for (size_t i = 0; i < words.count; i++) {
		if (weaken_check(words.items[i], &why) < 0)
			return args_misuse(args, e, "--weaken: %s", why.text);
		*weaken |= weaken_named(words.items[i]);
	}
	if (*weaken && args_has(args, "from"))
		return args_misuse(args, e, "a saved matrix cannot be weakened");
	if (args_has(args, "json") && args_has(args, "markdown"))
		return args_misuse(args, e, "choose --json or --markdown");
	return 0;
}

static int run_matrix(const struct args *args, struct err *e)
{
	AUTO_STRV struct strv names = { 0 };
	AUTO_SETTINGS struct settings *settings = session_settings();
	const char *from = args_value(args, "from");
	unsigned weaken = 0;
	int misuse = read_choices(args, &names, &weaken, e);

	if (misuse)
		return misuse;
	if (args_setting(args, "transport", settings, "sandbox.transport", e) < 0)
		return EXIT_USAGE;
	AUTO_JSON json_t *rows =
		from ? recall(from, &names, e) : measure(settings, &names, weaken, e);

	if (!rows)
		return -1;
	if (args_has(args, "json"))
		print_json(rows);
	else
		matrix_table_print(rows, args_has(args, "markdown"),
				   args_has(args, "evidence") || json_array_size(rows) == 1,
				   weaken != 0);
	return 0;
}

const struct command matrix_commands[] = {
	{
		.name = "matrix",
		.help = "Measure each row's isolation from inside",
		.example = "bellglass matrix --row confined --weaken home",
		.flags =
			(const struct flag[]){
				{ "row", "ROW", "Only this row" },
				{ "weaken", "WHAT",
				  "Show before and after deleting a cell, on a throw-away home" },
				{ "transport", "auto|served|synced",
				  "How the workspace gets in. Default: as configured" },
				{ "evidence", NULL,
				  "Show each cell's evidence, as it is for a single row" },
				{ "json", NULL, "Print JSON" },
				{ "markdown", NULL, "Print Markdown" },
				{ "from", "FILE", "Show a matrix that was saved with --json" },
				{ 0 },
			},
		.run = run_matrix,
	},
	{ 0 },
};
