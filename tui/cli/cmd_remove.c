#include "tui/cli/cmd_remove.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/units.h"
#include "session/protocol/client.h"
#include "session/records/copies.h"
#include "session/records/memories.h"
#include "session/records/registry.h"
#include "session/records/store_record.h"
#include "session/upkeep/upkeep.h"
#include "tui/cli/print.h"

static bool may_be_staged(const char *name)
{
	struct err e = { 0 };
	AUTO_JSON json_t *saved = store_record_load(name, &e);

	return saved ? js_bool(saved, "staged") : e.code != ENOENT;
}

/* These say what removing an ended session would lose, to follow its name; or NULL for nothing. */
static char *describe_staged(const char *name)
{
	struct err why = { 0 };

	if (!may_be_staged(name))
		return NULL;
	AUTO_JSON json_t *work = client_call_once(name, "unapplied", NULL, &why);
	long long files = js_int(work, "files", 0) + js_int(work, "left_out", 0);

	if (!work)
		return xasprintf("may have staged work that was not applied (%s)", why.text);
	if (js_int(work, "left_out", 0))
		return xasprintf("has staged changes to %lld file%s, of which `apply` cannot take "
				 "those that checkpoints leave out",
				 files, units_plural(files));
	if (files)
		return xasprintf(
			"has staged changes to %lld file%s; `bellglass apply %s` takes them", files,
			units_plural(files), name);
	return js_bool(work, "commits") ? xstrdup("has commits that only its staged copy holds")
					: NULL;
}

static char *describe_undelivered(const char *name)
{
	bool resumable;
	AUTO_FREE char *path = registry_path(name, &(struct err){ 0 });
	AUTO_FREE char *dir = path ? copies_unsaved(path, &resumable) : NULL;

	if (dir && resumable)
		return xasprintf("may have work that never reached the workspace; `bellglass "
				 "resume %s` delivers it",
				 name);
	return dir ? xasprintf("has files that never reached the workspace, in %s", dir) : NULL;
}

static bool may_remove(const char *name, bool hibernated)
{
	AUTO_FREE char *undelivered = describe_undelivered(name), *staged = describe_staged(name);

	if (!undelivered && !staged && !hibernated)
		return true;
	if (hibernated)
		print_notice("session %s is hibernated, and has not ended", name);
	if (undelivered)
		print_notice("session %s %s", name, undelivered);
	if (staged)
		print_notice("session %s %s", name, staged);
	return print_confirm("Remove it, and lose that work?", &(struct err){ 0 }) == 0;
}

static int remove_session(const struct args *args, const json_t *record, struct strv *kept,
			  struct err *e)
{
	const char *name = js_str(record, "name", "");

	if (js_is(record, "state", "ended") && !args_has(args, "yes") &&
	    !may_remove(name, memories_mark_of(record))) {
		strv_add(kept, name);
		return 0;
	}
	AUTO_FD int lock = registry_lock(name, e);
	AUTO_JSON json_t *now = lock < 0 ? NULL : registry_find(name, e);

	if (!now)
		return -1;
	/* The lock cannot be held while the work is looked at, so it may have run meanwhile. */
	if (!js_is(record, "state", "ended") ||
	    !js_is(now, "started", js_str(record, "started", "")))
		return err_set(e, 0, "session %s has just run, so it was kept; try again", name);
	if (upkeep_forget(name, e) < 0 || registry_remove(name, e) < 0)
		return -1;
	upkeep_sweep();
	return 0;
}

static int remove_ended(const struct args *args, struct strv *kept, struct err *e)
{
	AUTO_JSON json_t *list = registry_list(e);
	const json_t *record;
	size_t i;

	json_array_foreach (list, i, record)
		if (js_is(record, "state", "ended") && !memories_mark_of(record) &&
		    remove_session(args, record, kept, e) < 0)
			return -1;
	return list ? 0 : -1;
}

static int remove_named(const struct args *args, struct strv *kept, struct err *e)
{
	for (size_t i = 0; i == 0 || i < args->words.count; i++) {
		AUTO_JSON json_t *record = registry_find(args_word(args, i), e);

		if (!record || remove_session(args, record, kept, e) < 0)
			return -1;
	}
	return 0;
}

int remove_run(const struct args *args, struct err *e)
{
	AUTO_STRV struct strv kept = { 0 };

	if (args_has(args, "ended") && args->words.count > 0)
		return args_misuse(args, e, "--ended takes no names");
	if ((args_has(args, "ended") ? remove_ended : remove_named)(args, &kept, e) < 0)
		return -1;
	if (kept.count == 0)
		return 0;

	AUTO_FREE char *names = strv_join(&kept, " ");

	return err_set(e, 0, "that work was kept; to drop it: bellglass rm --yes %s", names);
}
