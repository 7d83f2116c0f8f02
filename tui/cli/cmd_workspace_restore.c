/* The subcommands that change files: each shows what it would do, asks, and reports. */
#include <inttypes.h>
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/units.h"
#include "session/protocol/client.h"
#include "tui/cli/cmd_workspace.h"
#include "tui/cli/print.h"
#include "tui/core/outcome.h"

enum { PREVIEW_FILES = 40 };

/* `does` is what the report says of itself, or else the subcommand. */
static const struct wording {
	const char *does, *doing, *question;
	bool undoable;
} wordings[] = {
	{ "rollback", "Rolling back", "Roll back?", true },
	{ "undo", "Undoing the rollback", "Undo it?", false },
	{ "apply", "Applying", "Apply to the real workspace?", true },
	{ "branch", "The new branch", "Make the branch?", true },
	{ "undo-apply", "Undoing the apply", "Undo it?", false },
	{ "discard", "Discarding", "Discard?", true },
};

static const struct wording *wording_of(const struct args *args, const json_t *report)
{
	const char *does = js_str(report, "does", args->command->name);
	const struct wording *w = wordings;

	while (w < wordings + COUNT(wordings) - 1 && strcmp(w->does, does) != 0)
		w++;
	return w;
}

static void print_notes(const json_t *report)
{
	const json_t *notes = json_object_get(report, "notes");

	for (size_t i = 0; i < json_array_size(notes); i++)
		print_line("note: %s", json_string_value(json_array_get(notes, i)));
}

struct listing {
	size_t room;
	bool plain_too; /* Also the rows that say nothing but their action. */
	int64_t left_out;
};

/* A row that warns is printed however many come before it. */
static void print_row(void *arg, struct outcome_row row)
{
	struct listing *l = arg;
	const char *sign = row.warns ? "  ! " : *row.note ? "  - " : "";

	if (row.warns || (l->room && (l->plain_too || *row.note)))
		print_line("  %-8s  %s%s%s", row.action, row.path, sign, row.note);
	else
		l->left_out++;
	l->room -= l->room > 0;
}

/* Returns how many were left out. */
static int64_t print_rows(const json_t *report, size_t most, bool plain_too)
{
	int64_t listed = (int64_t)json_array_size(json_object_get(report, "files"));
	struct listing l = { most, plain_too, js_int(report, "file_count", 0) - listed };

	outcome_rows(report, print_row, &l);
	return l.left_out;
}

static void print_headline(const struct args *args, const json_t *report, const char *verb)
{
	int64_t count = js_int(report, "file_count", 0);
	AUTO_FREE char *tally = outcome_tally(report);

	print_line("%s %s %" PRId64 " file%s%s%s.", wording_of(args, report)->doing, verb, count,
		   units_plural(count), *tally ? "; " : "", tally);
}

static void print_hint(const struct args *args, const json_t *report)
{
	AUTO_FREE char *tally = outcome_tally(report);

	if (strcmp(args->command->name, "rollback") != 0 || args_has(args, "everything"))
		return;
	if (js_bool(report, "authors") && *tally)
		print_line("note: --everything takes back your own edits too");
	if (!js_bool(report, "authors") && js_int(report, "file_count", 0))
		print_line("note: who changed what is not known, so your edits go too; "
			   "--keep-outside keeps those known to be from outside");
}

static void print_held(const json_t *report)
{
	const json_t *file;
	size_t i;

	json_array_foreach (json_object_get(report, "held"), i, file) {
		AUTO_FREE char *text = js_bytes(json_object_get(file, "text"));

		print_line("Git on your host will use %s, %s", js_str(file, "path", ""),
			   js_bool(file, "link") ? "a link to:" : "which reads:");
		for (char *rest = text; rest && *rest;)
			print_line("  | %s", strsep(&rest, "\n"));
	}
}

static void print_preview(const struct args *args, const json_t *report)
{
	print_headline(args, report, "changes");
	int64_t more =
		print_rows(report, args_has(args, "dry-run") ? SIZE_MAX : PREVIEW_FILES, true);

	if (more > 0)
		print_line("  and %" PRId64 " more", more);
	print_notes(report);
	print_held(report);
	print_hint(args, report);
}

static void print_outcome(const struct args *args, const struct client *client,
			  const json_t *report)
{
	bool unseen = args_has(args, "yes") || js_int(report, "failed", 0);

	print_headline(args, report, "changed");
	if (unseen || outcome_surprises(report))
		print_rows(report, PREVIEW_FILES, false);
	if (unseen)
		print_notes(report);
	if (json_object_get(report, "saved"))
		print_line("The state before is checkpoint %" PRId64 ".",
			   js_int(report, "saved", 0));
	if (wording_of(args, report)->undoable &&
	    (js_int(report, "file_count", 0) || json_object_get(report, "branch")))
		print_line("To take this back: bellglass undo %s", client_name(client));
}

/* The operation has the subcommand's name. */
static json_t *call(const struct args *args, struct client *client, json_t *request, bool dry_run,
		    struct err *e)
{
	js_set_bool(request, "dry_run", dry_run);
	return client_call(client, args->command->name, json_copy(request), e);
}

