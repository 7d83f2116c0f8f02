/* bellglass-pod: makes a session's pod through kubectl, keeps a stream to it, and deletes it. */
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "backends/rows/pod/driver/private.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"

enum { OWN_WAITS = 4, HEARD_MS = 3000, ANSWER_MS = 30000, ENDING_MS = 1000, CHECK_MS = 60000 };

void driver_notice(struct driver *d, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);
	channel_send(d->supervisor, MESSAGE(driver_notice, text));
}

void driver_progress(struct driver *d, const char *what)
{
	channel_send(d->supervisor, MESSAGE(driver_progress, what));
}

int driver_time_left(const struct driver *d)
{
	return clock_left(d->began + d->setup->plan.start_ms);
}

/* The end of the link ends the pod at once. Deleting it alone would wait out its grace period. */
static _Noreturn void finish(struct driver *d)
{
	exec_stream_end(d);
	pod_job_delete(d);
	for (int64_t end = clock_ms() + ENDING_MS;
	     d->to_tunnel && d->joined && !d->dropped && clock_left(end);)
		channel_pump(d->to_tunnel, clock_left(end));
	_exit(0);
}

static struct pollfd input_of(const struct channel *c)
{
	return (struct pollfd){ c ? channel_fd(c) : -1, POLLIN, 0 };
}

void driver_wait(struct driver *d, struct pollfd *fds, size_t count, int timeout_ms)
{
	int due = exec_stream_tend(d);
	struct pollfd all[OWN_WAITS + DRIVER_WAITS_MAX] = { input_of(d->supervisor),
							    input_of(d->to_tunnel),
							    input_of(d->to_pod),
							    kubectl_poll(&d->exec) };

	for (size_t i = 0; i < count; i++)
		all[OWN_WAITS + i] = fds[i];
	poll(all, OWN_WAITS + count,
	     due >= 0 && (timeout_ms < 0 || due < timeout_ms) ? due : timeout_ms);
	for (size_t i = 0; i < count; i++)
		fds[i] = all[OWN_WAITS + i];
	if (all[1].revents)
		channel_pump(d->to_tunnel, 0);
	if (all[2].revents)
		channel_pump(d->to_pod, 0);
	if (all[0].revents)
		channel_pump(d->supervisor, 0);
	if (d->over)
		finish(d);
}

void driver_pause(struct driver *d, int ms)
{
	for (int64_t end = clock_ms() + ms; clock_left(end);)
		driver_wait(d, NULL, 0, clock_left(end));
}

struct answer {
	bool came;
	void *body;
	struct err why;
};

static void on_answer(void *arg, struct message *reply, const struct err *why)
{
	struct answer *a = arg;

	a->came = true;
	if (reply)
		a->body = mem_take(&reply->body);
	else
		a->why = *why;
}

void *driver_ask(struct driver *d, struct message m, layout_fn *reply, struct err *e)
{
	struct answer a = { .came = !d->to_pod, .why = { EPIPE, "it has hung up" } };

	if (d->to_pod)
		channel_call(d->to_pod, m, reply, MAX(driver_time_left(d), ANSWER_MS), on_answer,
			     &a);
	while (!a.came)
		driver_wait(d, NULL, 0, -1);
	if (!a.body) {
		*e = a.why;
		err_wrap(e, "the pod's init");
	}
	return a.body;
}

static void on_heard(void *d, UNUSED struct message *reply, UNUSED const struct err *why)
{
	((struct driver *)d)->heard_end = true;
}

void driver_report(struct driver *d, const struct err *why)
{
	if (!d->told_end)
		channel_call(d->supervisor, MESSAGE(driver_failed, why->text, d->evicted),
			     done_layout, HEARD_MS, on_heard, d);
	d->told_end = true;
}

/* The streams end only once the supervisor knows why, or it would give a reason of its own. */
void driver_fail(struct driver *d, const struct err *why)
{
	d->streaming = false;
	driver_report(d, why);
	while (!d->heard_end && !d->over)
		channel_pump(d->supervisor, -1);
	finish(d);
}

static char *describe_engine(const struct driver *d)
{
	const json_t *spec = json_object_get(d->pod, "spec");
	const char *class = js_str(spec, "runtimeClassName", NULL);

	return xasprintf("pod %s/%s on node %s%s%s", d->namespace ? d->namespace : "",
			 driver_pod_name(d), js_str(spec, "nodeName", "?"),
			 class ? ", RuntimeClass " : "", class ? class : "");
}

/* Kubernetes gives whole seconds. */
static int64_t start_time(const json_t *pod)
{
	const char *stamp = js_str(json_object_get(pod, "status"), "startTime", "");
	AUTO_FREE char *exact = xasprintf("%.*s.000Z", (int)strcspn(stamp, ".Z"), stamp);

	return clock_parse(exact);
}

static int bring_up(struct driver *d, struct proof *proof, struct err *e)
{
	if (exec_stream_prepare(d, e) < 0 || pod_job_start(d, e) < 0)
		return -1;
	if (proof_read_policies(d, proof, e) < 0 || pod_job_adopt(d, e) < 0)
		return -1;
	AUTO_MESSAGE struct pod_begun *begun =
		driver_ask(d, MESSAGE_AT(pod_begin, &d->setup->begin), pod_begun_layout, e);

	driver_progress(d, "closing the pod's network");
	if (!begun || proof_make(d, &begun->env, proof, e) < 0)
		return -1;
	AUTO_FREE char *engine = describe_engine(d);

	channel_send(d->supervisor,
		     MESSAGE(driver_ready, d->context ? d->context : "",
			     d->namespace ? d->namespace : "", engine, proof->evidence,
			     start_time(d->pod), begun->env, proof->attempts, proof->count));
	return 0;
}

/* Policies can change under a pod that runs. */
static _Noreturn void watch_over(struct driver *d, struct proof *proof)
{
	struct err why;

	for (unsigned joins = d->joins;;) {
		int64_t due = clock_ms() + CHECK_MS;

		while (!d->joined || (d->joins == joins && clock_left(due)))
			driver_wait(d, NULL, 0, d->joined ? clock_left(due) : -1);
		joins = d->joins;
		if (proof_check(d, proof, &why) < 0)
			driver_report(d, &why);
	}
}

static void on_setup(void *arg, struct message *m)
{
	struct driver *d = arg;

	d->setup = mem_take(&m->body);
	d->context = *d->setup->context ? xstrdup(d->setup->context) : NULL;
	d->namespace = *d->setup->namespace ? xstrdup(d->setup->namespace) : NULL;
}

static void on_closed(void *d, UNUSED const struct err *why)
{
	((struct driver *)d)->over = true;
}

int main(UNUSED int argc, char *argv[])
{
	static const struct handler handlers[] = { { driver_setup_layout, on_setup }, { 0 } };
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	static struct driver d;
	static struct proof proof;
	struct err e;

	d.supervisor = jailed_connect(argv, &owner, &d);
	d.began = clock_ms();
	/* It outlives a supervisor that is killed, for long enough to delete the pod. */
	prctl(PR_SET_PDEATHSIG, 0);
	signal(SIGPIPE, SIG_IGN);
	if (sodium_init() < 0)
		return 1;
	while (!d.setup && !d.over)
		channel_pump(d.supervisor, -1);
	if (d.over)
		return 0;
	if (bring_up(&d, &proof, &e) < 0)
		driver_fail(&d, &e);
	watch_over(&d, &proof);
}
