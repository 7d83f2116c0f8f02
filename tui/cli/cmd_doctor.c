/* `bellglass doctor`: what works on this machine, and how to mend what does not. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "secrets/vault.h"
#include "session/config/schema.h"
#include "session/config/transport.h"
#include "session/records/carried.h"
#include "session/records/project.h"
#include "tui/cli/command.h"
#include "tui/cli/matrix.h"
#include "tui/cli/print.h"

enum { WATCHES_LEAST = 65536 };

/* A check that is not `needed` can fail while sessions on the chosen row still work. */
static void record(json_t *checks, const char *name, bool needed, int result, const char *detail)
{
	json_array_append_new(checks, json_pack("{ss,sb,sb,so}", "check", name, "ok", result >= 0,
						"needed", needed, "detail", js_text(detail)));
}

static int check_installation(struct err *e)
{
	static const char *const programs[] = { "supervisor", "init",     "image",
						"gate",       "screen",   "worker",
						"fileserver", "filesync", "home",
						"git-filter", "runner",   "lower" };

	for (size_t i = 0; i < COUNT(programs); i++) {
		AUTO_FREE char *name = xasprintf("bellglass-%s", programs[i]);
		AUTO_FREE char *path = paths_program(name, e);

		if (!path)
			return -1;
	}
	AUTO_FREE char *profiles = paths_shipped("share/profiles", e);

	return profiles ? 0 : -1;
}

static int check_folders(struct err *e)
{
	for (int kind = PATHS_DATA; kind < PATHS_KINDS; kind++) {
		AUTO_FREE char *path = paths_make((enum paths_kind)kind, NULL, e);

		if (!path)
			return -1;
		if (access(path, W_OK) < 0)
			return err_set(e, errno, "%s", path);
	}
	return 0;
}

/* The user's profiles are read only when their agent runs, which is late to find a mistake. */
static int check_profiles(struct err *e)
{
	AUTO_FREE char *folder = paths_of(PATHS_CONFIG, "profiles", e);
	AUTO_STRV struct strv files = { 0 };
	int result = folder ? 0 : -1;

	if (folder)
		dir_list_path(folder, &files);
	for (size_t i = 0; result == 0 && i < files.count; i++) {
		AUTO_SETTINGS struct settings *settings = session_settings();

		result = settings_load(settings, NULL, files.items[i], e);
	}
	return result;
}

static int check_vault(struct err *e)
{
	AUTO_JSON json_t *vault = vault_load(e);

	return vault || e->code == ENOENT ? 0 : -1;
}

static int check_kvm(struct err *e)
{
	return backend_kvm(e) < 0 ? err_hint(e, "until then the QEMU rows are emulated") : 0;
}

static int check_skopeo(struct err *e)
{
	AUTO_FREE char *skopeo = child_find("skopeo", NULL);

	if (skopeo)
		return 0;
	err_set(e, 0, "only images from a registry need it");
	return err_install(e, "skopeo");
}

