/* The gVisor row. Saving ends a run of runsc, so one session may see several, numbered from 1. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

#include "backends/linux/machine.h"
#include "backends/linux/program.h"
#include "backends/linux/syscall_filter.h"
#include "backends/rows/oci/gvisor.h"
#include "backends/rows/oci/spec.h"
#include "backends/sandbox/guest_channel.h"
#include "backends/sandbox/saved.h"
#include "base/clock.h"
#include "base/coroutine.h"
#include "base/fd.h"
#include "base/mem.h"

#define STATX_SHIM "bellglass-statx.so"
#define FIRST_TO_SAVE_TCP "20240729"

enum { HANG_UP_MS = 5000, HANG_UP_STEP_MS = 5 };
enum tcp_counter { TCP_CONNECTED = 9, TCP_SEGMENTS_IN = 10 }; /* Columns of /proc/net/snmp. */

struct gvisor {
	struct oci_jail jail;
	struct runsc_features has;
	unsigned run, runs; /* The present run's number; how many there have been. */
	bool paused, host_sockets, keeps_layer;
	int saved; /* While no run is alive, the directory to restore at the thaw; or -1. */
	time_t began;
	json_t *programs; /* Those that were mapped at the last save, as saved_depend has them. */
};

/* A run to start, or a command for one. */
struct order {
	const struct gvisor *g;
	bool starts;
	int image; /* A checkpoint's directory, or -1. */
};

static int gvisor_available(const struct launch *plan, struct err *e)
{
	AUTO_FREE char *engine = launch_need_program(plan, "runsc", "runsc", e);
	struct runsc_features has = { 0 };

	if (!engine || namespaces_available(e) < 0 || runsc_features(engine, &has, e) < 0)
		return -1;
	return has.directfs ? 0 : identity_can_map_nobody(plan, e);
}

static void add_flags(const struct gvisor *g, struct strv *argv)
{
	static const char *const networks[] = {
		[CAPTURE_OFF] = "host", [CAPTURE_NONE] = "none", [CAPTURE_GUEST] = "sandbox"
	};

	strv_add(argv, "--ignore-cgroups");
	strv_addf(argv, "--overlay2=%s", g->keeps_layer ? "none" : "root:memory");
	strv_addf(argv, "--network=%s", networks[g->jail.network]);
	if (g->has.directfs)
		strv_addf(argv, "--directfs=%s", g->jail.who.nobody ? "false" : "true");
	if (g->has.disconnects)
		strv_add(argv, "--net-disconnect-ok");
	if (g->host_sockets)
		strv_add(argv, "--host-uds=open");
}

/* The jail's user may have no way to the directory, so it is the one that it starts in. */
static int prepare_inside(void *arg, struct err *e)
{
	const struct order *o = arg;

	if (o->starts && o->g->jail.network == CAPTURE_GUEST && gvisor_address(e) < 0)
		return -1;
	unlink(OCI_JAIL_PID_FILE);
	if (o->image >= 0 && fchdir(o->image) < 0)
		return err_set(e, errno, "enter the checkpoint's directory");
	return 0;
}

static int command(struct sandbox *box, const char *words, unsigned run, struct order *o,
		   const int stdio[2], struct err *e)
{
	struct gvisor *g = box->state;
	struct oci_jail_job job = { .stdio = { stdio[0], stdio[1] },
				    .limited = o->starts,
				    .needs = o->image,
				    .inside = prepare_inside,
				    .arg = o };

	o->g = g;
	add_flags(g, &job.argv);
	strv_split(&job.argv, words, " ");
	if (o->image >= 0)
		strv_add(&job.argv, "--image-path=/proc/self/cwd");
	strv_addf(&job.argv, "bellglass-%d-%u.", getpid(), run);
	return oci_jail_run(box, &g->jail, &job, e);
}

static int tell(struct sandbox *box, const char *words, unsigned run, int image, struct err *e)
{
	return command(box, words, run, &(struct order){ .image = image }, (int[]){ -1, -1 }, e);
}

