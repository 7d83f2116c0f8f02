/* Which files apply to a session. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/gitconfig.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/config/schema.h"
#include "session/config/settings.h"
#include "session/config/trust.h"
#include "session/records/project.h"

/* Returns 1 if the file was there, 0 if not. */
static int load_file(struct settings *s, const char *path, enum setting_source source,
		     const char *workspace, struct err *e)
{
	AUTO_BUF struct buf bytes = { 0 };

	if (!path)
		return -1;
	if (file_read(AT_FDCWD, path, GITCONFIG_SIZE_MAX, &bytes, e) < 0)
		return e->code == ENOENT ? 0 : -1;
	return settings_add_file(s, path, &bytes, source, workspace, e) < 0 ? -1 : 1;
}

char *settings_project_file(const char *workspace, struct err *e)
{
	AUTO_FREE char *id = project_id(workspace);
	AUTO_FREE char *below = xasprintf("projects/%s", id);

	return paths_of(PATHS_CONFIG, below, e);
}

static int load_workspace(struct settings *s, const char *workspace, struct err *e)
{
	AUTO_FREE char *project = settings_project_file(workspace, e);

	if (trust_apply_devcontainer(s, workspace, e) < 0 ||
	    load_file(s, project, FROM_PROJECT, workspace, e) < 0)
		return -1;
	return trust_apply(s, workspace, e);
}

/* In order, and without "none". */
static void list_profiles(const struct strv *folders, struct strv *names)
{
	for (size_t i = 0; i < folders->count; i++)
		dir_list_path(folders->items[i], names);
	strv_sort(names);
	for (size_t i = names->count; i-- > 0;)
		if (*names->items[i] == '.' || strcmp(names->items[i], "none") == 0 ||
		    (i && strcmp(names->items[i], names->items[i - 1]) == 0))
			strv_remove(names, i);
}

static int unknown_profile(const char *name, const struct strv *folders, struct err *e)
{
	AUTO_STRV struct strv names = { 0 };

	list_profiles(folders, &names);

	AUTO_FREE char *all = strv_join(&names, ", ");

	return err_set(e, 0,
		       "no profile is called '%.100s'; choose from %s or none, or add it to %s",
		       name, all, folders->items[0]);
}

/* The user's profile of a name stands in place of the shipped one. Returns as load_file does. */
static int load_named(struct settings *s, const char *name, const struct strv *folders,
		      const char *workspace, char **path, struct err *e)
{
	int found = 0;

	for (size_t i = 0; !found && i < folders->count; i++) {
		free(*path);
		*path = xasprintf("%s/%s", folders->items[i], name);
		found = load_file(s, *path, FROM_PROFILE, workspace, e);
	}
	return found;
}

/* The user's settings are not copied over those that the project's home has. */
static bool follows_the_agent(const struct settings *s, const char *key)
{
	if (text_starts(key, "login.") || !strcmp(key, "home.login") || !strcmp(key, "home.keep") ||
	    !strcmp(key, "home.keep-file"))
		return true;
	return !settings_bool(s, "home.keep-all") &&
	       fnmatch("@(home.@(copy|omit|follow|show)|mcp.from|mcp.*.@(host|show))", key,
		       FNM_EXTMATCH) == 0;
}

/* In a shell, most of what goes to the hosts of an agent's login is not that agent's. */
static int name_programs(struct settings *profile, const char *name, struct err *e)
{
	for (const struct setting *it = NULL; (it = settings_next(profile, "login.*.host", it));) {
		AUTO_FREE char *key = xasprintf("login.%s.program", it->subsection);

		if (!settings_next(profile, key, NULL) &&
		    settings_add(profile, key, name, FROM_PROFILE, it->origin, e) < 0)
			return -1;
	}
	return 0;
}

/* A profile with a mistake in it stops its own agent, and not every shell. */
static int borrow(struct settings *s, const char *name, const struct strv *folders,
		  const char *workspace, struct err *e)
{
	AUTO_SETTINGS struct settings *other = session_settings();
	AUTO_FREE char *path = NULL;

	if (load_named(other, name, folders, workspace, &path, e) < 0 ||
	    name_programs(other, name, e) < 0)
		return 0;
	for (const struct setting *it = NULL; (it = settings_next(other, NULL, it));)
		if (follows_the_agent(s, it->key) && !settings_has(s, it->key, it->value) &&
		    settings_add(s, it->key, it->value, FROM_PROFILE, it->origin, e) < 0)
			return -1;
	return 0;
}

/* Of logins with one endpoint the last is used: so none's own, or else claude's before pi's. */
static int load_none(struct settings *s, const struct strv *folders, const char *workspace,
		     struct err *e)
{
	AUTO_STRV struct strv names = { 0 };
	AUTO_FREE char *path = NULL;

	list_profiles(folders, &names);
	for (size_t i = names.count; i-- > 0;)
		if (borrow(s, names.items[i], folders, workspace, e) < 0)
			return -1;
	return load_named(s, "none", folders, workspace, &path, e);
}

static int load_profile(struct settings *s, const char *workspace, const char *command,
			struct err *e)
{
	const char *chosen = settings_text(s, "agent.profile");
	const char *name = chosen ? chosen : paths_last(command);
	AUTO_FREE char *own = paths_of(PATHS_CONFIG, "profiles", e);
	AUTO_FREE char *shipped = own ? paths_shipped("share/profiles", e) : NULL, *path = NULL;
	AUTO_STRV struct strv folders = { 0 };
	bool usable = *name && *name != '.' && !strchr(name, '/') && strlen(name) < 200;

	if (!own)
		return -1;
	strv_add_all(&folders, (char *[]){ own, shipped, NULL });
	if (strcmp(name, "none") == 0)
		return load_none(s, &folders, workspace, e);

	int found = usable ? load_named(s, name, &folders, workspace, &path, e) : 0;

	if (!found)
		return chosen ? unknown_profile(name, &folders, e)
			      : load_none(s, &folders, workspace, e);
	return found < 0 || chosen ? found
				   : settings_add(s, "agent.profile", name, FROM_PROFILE, path, e);
}

int settings_load(struct settings *s, const char *workspace, const char *command, struct err *e)
{
	AUTO_FREE char *user = paths_of(PATHS_CONFIG, "config", e);

	if (load_file(s, user, FROM_USER, workspace, e) < 0 ||
	    (workspace && load_workspace(s, workspace, e) < 0) ||
	    (command && load_profile(s, workspace, command, e) < 0))
		return -1;
	*e = (struct err){ 0 };
	return 0;
}
