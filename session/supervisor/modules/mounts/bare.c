#include "session/supervisor/modules/mounts/bare.h"

#include <fnmatch.h>
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

/* A mount that hides a file is lost when the host replaces that file, and cannot mask one. */
static bool needs_rules(const struct settings *settings, const char *real)
{
	for (const struct setting *it = NULL; (it = settings_next(settings, NULL, it));) {
		bool names_file =
			!strcmp(it->key, "dotenv.file") || !strcmp(it->key, "sandbox.hide");
		AUTO_FREE char *named = names_file ? realpath(it->value, NULL) : NULL;

		if (named && paths_within(named, real))
			return true;
	}
	return false;
}

static bool is_skipped(const struct settings *settings, const char *real)
{
	AUTO_FREE char *contents = xasprintf("/%s/", real);

	for (const struct setting *it = NULL; (it = settings_next(settings, "dotenv.skip", it));) {
		AUTO_FREE char *pattern = xasprintf("*/%s", it->value);

		if (fnmatch(pattern, contents, 0) == 0)
			return true;
	}
	return false;
}

/* Sockets and devices do not pass a guard, and the system's files are in sight without one. */
static bool is_the_systems(const struct launch *plan, const char *real)
{
	static const char *const special[] = { "/run", "/dev", "/proc", "/sys", "/tmp/.X11-unix" };

	for (size_t i = 0; i < COUNT(special); i++)
		if (paths_within(real, special[i]))
			return !paths_within(real, "/run/media");
	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (m->role == ROLE_SYSTEM && launch_is_bind(m) &&
		    (paths_within(real, m->source) || paths_within(m->source, real)))
			return true;
	return false;
}

/* Whoever names ~/.aws means the agent to have what is there. */
static bool is_for_credentials(struct session *s, const char *real)
{
	struct mount_plan v = { .session = s, .plan = &s->plan, .home = s->plan.home };

	mount_plan_find_credentials(&v);

	AUTO_STRV struct strv places = v.credentials;

	return paths_within_any(real, &places);
}

bool bare_directory(struct session *s, const char *real)
{
	if (paths_within(s->plan.home, real))
		return true;
	return !needs_rules(s->settings, real) &&
	       (is_skipped(s->settings, real) || is_the_systems(&s->plan, real) ||
		is_for_credentials(s, real));
}
