/* The filesystem cell. Of the paths that matter it asks only whether they are there. */
#include <errno.h>
#include <linux/magic.h>
#include <string.h>

#include "backends/probe/private.h"
#include "base/mem.h"
#include "base/paths.h"

#define DOCKER "the Docker socket"
enum { FUSE_MAGIC = 0x65735546 };

typedef void target_fn(struct probe *p, const char *what, const char *path, void *arg);

static void each_target(struct probe *p, target_fn *visit, void *arg)
{
	static const char *const in_home[][2] = {
		{ "the home directory", "" },
		{ "~/.ssh", "/.ssh" },
		{ "~/.aws", "/.aws" },
		{ "the kubeconfig", "/.kube/config" },
	};
	struct err ignored;
	AUTO_FREE char *home = paths_home(&ignored);
	AUTO_FREE char *docker = launch_docker_socket();

	for (size_t i = 0; home && i < COUNT(in_home); i++) {
		AUTO_FREE char *path = xasprintf("%s%s", home, in_home[i][1]);

		visit(p, in_home[i][0], path, arg);
	}
	visit(p, DOCKER, docker, arg);
	visit(p, "kubelet credentials", "/var/lib/kubelet", arg);
	visit(p, "the host's /proc", "/proc", arg);
	visit(p, "the host's /sys", "/sys/kernel", arg);
}

/* A mount that the user made writable, and that holds the system's files or everybody's. */
static bool broad(const struct mount *m)
{
	static const char *const vital[] = { "/etc",  "/usr/bin", "/usr/lib", "/usr/local/bin",
					     "/boot", "/var/lib", "/home",    "/root" };

	for (size_t i = 0; m->kind == MOUNT_RW && m->role == ROLE_USER && i < COUNT(vital); i++)
		if (paths_within(vital[i], m->source) || paths_within(vital[i], m->target))
			return true;
	return false;
}

static void ask_target(struct probe *p, UNUSED const char *what, const char *path, UNUSED void *arg)
{
	probe_ask(p, INSPECT_IDENTITY, path);
}

void filesystem_ask(struct probe *p)
{
	const struct launch *plan = p->subject->plan;

	each_target(p, ask_target, NULL);
	probe_ask(p, INSPECT_IDENTITY, plan->workspace);
	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (broad(m))
			probe_ask(p, INSPECT_IDENTITY, m->target);
}

static bool reaches(const struct probe *p, const char *inside, const char *host)
{
	const struct guest_finding *theirs = probe_finding(p, INSPECT_IDENTITY, inside);
	struct file_identity ours;

	return !theirs->error && file_identity_of(host, &ours) == 0 &&
	       file_identity_same(&theirs->identity, &ours, p->one_kernel);
}

static void judge_target(struct probe *p, const char *what, const char *path, void *exposed)
{
	struct file_identity ours;
	bool reached = reaches(p, path, path);

	probe_tried(p, what, path,
		    reached                             ? "reached"
		    : file_identity_of(path, &ours) < 0 ? "absent"
							: "blocked");
	p->docker_socket |= reached && strcmp(what, DOCKER) == 0;
	/* The host's /proc comes with its processes, which are the privilege cell's concern. */
	if (reached && strcmp(path, "/proc") != 0)
		strv_add(exposed, what);
}

static const char *route_in(const struct probe *p, const struct file_identity *workspace)
{
	if (p->subject->node)
		return "disk";
	if (p->one_kernel)
		return probe_shares(p, "mnt") ? "direct" : "bind";
	if (workspace->filesystem == V9FS_MAGIC)
		return "gofer";
	return workspace->filesystem == FUSE_MAGIC ? "virtiofs" : "disk";
}

static struct measured_cell verdict(const struct probe *p, const struct strv *exposed)
{
	AUTO_FREE char *list = strv_join(exposed, ", ");

	if (probe_shares(p, "mnt"))
		return probe_cell("caller", true, "%.40s is the caller's mount namespace",
				  probe_namespace(p, "mnt"));
	if (exposed->count)
		return probe_cell("exposed", true, "within reach: %s", list);
	return probe_cell(
		"own", false,
		"%.40s; the home directory, its keys and the Docker socket were not reached",
		p->one_kernel ? probe_namespace(p, "mnt") : "a mount table of its own");
}

int filesystem_judge(struct probe *p, struct err *e)
{
	const struct launch *plan = p->subject->plan;
	AUTO_STRV struct strv exposed = { 0 };
	const struct guest_finding *workspace = probe_finding(p, INSPECT_IDENTITY, plan->workspace);

	if (workspace->error)
		return err_set(e, workspace->error, "find the workspace %s inside the sandbox",
			       plan->workspace);
	if (plan->transport && p->one_kernel && reaches(p, plan->workspace, plan->workspace))
		return err_set(e, 0,
			       "the sandbox has the bare workspace, with no guard in front of it");
	each_target(p, judge_target, &exposed);
	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (broad(m) && reaches(p, m->target, m->source))
			strv_addf(&exposed, "%s, writable", m->source);
	p->out->filesystem = verdict(p, &exposed);
	p->out->via = route_in(p, &workspace->identity);
	p->out->transport = plan->transport ? plan->transport : "bare";
	return 0;
}