/* Pipes, because gVisor cannot save a socket of the host's. */
static int begin_run(struct sandbox *box, int image, struct err *e)
{
	struct gvisor *g = box->state;
	AUTO_FD int in = -1, out = -1, their_in = -1, their_out = -1;
	AUTO_FREE char *words =
		xasprintf("%s --detach --bundle " OCI_JAIL_BUNDLE " --pid-file " OCI_JAIL_PID_FILE,
			  image < 0 ? "run" : "restore");

	if (fd_pipe(&their_in, &out) < 0 || fd_pipe(&in, &their_out) < 0)
		return err_set(e, errno, "make a pipe");
	if (command(box, words, ++g->runs, &(struct order){ .starts = true, .image = image },
		    (int[]){ their_in, their_out }, e) < 0)
		return -1;
	pid_t sentry = oci_jail_started(&g->jail, e);

	if (sentry < 0)
		return sandbox_quote_log(box, e);
	box->subject = sentry;
	g->run = g->runs;
	g->paused = false;
	guest_channel_attach(box, fd_take(&in), fd_take(&out));
	return 0;
}

/* A program built with AddressSanitizer would refuse to start behind a preloaded library. */
static void preload_shim(struct strv *env)
{
	const char *given = strv_getenv(env, "ASAN_OPTIONS");
	AUTO_FREE char *options = xasprintf("verify_asan_link_order=0:%s", given ? given : "");

	strv_setenv(env, "LD_PRELOAD", SPEC_PROGRAMS STATX_SHIM);
	strv_setenv(env, "ASAN_OPTIONS", options);
}

static unsigned allowed_calls(const struct launch *plan)
{
	unsigned files =
		launch_writes_unguarded(plan) ? 0 : SYSCALL_FILTER_SETID | SYSCALL_FILTER_DEVICES;

	/* The Sentry exempts the root of any user namespace from the limit on processes. */
	return files | (plan->limits.pids ? 0 : SYSCALL_FILTER_NESTING);
}

/* runsc is the jail's user, who for root is not the directory's owner. */
static int lend(const struct gvisor *g, int dir, struct err *e)
{
	struct account to = g->jail.who.host;

	if (g->jail.who.privileged && fchownat(dir, "", to.uid, to.gid, AT_EMPTY_PATH) < 0)
		return err_set(e, errno, "hand the checkpoint's directory to runsc");
	return 0;
}

/* A restored run does not wait to be resumed, so it begins at the thaw. */
static int await_thaw(struct sandbox *box, struct err *e)
{
	struct gvisor *g = box->state;

	if (saved_check(box, e) < 0 || lend(g, box->plan->saved->memory, e) < 0)
		return -1;
	g->saved = fcntl(box->plan->saved->memory, F_DUPFD_CLOEXEC, 3);
	return g->saved < 0 ? err_set(e, errno, "keep the checkpoint's directory") : 0;
}

static int gvisor_start(struct sandbox *box, struct err *e)
{
	struct gvisor *g = box->state = xcalloc(1, sizeof *g);
	struct err no_second_id;

	g->saved = -1;
	g->began = time(NULL);
	g->host_sockets = box->plan->weaken & WEAKEN_DOCKER_SOCKET;
	g->jail = (struct oci_jail){
		.engine = launch_need_program(box->plan, "runsc", "runsc", e),
		.who = identity_choose(backend_account(box->row)),
		.user_namespace = true,
		.network = capture_mode_for(box->plan, CAPTURE_GUEST),
		.extra = STATX_SHIM,
		.set_up = gvisor_set_up,
		.lifeline = -1,
	};
	g->jail.who.nobody = identity_can_map_nobody(box->plan, &no_second_id) == 0;
	g->keeps_layer = box->plan->layer != NULL;
	if (g->keeps_layer)
		oci_jail_map_others(box, &g->jail);
	if (!g->jail.engine || oci_jail_open(box, &g->jail, e) < 0 ||
	    syscall_filter_confining(allowed_calls(box->plan), 0, &box->filter, e) < 0 ||
	    runsc_features(g->jail.engine, &g->has, e) < 0 ||
	    namespaces_finish(box, &g->jail.holder, e) < 0)
		return -1;
	if (!g->jail.who.nobody && !g->has.directfs) {
		*e = no_second_id;
		return -1;
	}
	/* statx was mended in the release before the one that brought directfs. */
	if (!g->has.directfs && !strv_getenv(&box->env, "LD_PRELOAD"))
		preload_shim(&box->env);
	box->engine = xstrdup("runsc");
	box->pid = g->jail.holder.pid;
	box->who = g->jail.who;
	box->served = (struct served_tree){ box->pid, OCI_JAIL_ROOTFS, GVISOR_SHOWN, "" };
	return box->plan->saved ? await_thaw(box, e) : begin_run(box, -1, e);
}