static int print_refusal(const struct args *args, const json_t *report, struct err *e)
{
	if (args_has(args, "json"))
		print_json(report);
	else
		print_notes(report);
	if (args_has(args, "dry-run") && !args_has(args, "json"))
		print_line("Nothing would be written, because of these conflicts.");
	if (args_has(args, "dry-run"))
		return 0;
	err_set(e, 0, "%s", js_str(report, "refusal", ""));
	if (js_is(report, "does", "apply"))
		return err_hint(e, "use --branch NAME or --markers, or name the paths to apply");
	return err_hint(e, "--markers writes both versions of the lines");
}

static int ask_and_do(const struct args *args, struct client *client, json_t *request,
		      struct err *e)
{
	bool dry = args_has(args, "dry-run"), json = args_has(args, "json");

	if (dry || !args_has(args, "yes")) {
		AUTO_JSON json_t *preview = call(args, client, request, true, e);

		if (!preview)
			return -1;
		if (json_object_get(preview, "refusal"))
			return print_refusal(args, preview, e);
		if (!json)
			print_preview(args, preview);
		else if (dry)
			print_json(preview);
		if (dry || print_confirm(wording_of(args, preview)->question, e) != 0)
			return dry ? 0 : -1;
		json_object_set(request, "preview", json_object_get(preview, "preview"));
	}
	AUTO_JSON json_t *report = call(args, client, request, false, e);
	int64_t failed = js_int(report, "failed", 0);

	if (!report)
		return -1;
	if (json_object_get(report, "refusal"))
		return print_refusal(args, report, e);
	if (json)
		print_json(report);
	else
		print_outcome(args, client, report);
	return failed ? err_set(e, 0, "%" PRId64 " file%s need%s your attention; see the notes",
				failed, units_plural(failed), failed == 1 ? "s" : "")
		      : 0;
}

/* By its words alone: the path need not exist, and a link in it is the agent's. */
static char *absolute(const char *from, const char *path)
{
	AUTO_STRV struct strv parts = { 0 }, kept = { 0 };

	strv_split(&parts, *path == '/' ? "" : from, "/");
	strv_split(&parts, path, "/");
	for (size_t i = 0; i < parts.count; i++)
		if (strcmp(parts.items[i], "..") == 0 && kept.count)
			strv_remove(&kept, kept.count - 1);
		else if (strcmp(parts.items[i], ".") != 0)
			strv_add(&kept, parts.items[i]);
	AUTO_FREE char *joined = strv_join(&kept, "/");

	return xasprintf("/%s", joined);
}

/* As in git, paths start from the current directory; from the workspace if that lies outside it. */
int workspace_add_paths(struct client *client, const struct strv *paths, json_t *request,
			const char *key, struct err *e)
{
	AUTO_JSON json_t *session = paths->count ? client_get(client, "session", e) : NULL;
	AUTO_FREE char *workspace = js_bytes(json_object_get(session, "workspace"));
	AUTO_FREE char *here = realpath(".", NULL);

	if (!workspace)
		return paths->count ? -1 : 0;
	json_object_set_new(request, key, json_array());
	for (size_t i = 0; i < paths->count; i++) {
		const char *given = paths->items[i];
		AUTO_FREE char *path =
			absolute(here && paths_within(here, workspace) ? here : workspace, given);
		const char *below = path + strlen(workspace);

		if (!*given || !paths_within(path, workspace))
			return err_set(e, 0, "'%s' is not in the workspace, %s", given, workspace);
		json_array_append_new(json_object_get(request, key),
				      js_text(*below ? below + 1 : "."));
	}
	return 0;
}

static int run_on(const struct args *args, const char *name, json_t *request, struct err *e)
{
	AUTO_CLIENT struct client *client = client_open(name, NULL, e);

	if (!client || workspace_add_paths(client, &args->rest, request, "paths", e) < 0)
		return -1;
	return ask_and_do(args, client, request, e);
}

int workspace_rollback(const struct args *args, struct err *e)
{
	const char *name = args_session(args);
	AUTO_JSON json_t *request = json_pack("{sb sb sb}", "keep_git", args_has(args, "keep-git"),
					      "everything", args_has(args, "everything"),
					      "keep_outside", args_has(args, "keep-outside"));

	if (args_has(args, "everything") && args_has(args, "keep-outside"))
		return args_misuse(args, e, "choose --everything or --keep-outside");
	if (workspace_set_number(args, name != NULL, request, "id", e))
		return EXIT_USAGE;
	return run_on(args, name, request, e);
}

int workspace_restore(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *request =
		json_pack("{sb sb sb}", "markers", args_has(args, "markers"), "keep_git",
			  args_has(args, "keep-git"), "hooks", args_has(args, "hooks"));

	if (args_value(args, "branch"))
		js_set_text(request, "branch", args_value(args, "branch"));
	return run_on(args, args_word(args, 0), request, e);
}
