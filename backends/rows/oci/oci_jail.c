#include "backends/rows/oci/oci_jail.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backends/linux/cgroup.h"
#include "backends/linux/program.h"
#include "backends/rows/oci/spec.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"

struct entry {
	const struct sandbox *box;
	const struct oci_jail *jail;
	struct tree *tree;
};

static bool host_pids(const struct sandbox *box)
{
	return box->plan->weaken & WEAKEN_HOST_PID;
}

/* Shows one of bellglass's own programs inside. */
static int add_program(struct tree *tree, const char *name, struct err *e)
{
	AUTO_FREE char *found = paths_program(name, e);
	AUTO_FREE char *path = found ? realpath(found, NULL) : NULL;
	AUTO_FREE char *target = xasprintf(SPEC_PROGRAMS "%s", name);

	if (!path)
		return found ? err_set(e, errno, "open %s", found) : -1;
	tree_add(tree, TREE_RO, ROLE_SESSION, path, target);
	return 0;
}

/* An engine that can make no cgroup makes none, and so can leave none behind. */
static int set_up_jail(const struct sandbox *box, struct err *e)
{
	struct mount_attr sealed = { .attr_set = MOUNT_ATTR_RDONLY };
	AUTO_FD int jail = tree_new_root(OCI_JAIL_DIR, e);

	if (jail < 0 || file_make_dirs(AT_FDCWD, OCI_JAIL_ROOTFS, 0755, e) < 0)
		return -1;
	mount_setattr(AT_FDCWD, "/sys/fs/cgroup", AT_RECURSIVE, &sealed, sizeof sealed);
	return host_pids(box) ? 0 : tree_mount_proc("/proc", e);
}

static int enter(void *arg, UNUSED int init, struct err *e)
{
	struct entry *entry = arg;

	if (tree_open(entry->tree, e) < 0 || set_up_jail(entry->box, e) < 0)
		return -1;
	AUTO_FD int root = tree_new_root(OCI_JAIL_ROOTFS, e);

	if (root < 0 || tree_build(entry->tree, root, e) < 0)
		return -1;
	return entry->jail->set_up(entry->box, entry->tree, e);
}

/* A user's file sync could not deliver a file of its copy that another id owned. */
void oci_jail_map_others(const struct sandbox *box, struct oci_jail *jail)
{
	const char *transport = box->plan->transport;
	struct err why;

	if (geteuid() != 0 && transport && strcmp(transport, "synced") == 0) {
		err_set(&why, 0, "they need `--transport served`, and so /dev/fuse");
	} else if (identity_can_map_nobody(box->plan, &why) == 0) {
		jail->who.others = identity_count_others(box->plan);
		jail->who.nobody = true; /* apt needs it, however short the range is. */
		return;
	}
	err_wrap(&why, "`chown` and `apt-get` will fail inside");
	if (box->hooks.notice)
		box->hooks.notice(box->hooks.arg, why.text);
}

int oci_jail_open(struct sandbox *box, struct oci_jail *jail, struct err *e)
{
	AUTO_TREE struct tree tree = { .layers = OCI_JAIL_DIR "/layers" };
	AUTO_FD int held = -1;

	if (add_program(&tree, "bellglass-init", e) < 0 ||
	    (jail->extra && add_program(&tree, jail->extra, e) < 0))
		return -1;
	if (fd_pipe(&held, &jail->lifeline) < 0)
		return err_set(e, errno, "make a pipe");
	tree_add_all(&tree, box->plan);
	if (jail->layered)
		tree_layer_system(&tree);
	if (box->row != &backend_gvisor) /* Which has a /sys of its own. */
		tree_add_processors(&tree);
	tree_prepare(&tree, &jail->who);
	struct namespaces_spec spec = {
		.namespaces = CLONE_NEWNS | (host_pids(box) ? 0 : CLONE_NEWPID),
		.who = jail->user_namespace ? &jail->who : NULL,
		.network = jail->network,
		.stdio = { held, -1 },
		.unlimited = true,
		.argv = (char *[]){ "bellglass-init", "hold", NULL },
		.enter = enter,
		.arg = &(struct entry){ box, jail, &tree },
	};

	return namespaces_start(box, &spec, &jail->holder, e);
}

