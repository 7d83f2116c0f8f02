/* `bellglass demo` chooses the rows. The tour itself is a script in share/demo. */
#include <errno.h>

#include "backends/sandbox/sandbox.h"
#include "base/child.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/records/writable.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"

static int add_chosen(const struct strv *chosen, struct strv *argv, struct err *e)
{
	for (size_t i = 0; i < chosen->count; i++) {
		const struct backend_ops *row = backend_find(chosen->items[i], e);

		if (!row || backend_available(row, e) < 0)
			return -1;
		strv_add(argv, backend_name(row));
	}
	return 0;
}

static void add_available(struct strv *argv)
{
	AUTO_STRV struct strv left_out = { 0 };
	const struct backend_ops *row;
	struct err why;

	for (size_t i = 0; (row = backend_at(i)); i++)
		if (!backend_elsewhere(row))
			strv_add(backend_available(row, &why) == 0 ? argv : &left_out,
				 backend_name(row));

	AUTO_FREE char *names = strv_join(&left_out, ", ");
	if (left_out.count > 0)
		print_notice("left out: %s; `bellglass doctor` says why", names);
}

static int cmd_demo(const struct args *args, struct err *e)
{
	AUTO_FREE char *python = child_find("python3", NULL);
	bool attempts = args_has(args, "attempts");
	AUTO_FREE char *tour =
		paths_shipped(attempts ? "share/demo/attempts.py" : "share/demo/tour.py", e);
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	AUTO_STRV struct strv argv = { 0 }, chosen = { 0 }, env = { 0 };

	if (!tour)
		return -1;
	if (!python || !self)
		return err_set(e, 0, "the demo needs python3; install it first");
	strv_add_all(&argv, (char *[]){ python, "-Bu", tour, self, NULL });
	args_values(args, "row", &chosen);
	if (add_chosen(&chosen, &argv, e) < 0)
		return -1;
	if (chosen.count == 0 && !attempts)
		add_available(&argv);
	child_environment(NULL, &env);
	writable_export(&env);
	child_exec(python, argv.items, env.items);
	return err_set(e, errno, "run %s", python);
}

static const struct flag flags[] = {
	{ "row", "ROW", "Tour this row alone; may be given again" },
	{ "attempts", NULL, "Watch three attempts at one task instead" },
	{ 0 },
};

const struct command demo_commands[] = {
	{ "demo", "", "Watch a scripted, misbehaving agent on each row",
	  "bellglass demo --row process --row confined", flags, .run = cmd_demo },
	{ 0 },
};
