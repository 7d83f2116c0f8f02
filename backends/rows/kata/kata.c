/* The row kata: Kata's shim under a containerd that is the session's own, driven by ctr. */
#include "backends/rows/kata/kata.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "backends/plan/vm_options.h"
#include "backends/rows/vm/processor.h"
#include "backends/sandbox/freezer.h"
#include "backends/sandbox/guest_channel.h"
#include "backends/sandbox/namespaces.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"

#define SOCKET "/run/containerd/containerd.sock"
enum { BOOT_MS = 60000, SWEEP_MS = 15000 };

static void kata_free(struct kata *k)
{
	char *texts[] = { k->containerd, k->ctr, k->shim, k->init, k->id, k->served, k->version };

	for (size_t i = 0; i < COUNT(texts); i++)
		free(texts[i]);
	kata_config_free(&k->config);
}

static int find_parts(struct kata *k, const struct launch *plan, struct err *e)
{
	if (processor_supported(e) < 0)
		return -1;
	if (!(k->shim = launch_find_program(plan, "containerd-shim-kata-v2")))
		return err_set(e, 0,
			       "Kata is not installed; unpack a release of "
			       "kata-containers/kata-containers and put its "
			       "containerd-shim-kata-v2, from /opt/kata/runtime-rs/bin, on PATH");
	k->containerd = launch_find_program(plan, "containerd");
	k->ctr = launch_find_program(plan, "ctr");
	if (!k->containerd || !k->ctr) {
		err_set(e, 0, "containerd and its ctr are not installed");
		return err_install(e, "containerd");
	}
	if (geteuid() != 0)
		return err_set(e, 0,
			       "it runs containerd as root; use sudo, or --row qemu-virtiofs");
	if (processor_kvm(e) < 0)
		return err_hint(e, "the row qemu-virtiofs works without");
	k->runtime = kata_runtime_of(k->shim, &k->version, e);
	return k->runtime ? kata_config_read(plan, k->runtime, &k->config, e) : -1;
}

static int available(const struct launch *plan, struct err *e)
{
	__attribute__((cleanup(kata_free))) struct kata k = { 0 };

	return find_parts(&k, plan, e);
}

static void list_cgroups(const struct kata *k, struct strv *out)
{
	glob_t found = { 0 };

	glob("/sys/fs/cgroup/{,*/}cgroup.procs", GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		AUTO_FREE char *top = paths_parent(found.gl_pathv[i]);

		strv_addf(out, "%s/%s%s", top, k->runtime->cgroup, k->id);
	}
	globfree(&found);
}

/* Kata makes cgroups, and removes them only if it is stopped in good order. */
static int start_sweeper(struct kata *k, struct err *e)
{
	AUTO_STRV struct strv argv = { 0 };
	AUTO_FD int held = -1;
	struct namespaces child = { 0 };

	if (fd_pipe(&held, &k->lifeline) < 0)
		return err_set(e, errno, "make a pipe");
	strv_split(&argv, "bellglass-init sweep", " ");
	list_cgroups(k, &argv);
	struct namespaces_spec spec = {
		.stdio = { held, -1 }, .outlives = true, .unlimited = true, .argv = argv.items
	};
	int started = namespaces_start(k->box, &spec, &child, e);

	k->sweeper = child.pid;
	return started < 0 ? -1 : namespaces_finish(k->box, &child, e);
}

static int start_containerd(const struct kata *k, struct err *e)
{
	char *argv[] = { k->containerd, "--log-level=fatal",
			 "--config=" KATA_DIR "/containerd.toml", NULL };
	AUTO_FREE char *path = xasprintf("/proc/%d/root" SOCKET, k->engine_jail.pid);
	int64_t deadline = clock_ms() + k->box->boot_ms;

	if (engine_jail_run(&k->engine_jail, argv, NULL, 0, e) < 0)
		return -1;
	for (; access(path, F_OK) < 0; poll(NULL, 0, 10)) {
		AUTO_PIDS struct pids running = { 0 };

		process_tree_descendants(k->engine_jail.pid, &running);
		if (!running.count || !clock_left(deadline)) {
			err_set(e, 0, "containerd did not start");
			return sandbox_quote_log(k->box, e);
		}
	}
	return 0;
}

