/* The `image` subcommands. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "backends/image/image.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"

enum { NAME_MAX_BYTES = 200 };

static void show_progress(UNUSED void *arg, const char *what, int64_t done, int64_t total)
{
	print_progress(what, done, total);
}

static char *source_here(const char *given, bool bare, struct err *e)
{
	AUTO_FREE char *here = getcwd(NULL, 0);

	if (!here)
		err_set(e, errno, "find the current directory");
	return here ? image_source(given, here, bare) : NULL;
}

static int cmd_import(const struct args *args, struct err *e)
{
	const char *name = args_value(args, "name");

	if (!*args_word(args, 0))
		return args_misuse(args, e, "name an image");
	if (name && (!*name || strchr("/.~-", *name) || strlen(name) > NAME_MAX_BYTES))
		return args_misuse(args, e,
				   "a name starts with a letter or digit, and has at most %d bytes",
				   NAME_MAX_BYTES);

	AUTO_FREE char *source = source_here(args_word(args, 0), true, e);
	const struct image_request request = { .source = source,
					       .name = name,
					       .progress = show_progress };
	AUTO_JSON json_t *record = source ? image_import(&request, e) : NULL;

	print_progress(NULL, 0, 0);
	if (!record)
		return -1;
	print_line("%s", name ? name : source);
	return 0;
}

static int cmd_ls(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *images = image_list(e);
	AUTO_STRV struct strv cells = { 0 };
	json_t *image;
	size_t i;

	if (!images)
		return -1;
	if (args_has(args, "json")) {
		print_json(images);
		return 0;
	}
	strv_add_all(&cells, (char *[]){ "NAME", "ID", "SIZE", "IMPORTED", NULL });
	json_array_foreach (images, i, image) {
		int64_t age = clock_wall_ms() - clock_parse(js_str(image, "imported", NULL));

		strv_add(&cells, js_str(image, "name", ""));
		strv_addf(&cells, "%.12s", js_str(image, "id", ""));
		strv_add(&cells, units_show_size(js_int(image, "size", 0)).text);
		strv_addf(&cells, "%s ago", units_show_time(age).text);
	}
	print_table(&cells, 4);
	return 0;
}

static int cmd_rm(const struct args *args, struct err *e)
{
	for (size_t i = 0; i < args->words.count; i++) {
		AUTO_FREE char *name = source_here(args->words.items[i], true, e);

		if (!name || image_remove(name, e) < 0)
			return -1;
	}
	return 0;
}

const struct command image_commands[] = {
	{
		.name = "image import",
		.usage = "SOURCE",
		.help = "Unpack an OCI layout or archive, a `docker save`, or a registry's image",
		.example = "bellglass image import node.tar --name node",
		.flags =
			(const struct flag[]){ { "name", "NAME", "What --image calls it" }, { 0 } },
		.least = 1,
		.most = 1,
		.run = cmd_import,
	},
	{
		.name = "image ls",
		.usage = "",
		.help = "List the imported images",
		.example = "bellglass image ls",
		.flags = json_flags,
		.run = cmd_ls,
	},
	{
		.name = "image rm",
		.usage = "IMAGE...",
		.help = "Remove imported images, by name or id",
		.example = "bellglass image rm node",
		.least = 1,
		.most = SIZE_MAX,
		.run = cmd_rm,
	},
	{ 0 },
};
