/* The row with a pod for each session. The pod driver does all that takes kubectl. */
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "backends/linux/syscall_filter.h"
#include "backends/plan/vm_options.h"
#include "backends/rows/pod/driver/messages.h"
#include "backends/rows/pod/volumes.h"
#include "backends/rows/vm/disk_sync.h"
#include "backends/sandbox/guest_channel.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

enum { COPY_MS = 600000, DAY_MS = 86400000, DELETE_MS = 10000 };

struct pod {
	struct sandbox *box;
	struct channel *driver;
	struct disk_sync *disk_sync;
	struct strv volumes;
	struct driver_ready *ready;
	struct measured_node node;
	struct err failure;
};

static char *kubectl_home(struct err *e)
{
	return getenv(POD_HOME_VARIABLE) ? xstrdup(getenv(POD_HOME_VARIABLE)) : paths_home(e);
}

/* A kubeconfig can name a program to run, and kubectl reads it again for each new stream. */
static int check_kubeconfig(const struct launch *plan, struct err *e)
{
	AUTO_STRV struct strv paths = { 0 }, writable = { 0 };
	AUTO_FREE char *home = kubectl_home(e);
	const char *given = getenv("KUBECONFIG");

	strv_split(&paths, given ? given : "", ":");
	if (!paths.count && home)
		strv_addf(&paths, "%s/.kube/config", home);
	launch_writable(plan, &writable);
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];

		if (*path != '/')
			return err_set(e, 0, "KUBECONFIG names %s; give its absolute path", path);
		if (!child_out_of_reach(path) || paths_within_any(path, &writable) ||
		    vm_options_writable(plan, path))
			return err_set(e, 0,
				       "an agent can write the kubeconfig %s, and so could have "
				       "kubectl run a program here; move it out of the workspace",
				       path);
	}
	return 0;
}

static int pod_available(const struct launch *plan, struct err *e)
{
	AUTO_FREE char *kubectl = launch_need_program(plan, "kubectl", "kubectl", e);

	return kubectl ? check_kubeconfig(plan, e) : -1;
}

static void fail(struct pod *p, const char *why)
{
	if (*p->failure.text)
		return;
	err_set(&p->failure, 0, "%s", why);
	if (p->box->used)
		err_hint(&p->failure, "to go on in a new pod, run: bellglass resume %s",
			 p->box->plan->name);
	if (p->box->guest_channel)
		guest_channel_fail(p->box, &p->failure);
}

static void on_failed(void *arg, struct message *m)
{
	struct pod *p = arg;
	const struct driver_failed *failed = m->body;

	if (failed->evicted && p->box->guest_channel && !*p->failure.text)
		err_set(&p->box->guest_channel->eviction, 0, "%s", failed->why);
	fail(p, failed->why);
	channel_reply(p->driver, m->call, MESSAGE(done, 0));
}

static void on_closed(void *p, UNUSED const struct err *why)
{
	fail(p, "the process that runs kubectl has died");
}

static void on_ready(void *p, struct message *m)
{
	((struct pod *)p)->ready = mem_take(&m->body);
}

static void on_progress(void *p, struct message *m)
{
	vm_options_progress(((struct pod *)p)->box->plan, ((struct driver_progress *)m->body)->what,
			    0, 0);
}

static void on_notice(void *p, struct message *m)
{
	const struct sandbox_hooks *hooks = &((struct pod *)p)->box->hooks;

	if (hooks->notice)
		hooks->notice(hooks->arg, ((struct driver_notice *)m->body)->text);
}