/* The container's standard streams are the guest channel. Its first answer says that it runs. */
static int start_container(const struct kata *k, struct err *e)
{
	static char script[] =
		"exec \"$0\" --connect-timeout=1h run --runtime=io.containerd.kata.v2 "
		"--config=" KATA_DIR "/config.json \"$1\" <&3 >&3 3>&-";
	char *argv[] = { "/bin/sh", "-c", script, k->ctr, k->id, NULL };
	AUTO_FD int ours = -1, theirs = -1;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	if (engine_jail_run(&k->engine_jail, argv, &theirs, 1, e) < 0)
		return -1;
	fd_drop(&theirs);
	int out = fcntl(ours, F_DUPFD_CLOEXEC, 3);

	guest_channel_attach(k->box, fd_take(&ours), out);
	AUTO_MESSAGE void *reply = guest_channel_await(k->box, MESSAGE(guest_inspect, 0),
						       guest_findings_layout, k->box->boot_ms, e);

	return reply ? 0 : -1;
}

/* It is the hypervisor whose privilege is measured. */
static int find_hypervisor(const struct kata *k, struct err *e)
{
	AUTO_PIDS struct pids all = { 0 };
	struct stat wanted, st;

	process_tree_descendants(k->engine_jail.pid, &all);
	for (size_t i = 0; i < all.count && stat(k->config.program, &wanted) == 0; i++) {
		AUTO_FREE char *exe = xasprintf("/proc/%d/exe", all.items[i]);

		if (stat(exe, &st) == 0 && st.st_dev == wanted.st_dev &&
		    st.st_ino == wanted.st_ino) {
			k->box->subject = all.items[i];
			return 0;
		}
	}
	return err_set(e, 0, "the hypervisor that %s names, %s, is not running", k->config.path,
		       k->config.program);
}

static int start(struct sandbox *box, struct err *e)
{
	const struct launch *plan = box->plan;
	struct kata *k = box->state = xcalloc(1, sizeof *k);
	/* The Rust shim ends each error with a backtrace, which would be all that is quoted. */
	char *env[] = { "PATH=" KATA_DIR "/bin:/usr/sbin:/usr/bin:/sbin:/bin",
			"KATA_CONF_FILE=" KATA_CONFIG, "RUST_LIB_BACKTRACE=0", NULL };
	struct engine_jail_spec spec = { .network = capture_mode_for(plan, CAPTURE_GUEST),
					 .set_up = kata_set_up,
					 .env = env,
					 .arg = k };

	*k = (struct kata){ .box = box,
			    .who = identity_choose((struct account){ 0 }),
			    .lifeline = -1,
			    .syslog = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0),
			    .id = xasprintf("bellglass-%d-%x", getpid(), (unsigned)clock_ms()) };
	box->boot_ms = vm_options_of(plan)->boot_ms ? (int)vm_options_of(plan)->boot_ms : BOOT_MS;
	if (plan->limits.io || plan->limits.pids || plan->limits.millicores % 1000)
		return err_set(e, 0,
			       "Kata enforces neither --io nor --pids, and only whole --cpus; "
			       "the row qemu-virtiofs takes the first two");
	if (find_parts(k, plan, e) < 0 || !k->runtime ||
	    !(k->init = paths_program("bellglass-init", e)))
		return -1;
	box->engine = xasprintf("Kata %.20s (%s) through containerd, hypervisor %.40s (%.80s), KVM",
				k->version, k->runtime->name, k->config.hypervisor,
				paths_last(k->config.program));
	vm_options_progress(plan, "booting the guest", 0, 0);
	if (start_sweeper(k, e) < 0 || engine_jail_start(box, &spec, &k->engine_jail, e) < 0 ||
	    start_containerd(k, e) < 0 || start_container(k, e) < 0 || find_hypervisor(k, e) < 0)
		return -1;
	box->pid = k->engine_jail.pid;
	return kata_show_files(k, e);
}

static void stop(struct sandbox *box)
{
	struct kata *k = box->state;

	if (!k)
		return;
	engine_jail_stop(&k->engine_jail);
	fd_drop(&k->lifeline);
	if (k->sweeper > 0 && child_wait(k->sweeper, SWEEP_MS) < 0)
		child_kill(k->sweeper);
	fd_drop(&k->syslog);
	kata_free(k);
	free(k);
}

const struct backend_ops backend_kata = {
	.name = "kata",
	.summary = "Kata Containers through containerd, as root, with the workspace shared by "
		   "virtio-fs",
	.contains = true,
	.root_inside = true,
	.takes_image = true,
	.own_limits = LIMIT_MEMORY | LIMIT_CPUS | LIMIT_PIDS | LIMIT_IO,
	.available = available,
	.start = start,
	.stop = stop,
	.freeze = freezer_trace,
	.thaw = freezer_thaw,
};
