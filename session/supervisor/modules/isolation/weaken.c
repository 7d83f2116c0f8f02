#include <sys/stat.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/supervisor/modules/isolation/isolation.h"

static int open_up(struct session *s, unsigned value, struct err *e)
{
	struct stat st;

	if (value != WEAKEN_HOME && value != WEAKEN_DOCKER_SOCKET)
		return 0;
	AUTO_FREE char *path = value == WEAKEN_HOME ? paths_home(e) : launch_docker_socket();

	if (!path)
		return -1;
	if (value == WEAKEN_DOCKER_SOCKET && (stat(path, &st) < 0 || !S_ISSOCK(st.st_mode)))
		return err_set(e, 0, "no socket is at %s; start Docker, or set DOCKER_HOST", path);
	if (value == WEAKEN_DOCKER_SOCKET) {
		AUTO_FREE char *variable = xasprintf("DOCKER_HOST=unix://%s", path);

		if (settings_add(s->settings, "sandbox.env", variable, FROM_USER, "--weaken", e) <
		    0)
			return -1;
	}
	return settings_add(s->settings, "sandbox.rw", path, FROM_USER, "--weaken", e);
}

static int prepare(struct session *s, struct err *e)
{
	AUTO_STRV struct strv asked = { 0 };

	settings_values(s->settings, "sandbox.weaken", &asked);
	for (size_t i = 0; i < asked.count; i++) {
		unsigned value = weaken_named(asked.items[i]);

		if (!(backend_weakens(s->row) & value))
			return err_set(e, 0, "--weaken %s does not apply to the %s row",
				       asked.items[i], backend_name(s->row));
		if (!(s->plan.weaken & value) && open_up(s, value, e) < 0)
			return err_wrap(e, "--weaken %s", asked.items[i]);
		s->plan.weaken |= value;
	}
	return 0;
}

const struct module weaken_module = { .prepare = prepare };
