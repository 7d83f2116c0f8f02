#include "session/supervisor/modules/nesting/podman.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

#define FOLDER "/run/bellglass/podman"

/* Containers share the sandbox's network, and so its gate, and are under its limits. */
static const char engine[] = "[containers]\n"
			     "netns = 'host'\n"
			     "default_sysctls = []\n"
			     "pids_limit = 0\n"
			     "log_driver = 'k8s-file'\n"
			     "[engine]\n"
			     "cgroup_manager = 'cgroupfs'\n"
			     "events_logger = 'file'\n";

#define STORAGE(place)                                                                             \
	"[storage]\n"                                                                              \
	"driver = 'overlay'\n"                                                                     \
	"runroot = '/run/containers/storage'\n"                                                    \
	"graphroot = '" place "/containers/storage'\n"                                             \
	"[storage.options.overlay]\n"                                                              \
	"ignore_chown_errors = 'true'\n"

static int show_settings(struct mount_plan *v, const char *variable, const char *path,
			 const char *text, struct err *e)
{
	if (strv_getenv(&v->plan->env, variable))
		return 0;
	strv_setenv(&v->plan->env, variable, path);
	return mount_plan_write(v, path, text, e);
}

static int stand_in_for_docker(struct mount_plan *v, struct err *e)
{
	struct launch *plan = v->plan;
	AUTO_FREE char *path = xasprintf(FOLDER "/bin:%s", strv_getenv(&plan->env, "PATH"));

	if (mount_plan_write(v, FOLDER "/bin/docker", "#!/bin/sh\nexec podman \"$@\"\n", e) < 0)
		return -1;
	if (chmod(plan->mounts[plan->mount_count - 1].source, 0755) < 0)
		return err_set(e, errno, "make the sandbox's docker command");
	strv_setenv(&plan->env, "PATH", path);
	return 0;
}

static void suit_shared_kernel(struct launch *plan)
{
	/* newuidmap is setuid, so it fails inside. With no range, Podman makes do with one id. */
	launch_mount(plan, MOUNT_HIDE, ROLE_SESSION, NULL, "/etc/subuid");
	launch_mount(plan, MOUNT_HIDE, ROLE_SESSION, NULL, "/etc/subgid");
	launch_mount(plan, MOUNT_TMPFS, ROLE_SESSION, NULL, "/sys/fs/cgroup");
	/* Without this it warns, each time, that the root is not a shared mount. */
	strv_setenv(&plan->env, "container", "bellglass");
}

int podman_plan(struct session *s, struct err *e)
{
	struct mount_plan v = { .session = s, .plan = &s->plan };
	bool guest = backend_boots(s->row);
	AUTO_FREE char *podman = s->plan.image ? NULL : launch_find_program(&s->plan, "podman");

	if (!guest)
		suit_shared_kernel(&s->plan);
	if (show_settings(&v, "CONTAINERS_CONF", FOLDER "/containers.conf", engine, e) < 0)
		return -1;
	/* A guest's home is shared with the host, or copied to it, and can hold no overlay. */
	if (show_settings(&v, "CONTAINERS_STORAGE_CONF", FOLDER "/storage.conf",
			  guest ? STORAGE("/var/tmp") : STORAGE("$HOME/.local/share"), e) < 0)
		return -1;
	if (!podman || s->plan.weaken & WEAKEN_DOCKER_SOCKET ||
	    strv_getenv(&s->plan.env, "DOCKER_HOST"))
		return 0;
	return stand_in_for_docker(&v, e);
}