void oci_jail_close(struct oci_jail *jail)
{
	if (jail->holder.pid > 0)
		fd_drop(&jail->holder.report);
	child_kill(jail->holder.pid);
	fd_drop(&jail->lifeline);
	free(jail->engine);
}

struct command {
	const struct sandbox *box;
	const struct oci_jail *jail;
	const struct oci_jail_job *job;
};

static _Noreturn void become_engine(const struct command *v, int program)
{
	char *env[] = { "PATH=/usr/sbin:/usr/bin:/sbin:/bin", NULL };

	child_exec(v->jail->engine, v->job->argv.items, env);
	/* It may lie where the jail's user cannot look. */
	syscall(SYS_execveat, program, "", v->job->argv.items, env, AT_EMPTY_PATH);
	_exit(126);
}

static int go_in(const struct command *v, struct err *e)
{
	const struct oci_jail *jail = v->jail;
	AUTO_FD int holder = (int)syscall(SYS_pidfd_open, jail->holder.pid, 0);
	int kinds = CLONE_NEWNS | (host_pids(v->box) ? 0 : CLONE_NEWPID) |
		    (jail->user_namespace ? CLONE_NEWUSER : 0) |
		    (jail->network == CAPTURE_OFF ? 0 : CLONE_NEWNET);

	if (holder < 0 || setns(holder, kinds) < 0)
		return err_set(e, errno, "enter the engine's namespaces");
	return jail->user_namespace ? identity_assume(&jail->who, e) : 0;
}

/* Only a child is born into the jail's pid namespace. What it leaves running, the holder adopts. */
static int run_command(void *arg, struct err *e)
{
	const struct command *v = arg;
	const struct oci_jail_job *job = v->job;
	AUTO_FD int program = open(v->jail->engine, O_PATH | O_CLOEXEC);

	if (namespaces_take_stdio(v->box, job->stdio, e) < 0 ||
	    (job->limited && cgroup_add(v->box->cgroup, getpid(), e) < 0) || go_in(v, e) < 0 ||
	    (job->inside && job->inside(job->arg, e) < 0))
		return -1;
	pid_t pid = (pid_t)syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL);

	if (pid == 0)
		become_engine(v, program);
	int status = pid < 0 ? -1 : child_wait(pid, -1);

	if (status < 0)
		return err_set(e, errno, "run %s", v->jail->engine);
	return status ? err_set(e, 0, "%s failed with status %d", v->jail->engine, status) : 0;
}

int oci_jail_run(struct sandbox *box, const struct oci_jail *jail, struct oci_jail_job *job,
		 struct err *e)
{
	AUTO_STRV struct strv options = job->argv;

	job->argv = (struct strv){ 0 };
	strv_add_all(&job->argv, (char *[]){ jail->engine, "--root", OCI_JAIL_STATE, NULL });
	strv_add_all(&job->argv, options.items);
	sandbox_clear_log(box);
	int keep[] = { job->stdio[0], job->stdio[1], job->needs, box->log };
	struct child_work work = { run_command, &(struct command){ box, jail, job }, keep,
				   COUNT(keep), 0 };
	int result = namespaces_run(&work, e);

	strv_free(&job->argv);
	return result < 0 ? sandbox_quote_log(box, e) : 0;
}

static bool numbered(pid_t pid, const char *number, size_t depth)
{
	AUTO_STRV struct strv numbers = { 0 };
	char status[4096];

	program_read(pid, "status", status, sizeof status);
	strv_split(&numbers, program_status(status, "NSpid:").text, "\t");
	return numbers.count > depth && strcmp(numbers.items[depth], number) == 0;
}

pid_t oci_jail_started(const struct oci_jail *jail, struct err *e)
{
	AUTO_PIDS struct pids inside = { 0 };
	char number[16];

	if (!program_read(jail->holder.pid, "root" OCI_JAIL_PID_FILE, number, sizeof number))
		return err_set(e, 0, "%s wrote no pid file", jail->engine);
	if (!numbered(jail->holder.pid, "1", 1))
		return (pid_t)strtol(number, NULL, 10);
	process_tree_descendants(jail->holder.pid, &inside);
	for (size_t i = 0; i < inside.count; i++)
		if (numbered(inside.items[i], number, 1))
			return inside.items[i];
	return err_set(e, 0, "the sandbox ended as soon as %s had started it", jail->engine);
}