/* Unlike a helper it has the user's environment, which kubectl's logins need. */
static int start_driver(struct pod *p, struct err *e)
{
	static const struct handler handlers[] = {
		{ driver_ready_layout, on_ready },
		{ driver_failed_layout, on_failed },
		{ driver_progress_layout, on_progress },
		{ driver_notice_layout, on_notice },
		{ 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	AUTO_FREE char *program = paths_program("bellglass-pod", e);
	AUTO_STRV struct strv writable = { 0 }, env = { 0 };
	AUTO_FD int ours = -1, theirs = -1;

	if (!program || fd_pair(&ours, &theirs) < 0)
		return program ? err_set(e, errno, "make a socket pair") : -1;
	launch_writable(p->box->plan, &writable);
	child_environment(&writable, &env);
	if (getenv(POD_HOME_VARIABLE))
		strv_setenv(&env, "HOME", getenv(POD_HOME_VARIABLE));
	pid_t pid = child_fork("bellglass-pod", &theirs, 1, e);

	if (pid == 0)
		_exit(dup2(theirs, JAILED_SOCKET) < 0 || fcntl(JAILED_SOCKET, F_SETFD, 0) < 0
			      ? 125
			      : child_exec(program, (char *[]){ "bellglass-pod", NULL },
					   env.items));
	if (pid < 0)
		return -1;
	p->box->pid = pid;
	p->driver = channel_new(fd_take(&ours), &owner, p);
	return 0;
}

/* Returns the tunnel's end. */
static int open_gate(struct sandbox *box)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
		return -1;
	listeners_add(&box->listeners, LISTENER_HANDED, pair[0]);
	return pair[1];
}

static void order_pod(struct pod *p, struct driver_setup *order, const struct strv *files)
{
	const struct launch *plan = p->box->plan;
	const struct pod_options *o = plan->pod;
	struct account inside = backend_account(p->box->row);
	AUTO_FREE char *kubectl = launch_find_program(plan, "kubectl");
	struct pod_port ports[POD_PORTS_MAX];

	for (size_t i = 0; i < o->port_count; i++)
		ports[i].number = o->ports[i];
	struct driver_setup whole = {
		{ plan->name, o->image, o->runtime_class, inside.uid, inside.gid,
		  plan->limits.memory, plan->limits.millicores, o->start_ms, o->linger_ms,
		  p->volumes, *files },
		{ plan->network, ports, o->port_count },
		kubectl,
		o->context,
		o->namespace,
		o->user_namespace,
		order->guest,
		order->files,
		order->gate,
	};

	channel_send(p->driver, MESSAGE_AT(driver_setup, &whole));
}

/* Returns the supervisor's end of the guest channel. The files set out while the pod is made. */
static int connect_pod(struct pod *p, struct err *e)
{
	__attribute__((cleanup(setup_free))) struct machine_setup copied = { 0 };
	AUTO_FD int guest = -1, far_guest = -1, files = -1, far_files = -1;
	AUTO_FD int gate = p->box->plan->network ? open_gate(p->box) : -1;
	AUTO_STRV struct strv texts = { 0 };

	if ((p->box->plan->network && gate < 0) || fd_pair(&guest, &far_guest) < 0 ||
	    fd_pair(&files, &far_files) < 0)
		return err_set(e, errno, "make a socket pair");
	if (volumes_plan(p->box->plan, &copied, &p->volumes, &texts, e) < 0 ||
	    start_driver(p, e) < 0)
		return -1;
	order_pod(p,
		  &(struct driver_setup){
			  .guest = { far_guest }, .files = { far_files }, .gate = { gate } },
		  &texts);
	if (!(p->disk_sync = disk_sync_start(p->box, &copied, fd_take(&files), -1, e)))
		return -1;
	disk_sync_send(p->disk_sync, BARRIER_THAW);
	return fd_take(&guest);
}

/* The host cannot look into the image, so the plan has had a usual PATH in place of its own. */
static void add_image_variables(struct strv *env, const struct strv *theirs)
{
	static const char *const passing[] = { "KUBERNETES_", "SHLVL=", "OLDPWD=", "_=" };
	const char *path = strv_getenv(env, "PATH"), *own = strv_getenv(theirs, "PATH");
	const char *usual = path ? strstr(path, LAUNCH_USUAL_PATH) : NULL;
	AUTO_FREE char *merged = usual && own ? xasprintf("%.*s%s%s", (int)(usual - path), path,
							  own, usual + strlen(LAUNCH_USUAL_PATH))
					      : NULL;

	if (merged)
		strv_setenv(env, "PATH", merged);
	for (size_t i = 0; i < theirs->count; i++) {
		const char *item = theirs->items[i];
		AUTO_FREE char *name = xstrndup(item, strcspn(item, "="));
		bool wanted = strchr(item, '=') && !strv_getenv(env, name);

		for (size_t k = 0; k < COUNT(passing); k++)
			wanted &= !text_starts(item, passing[k]);
		if (wanted)
			strv_add(env, item);
	}
}

/* The top of a volume belongs to root, and git would not work in a repository there. */
static void trust_volumes(struct pod *p)
{
	struct strv *env = &p->box->env;
	const char *given = strv_getenv(env, "GIT_CONFIG_COUNT");
	long count = given ? strtol(given, NULL, 10) : 0;
	const struct launch *plan = p->box->plan;

	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++) {
		if (m->role < ROLE_WORKSPACE || !strv_has(&p->volumes, m->target))
			continue;
		AUTO_FREE char *total = xasprintf("%ld", count + 1);

		strv_addf(env, "GIT_CONFIG_KEY_%ld=safe.directory", count);
		strv_addf(env, "GIT_CONFIG_VALUE_%ld=%s", count++, m->target);
		strv_setenv(env, "GIT_CONFIG_COUNT", total);
	}
}