static int check_watches(struct err *e)
{
	AUTO_BUF struct buf text = { 0 };

	if (file_read(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches", 64, &text, e) < 0)
		return -1;

	long watches = strtol(buf_text(&text), NULL, 10);

	if (watches >= WATCHES_LEAST)
		return 0;
	return err_set(e, 0,
		       "with %ld, a large workspace is scanned rather than watched; raise it "
		       "with: sudo sysctl fs.inotify.max_user_watches=524288",
		       watches);
}

/* An engine that seems to be missing may only have been passed over. */
static int check_path(struct err *e)
{
	AUTO_STRV struct strv env = { 0 }, given = { 0 }, kept = { 0 }, passed = { 0 };
	const char *path = getenv("PATH");

	child_environment(NULL, &env);
	strv_split(&given, path ? path : "", ":");
	strv_split(&kept, strv_getenv(&env, "PATH"), ":");
	for (size_t i = 0; i < given.count; i++)
		if (!strv_has(&kept, given.items[i]))
			strv_add(&passed, given.items[i]);
	if (passed.count == 0)
		return 0;

	AUTO_FREE char *names = strv_join(&passed, ", ");

	return err_set(e, 0,
		       "no host program is taken from where an agent could write: %.400s; install "
		       "engines elsewhere",
		       names);
}

static const struct check {
	const char *name;
	bool needed;
	int (*run)(struct err *e);
} host_checks[] = {
	{ "installation", true, check_installation },
	{ "directories", true, check_folders },
	{ "profiles", false, check_profiles },
	{ "vault", false, check_vault },
	{ "PATH", false, check_path },
	{ "kvm", false, check_kvm },
	{ "skopeo", false, check_skopeo },
	{ "inotify watches", false, check_watches },
};

/* A guest takes seconds to boot, and its first disk far longer, so only one row is started. */
static void check_row(json_t *checks, const struct backend_ops *row, bool chosen,
		      const struct settings *settings)
{
	AUTO_FREE char *name = xasprintf("row %s", backend_name(row));
	struct err why = { 0 };
	AUTO_JSON json_t *measured = chosen ? matrix_try(row, settings, &why) : NULL;
	bool ok = chosen ? measured != NULL : backend_available(row, &why) == 0;
	AUTO_FREE char *detail =
		chosen ? xasprintf("a session ran: %s", js_str(measured, "engine", ""))
		       : xasprintf("not started; `doctor --row %s` tries it", backend_name(row));

	record(checks, name, chosen, ok ? 0 : -1, ok ? detail : why.text);
}

/* A copy is no fault where the row or the config leaves no choice. */
static void check_transport(json_t *checks, const struct backend_ops *row,
			    const struct settings *settings)
{
	struct err why = { 0 };
	const char *transport = transport_choose(row, settings, &why);
	bool served = strcmp(transport, "served") == 0;
	bool as_wished = backend_contains(row) &&
			 (backend_copies(row) ||
			  strcasecmp(settings_text(settings, "sandbox.transport"), transport) == 0);
	AUTO_FREE char *detail = xasprintf(
		"%s: %s", transport,
		served ? "you can open /dev/fuse, so a file server guards the real directory"
		       : why.text);

	record(checks, "workspace", false, served || as_wished ? 0 : -1, detail);
	js_set_text(json_array_get(checks, json_array_size(checks) - 1), "transport", transport);
}

/* What the latest session in this project could not carry in. */
static void check_carried(json_t *checks, const char *here)
{
	AUTO_FREE char *project = here ? project_id(here) : NULL;
	struct carried carried = { 0 };
	struct err why;

	if (project && carried_load(project, &carried, &why) < 0)
		record(checks, "your set-up", true, -1, why.text);
	for (size_t i = 0; i < carried.missed.count; i++)
		record(checks, "your set-up", false, -1, carried.missed.items[i]);
	carried_free(&carried);
}

static int run_checks(json_t *checks, const char *row, struct err *e)
{
	AUTO_FREE char *here = realpath(".", NULL);
	AUTO_SETTINGS struct settings *settings = session_settings();
	struct err why = { 0 };
	int result = settings_load(settings, here, NULL, &why);
	AUTO_FREE char *chosen = xstrdup(row ? row : settings_text(settings, "sandbox.row"));
	const struct backend_ops *found = backend_find(chosen, e);

	if (!found)
		return -1;
	for (size_t i = 0; backend_at(i); i++)
		check_row(checks, backend_at(i), backend_at(i) == found, settings);
	check_transport(checks, found, settings);
	record(checks, "config", true, result, result < 0 ? why.text : "");
	for (size_t i = 0; i < COUNT(host_checks); i++) {
		result = host_checks[i].run(&why);
		record(checks, host_checks[i].name, host_checks[i].needed, result,
		       result < 0 ? why.text : "");
	}
	check_carried(checks, here);
	return 0;
}

static int cmd_doctor(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *checks = json_array();
	AUTO_STRV struct strv cells = { 0 };
	bool faulty = false;
	json_t *check;
	size_t i;

	if (run_checks(checks, args_value(args, "row"), e) < 0)
		return EXIT_USAGE;
	strv_add_all(&cells, (char *[]){ "CHECK", "STATE", "WHY, AND THE FIX", NULL });
	json_array_foreach (checks, i, check) {
		bool ok = js_bool(check, "ok"), needed = js_bool(check, "needed");

		faulty |= !ok && needed;
		strv_add(&cells, js_str(check, "check", ""));
		strv_add(&cells, ok ? "ok" : needed ? "FAULT" : "no");
		strv_add(&cells, js_str(check, "detail", ""));
	}
	if (args_has(args, "json"))
		print_json(checks);
	else
		print_table(&cells, 3);
	return faulty ? err_set(e, 0, "no session can start until each FAULT is mended") : 0;
}

const struct command doctor_commands[] = {
	{
		.name = "doctor",
		.usage = "",
		.help = "Try a session, check what each row needs, and say how to get it",
		.example = "bellglass doctor --row gvisor",
		.flags = (const struct flag[]){ { "row", "ROW",
						  "The row to try. Default: the configured one" },
						{ "json", NULL, "Print JSON" },
						{ 0 } },
		.run = cmd_doctor,
	},
	{ 0 },
};