static void gvisor_stop(struct sandbox *box)
{
	struct gvisor *g = box->state;

	if (!g)
		return;
	oci_jail_close(&g->jail);
	fd_drop(&g->saved);
	json_decref(g->programs);
	free(g);
}

static int gvisor_freeze(struct sandbox *box, struct err *e)
{
	struct gvisor *g = box->state;

	g->paused = tell(box, "pause", g->run, -1, e) == 0;
	return g->paused ? 0 : -1;
}

static void gvisor_thaw(struct sandbox *box)
{
	struct gvisor *g = box->state;
	AUTO_FD int saved = fd_take(&g->saved);
	struct err e;

	if (saved >= 0 ? begin_run(box, saved, &e) < 0
		       : g->paused && tell(box, "resume", g->run, -1, &e) < 0)
		guest_channel_fail(box, &e);
	g->paused = false;
}

/* Whether that counter of the gate's side is other than 0. */
static bool counts_tcp(const struct gvisor *g, enum tcp_counter which)
{
	AUTO_STRV struct strv counters = { 0 };
	char text[4096];

	program_read(g->jail.holder.pid, "net/snmp", text, sizeof text);
	const char *names = strstr(text, "Tcp:");
	const char *values = names ? strstr(names + 1, "Tcp:") : NULL;

	strv_split(&counters, values ? values : "", " \n");
	return counters.count <= which || strcmp(counters.items[which], "0") != 0;
}

static int check_network(const struct gvisor *g, struct err *e)
{
	if (g->jail.network == CAPTURE_OFF)
		return err_set(e, 0, "gVisor cannot save a sandbox that is on the host's network");
	if (!g->has.disconnects && counts_tcp(g, TCP_SEGMENTS_IN))
		return err_set(
			e, 0,
			"this runsc would stop the sandbox if it were saved after using TCP; "
			"that needs runsc " FIRST_TO_SAVE_TCP " or later");
	return 0;
}

/* A restored process maps its code by path, and must find the same there. */
static int note_programs(struct sandbox *box, const char *mapped, struct err *e)
{
	struct gvisor *g = box->state;
	AUTO_STRV struct strv paths = { 0 };

	json_decref(g->programs);
	g->programs = json_object();
	strv_split(&paths, mapped, "\n");
	for (size_t i = 0; i < paths.count; i++)
		if (saved_depend_inside(box, g->programs, paths.items[i], g->began, e) < 0)
			return err_wrap(e, "gVisor cannot save");
	return 0;
}

