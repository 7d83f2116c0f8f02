#include "session/records/writable.h"

#include "base/child.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/records/project.h"
#include "session/records/registry.h"

#define INHERITED "BELLGLASS_WRITABLE"

/* Like the working directory, it belongs to the process, and forks inherit it. */
static struct strv noted;

/*
 * The home and what is above it never count. The user's own programs live there, and an agent that
 * could write there has no need of PATH.
 */
static void add(struct strv *dirs, const char *dir, const char *home)
{
	if (dir && !paths_within(home, dir) && !strv_has(dirs, dir))
		strv_add(dirs, dir);
}

static void add_repository(struct strv *dirs, const char *workspace, const char *home)
{
	AUTO_PROJECT struct project project = { 0 };

	if (!workspace || strv_has(dirs, workspace))
		return;
	project_find(workspace, &project);
	add(dirs, workspace, home);
	add(dirs, project.top, home);
	add(dirs, project.common_dir, home);
}

static void add_all(struct strv *dirs, const json_t *array, const char *home)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		AUTO_FREE char *dir = js_bytes(json_array_get(array, i));

		add(dirs, dir, home);
	}
}

static char *resolved(char *path)
{
	AUTO_FREE char *given = path;

	return given ? realpath(given, NULL) : NULL;
}

static void list(struct strv *dirs)
{
	const char *handed = getenv(INHERITED);
	struct err ignored;
	AUTO_JSON json_t *inherited = handed ? json_loads(handed, 0, NULL) : NULL;
	AUTO_JSON json_t *records = registry_list(&ignored);
	AUTO_FREE char *state = resolved(paths_of(PATHS_STATE, NULL, &ignored));
	AUTO_FREE char *real_home = resolved(paths_home(&ignored));
	const char *home = real_home ? real_home : "/";

	for (size_t i = 0; i < noted.count; i++)
		add_repository(dirs, noted.items[i], home);
	for (size_t i = 0; i < json_array_size(records); i++) {
		const json_t *record = json_array_get(records, i);
		AUTO_FREE char *workspace = js_bytes(json_object_get(record, "workspace"));

		add_repository(dirs, workspace, home);
		add_all(dirs, json_object_get(record, "writable"), home);
	}
	add_all(dirs, inherited, home);
	add(dirs, state, home);
}

void writable_note(const char *dir)
{
	AUTO_FREE char *real = realpath(dir, NULL);

	if (real)
		strv_add(&noted, real);
	child_distrust(list);
}

void writable_export(struct strv *env)
{
	AUTO_STRV struct strv dirs = { 0 };
	AUTO_BUF struct buf text = { 0 };

	list(&dirs);
	AUTO_JSON json_t *array = js_texts(dirs.items);

	js_line(&text, array);
	strv_setenv(env, INHERITED, buf_text(&text));
}
