/* The `image` subcommands. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "backends/image/image.h"
#include "base/mem.h"
#include "base/units.h"
#include "session/records/project.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"

enum { NAME_MAX_BYTES = 200 };

static void show_progress(UNUSED void *arg, const char *what, int64_t done, int64_t total)
{
	print_progress(what, done, total);
}

static char *source_here(const char *given, struct err *e)
{
	AUTO_FREE char *here = getcwd(NULL, 0);

	if (!here)
		err_set(e, errno, "find the current directory");
	return here ? image_source(given, here, true) : NULL;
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

	AUTO_FREE char *source = source_here(args_word(args, 0), e);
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

static void add_image(struct strv *cells, const json_t *image)
{
	strv_add(cells, js_str(image, "name", ""));
	strv_addf(cells, "%.12s", js_str(image, "id", ""));
	strv_add(cells, units_show_size(js_int(image, "size", 0)).text);
	strv_addf(cells, "%s ago", print_age(image, "imported").text);
}

static int cmd_ls(const struct args *args, struct err *e)
{
	static const struct list_format format = { "NAME ID SIZE IMPORTED", add_image, NULL };
	AUTO_JSON json_t *list = image_list(e);

	if (!list)
		return -1;
	print_list(list, &format, args_has(args, "json"));
	return 0;
}

static int cmd_rm(const struct args *args, struct err *e)
{
	for (size_t i = 0; i < args->words.count; i++) {
		AUTO_FREE char *name = source_here(args->words.items[i], e);

		if (!name || image_remove(name, e) < 0)
			return -1;
	}
	return 0;
}

static int cmd_reset(const struct args *args, struct err *e)
{
	const char *dir = args->words.count ? args->words.items[0] : ".";
	AUTO_FREE char *workspace = realpath(dir, NULL);

	if (!workspace)
		return err_set(e, errno, "%s", dir);
	AUTO_FREE char *project = project_id(workspace);
	int count = kept_layer_reset(project, e);

	if (count < 0)
		return -1;
	print_line(count ? "The next session in %s starts from the bare image."
			 : "No layer is kept for %s.",
		   workspace);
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
	{
		.name = "image reset",
		.usage = "[DIR]",
		.help = "Drop what a project's sessions have installed over their images",
		.example = "bellglass image reset",
		.most = 1,
		.run = cmd_reset,
	},
	{ 0 },
};