/* A save that fails takes the sandbox with it, so each known cause is looked for first. */
static int gvisor_can_save(struct sandbox *box, struct err *e)
{
	struct guest_question questions[] = { { INSPECT_UNLINKED, "" }, { INSPECT_MAPPED, "" } };
	struct machine_memory host = machine_memory();

	if (check_network(box->state, e) < 0)
		return -1;
	if (sandbox_usage(box).memory > host.spare)
		return err_set(e, 0, "this machine has too little free memory for a copy of it");
	AUTO_MESSAGE struct guest_findings *found =
		guest_channel_await(box, MESSAGE(guest_inspect, questions, COUNT(questions)),
				    guest_findings_layout, GUEST_CHANNEL_PATIENCE_MS, e);

	if (!found)
		return -1;
	if (found->count != COUNT(questions))
		return err_set(e, 0, "the sandbox's answer is malformed");
	if (*found->items->text)
		return err_set(e, 0, "gVisor cannot save while a deleted file is in use: %.300s",
			       found->items->text);
	return note_programs(box, found->items[1].text, e);
}

static void gvisor_depends(const struct sandbox *box, json_t *out)
{
	const struct gvisor *g = box->state;

	saved_depend(out, "runsc", g->jail.engine);
	js_set_bool(out, "who holds the image's writable layer", g->keeps_layer);
	js_set_bool(out, "your range of subordinate ids", g->jail.who.nobody);
	json_object_update(out, g->programs);
}

/* A Sentry that lingered would reset the next one's connections. Its gofer ends with it. */
static void end_run(int sentry)
{
	syscall(SYS_pidfd_send_signal, sentry, SIGKILL, NULL, 0);
}

/*
 * gVisor resets a live connection while it writes the image, which tears the ready list of an epoll
 * that watches it. After a restore, that epoll would report the socket for ever, even once closed.
 */
static int hang_up(const struct gvisor *g, const struct saved *to, struct err *e)
{
	int64_t deadline = clock_ms() + HANG_UP_MS;

	while (to->hang_up && counts_tcp(g, TCP_CONNECTED)) {
		if (!clock_left(deadline))
			return err_set(e, ETIMEDOUT, "close its connections");
		to->hang_up(to->arg);
		coroutine_sleep(HANG_UP_STEP_MS);
	}
	return 0;
}

static int gvisor_save(struct sandbox *box, const struct saved *to, struct err *e)
{
	struct gvisor *g = box->state;
	int dir = to->memory;
	AUTO_FD int sentry = (int)syscall(SYS_pidfd_open, box->subject, 0);

	if (check_network(g, e) < 0 || hang_up(g, to, e) < 0 || lend(g, dir, e) < 0 ||
	    tell(box, "checkpoint", g->run, dir, e) < 0)
		return -1;
	end_run(sentry);
	g->saved = fcntl(dir, F_DUPFD_CLOEXEC, 3);
	return 0;
}

/* The present run is ended only once the saved one is up, so a bad image costs nothing. */
static int gvisor_restore(struct sandbox *box, const struct saved *from, struct err *e)
{
	struct gvisor *g = box->state;
	AUTO_FD int before = (int)syscall(SYS_pidfd_open, box->subject, 0);
	unsigned failed = g->runs + 1;
	struct err ignored;

	if (lend(g, from->memory, e) < 0 || begin_run(box, from->memory, e) < 0) {
		tell(box, "delete --force", failed, -1, &ignored);
		return -1;
	}
	if (g->saved < 0)
		end_run(before);
	fd_drop(&g->saved);
	return 0;
}

const struct backend_ops backend_gvisor = {
	.name = "gvisor",
	.summary = "runsc: a kernel in user space, with its own network stack",
	.contains = true,
	.root_inside = true,
	.nests = true,
	.takes_image = true,
	.keeps_layer = true,
	.weakens = WEAKEN_HOST_NETWORK | WEAKEN_HOME | WEAKEN_DOCKER_SOCKET,
	.own_limits = LIMIT_PIDS,
	.cgroup_limits = LIMIT_MEMORY,
	.memory_used = gvisor_memory_used,
	.available = gvisor_available,
	.start = gvisor_start,
	.stop = gvisor_stop,
	.freeze = gvisor_freeze,
	.thaw = gvisor_thaw,
	.can_save = gvisor_can_save,
	.save = gvisor_save,
	.restore = gvisor_restore,
	.depends = gvisor_depends,
};