static void take_findings(struct pod *p)
{
	const struct driver_ready *ready = p->ready;
	const struct pod_options *o = p->box->plan->pod;
	struct measured_node *node = &p->node;

	*node = (struct measured_node){ .since_ms = ready->since_ms, .network = ready->evidence };
	for (; node->attempt_count < ready->attempt_count; node->attempt_count++) {
		const struct driver_attempt *a = &ready->attempts[node->attempt_count];

		node->attempts[node->attempt_count] =
			(struct measured_attempt){ driver_target_name(a->target), a->address,
						   a->blocked ? "blocked" : "absent" };
	}
	if (o->placed)
		o->placed(o->arg, ready->context, ready->namespace);
	p->box->node = node;
	p->box->engine = xstrdup(ready->engine);
	add_image_variables(&p->box->env, &ready->env);
	trust_volumes(p);
}

/* The cluster's reason says more than that the guest has stopped. */
static int explain(struct pod *p, struct err *e)
{
	channel_pump(p->driver, 0);
	if (*p->failure.text)
		*e = p->failure;
	return -1;
}

static int check_plan(const struct launch *plan, struct err *e)
{
	if (!plan->pod || !plan->pod->image)
		return err_set(
			e, 0,
			"a pod needs an image that the cluster can pull; give --image, or set "
			"kubernetes.image");
	if (plan->limits.pids || plan->limits.io)
		return err_set(e, 0, "only the cluster can limit a pod's %s; leave out --%s",
			       plan->limits.pids ? "processes" : "disk traffic",
			       plan->limits.pids ? "pids" : "io");
	return pod_available(plan, e);
}

static int pod_start(struct sandbox *box, struct err *e)
{
	struct pod *p = box->state = xcalloc(1, sizeof *p);

	p->box = box;
	AUTO_FD int guest = check_plan(box->plan, e) < 0 ? -1 : connect_pod(p, e);

	if (guest < 0 || syscall_filter_confining(0, 0, &box->filter, e) < 0)
		return -1;
	while (!p->ready && !*p->failure.text)
		channel_pump(p->driver, -1);
	if (!p->ready || disk_sync_wait(p->disk_sync, (int)box->plan->pod->start_ms, DAY_MS,
					"copying files into the pod", e) < 0)
		return explain(p, e);
	take_findings(p);
	box->boot_ms = (int)box->plan->pod->start_ms;
	guest_channel_attach(box, fcntl(guest, F_DUPFD_CLOEXEC, 3),
			     fcntl(guest, F_DUPFD_CLOEXEC, 3));
	channel_attach(p->driver, box->loop);
	return 0;
}

static int pass_barrier(struct pod *p, enum barrier_kind kind, struct err *e)
{
	disk_sync_send(p->disk_sync, kind);
	return disk_sync_wait(p->disk_sync, GUEST_CHANNEL_PATIENCE_MS, COPY_MS, NULL, e);
}

/* An error with no code has ended the session, and so has been told. */
static void fetch_last_changes(struct pod *p)
{
	const struct sandbox_hooks *hooks = &p->box->hooks;
	struct err e;

	if (!p->box->used || pass_barrier(p, BARRIER_FREEZE, &e) == 0 || !e.code || !hooks->notice)
		return;
	err_wrap(&e, "the pod's last changes may be missing");
	hooks->notice(hooks->arg, e.text);
}

static void pod_stop(struct sandbox *box)
{
	AUTO_FREE struct pod *p = box->state;

	if (!p)
		return;
	fetch_last_changes(p);
	channel_free(p->driver);
	disk_sync_stop(p->disk_sync);
	/* With the cluster out of reach, it is left to go on trying. */
	if (box->pid > 0)
		child_wait(box->pid, DELETE_MS);
	message_free(p->ready);
	strv_free(&p->volumes);
}

static void pod_thaw(struct sandbox *box)
{
	disk_sync_send(((struct pod *)box->state)->disk_sync, BARRIER_THAW);
}

static int pod_freeze(struct sandbox *box, struct err *e)
{
	if (pass_barrier(box->state, BARRIER_FREEZE, e) == 0)
		return 0;
	pod_thaw(box);
	return -1;
}

static void pod_settle(struct sandbox *box)
{
	struct err e;

	box->guest_channel->away =
		pass_barrier(box->state, BARRIER_SETTLE, &e) < 0 && e.code == ETIMEDOUT;
}

const struct backend_ops backend_kubernetes = {
	.name = "kubernetes",
	.summary = "a pod in your cluster, through kubectl",
	.contains = true,
	.copies = true,
	.elsewhere = true,
	.takes_image = true,
	.own_limits = LIMIT_MEMORY | LIMIT_CPUS | LIMIT_PIDS | LIMIT_IO,
	.available = pod_available,
	.start = pod_start,
	.stop = pod_stop,
	.freeze = pod_freeze,
	.thaw = pod_thaw,
	.settle = pod_settle,
};
