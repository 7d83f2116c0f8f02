#include "session/supervisor/modules/nesting/podman.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

#define FOLDER "/run/bellglass/podman"

/* Containers share the sandbox's network, and so its gate, and are under its limits. */
#define ENGINE(more)                                                                               \
	"[containers]\n"                                                                           \
	"netns = 'host'\n"                                                                         \
	"default_sysctls = []\n"                                                                   \
	"pids_limit = 0\n"                                                                         \
	"log_driver = 'k8s-file'\n" more "[engine]\n"                                              \
	"cgroup_manager = 'cgroupfs'\n"                                                            \
	"events_logger = 'file'\n"

/* gVisor has no raw sockets to give, and no /proc/self/setgroups, which crun reads. */
#define ENGINE_ON_GVISOR                                                                           \
	ENGINE("default_capabilities = ['CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', "     \
	       "'NET_BIND_SERVICE', 'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT']\n")    \
	"runtime = 'runc'\n"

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

static int add_command(struct mount_plan *v, const char *name, const char *script, struct err *e)
{
	struct launch *plan = v->plan;
	const char *search = strv_getenv(&plan->env, "PATH");
	AUTO_FREE char *longer = xasprintf(FOLDER "/bin:%s", search);
	AUTO_FREE char *path = xasprintf(FOLDER "/bin/%s", name);

	if (mount_plan_write(v, path, script, e) < 0)
		return -1;
	if (chmod(plan->mounts[plan->mount_count - 1].source, 0755) < 0)
		return err_set(e, errno, "make the sandbox's %s command", name);
	if (!text_starts(search, FOLDER))
		strv_setenv(&plan->env, "PATH", longer);
	return 0;
}

/* Nothing outside sees which call such a kernel lacks, so a script asks, and names the way out. */
static int explain_failure(struct mount_plan *v, const char *name, const char *trial, struct err *e)
{
	AUTO_FREE char *installed = v->plan->image ? NULL : launch_find_program(v->plan, name);
	AUTO_BUF struct buf script = { 0 };

	if (!installed)
		return 0;
	buf_printf(&script, "#!/bin/sh\nreal=");
	text_quote(&script, installed);
	buf_printf(&script,
		   "\n%s >/dev/null 2>&1 || echo 'bellglass: this gVisor lacks what %s needs; it "
		   "works "
		   "with --row confined --weaken nesting, and in a virtual machine' >&2\n"
		   "exec \"$real\" \"$@\"\n",
		   trial, name);
	return add_command(v, name, buf_text(&script), e);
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
	bool gvisor = backend_nests(s->row), guest = gvisor || backend_boots(s->row);
	AUTO_FREE char *podman = s->plan.image ? NULL : launch_find_program(&s->plan, "podman");

	if (!guest)
		suit_shared_kernel(&s->plan);
	if (show_settings(&v, "CONTAINERS_CONF", FOLDER "/containers.conf",
			  gvisor ? ENGINE_ON_GVISOR : ENGINE(""), e) < 0)
		return -1;
	/* A guest's home is shared with the host, or copied to it, and can hold no overlay. */
	if (show_settings(&v, "CONTAINERS_STORAGE_CONF", FOLDER "/storage.conf",
			  guest ? STORAGE("/var/tmp") : STORAGE("$HOME/.local/share"), e) < 0)
		return -1;
	if (gvisor &&
	    (explain_failure(&v, "podman", "unshare -m true", e) < 0 ||
	     explain_failure(&v, "bwrap", "\"$real\" --unshare-all --bind / / true", e) < 0))
		return -1;
	if (!podman || s->plan.weaken & WEAKEN_DOCKER_SOCKET ||
	    strv_getenv(&s->plan.env, "DOCKER_HOST"))
		return 0;
	return add_command(&v, "docker", "#!/bin/sh\nexec podman \"$@\"\n", e);
}
