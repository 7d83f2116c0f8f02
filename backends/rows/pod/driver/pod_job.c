/* Making the session's Job, and waiting until its pod runs or cannot. */
#include <string.h>
#include <sys/param.h>

#include "backends/rows/pod/driver/objects.h"
#include "backends/rows/pod/driver/private.h"
#include "backends/rows/pod/driver/reasons.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

enum {
	QUIET_MS = 1500,  /* Most Jobs have their pod by then, and need no watch on their events. */
	DOUBT_MS = 20000, /* An autoscaler looks every ten seconds. */
	AGAIN_MS = 500,
	FEED_FAILURES_MAX = 3,
	CHUNK = 64 << 10,
	UNREAD_MAX = 8 << 20,
	TICK_MS = 250,
};

/* The objects that `kubectl get --watch` prints. */
struct feed {
	struct running kubectl;
	int out;
	struct buf unread;
	int64_t start_at;
	unsigned failures;
	struct err said;
};

struct wait {
	struct driver *d;
	struct feed pods, events;
	enum outlook outlook;
	int64_t doubt_ends; /* Or 0. */
	bool hopeful, started;
	struct err why; /* The last thing that was wrong. */
};

static void feed_stop(struct feed *f, int patience_ms)
{
	if (f->kubectl.pid)
		fd_drop(&f->out);
	kubectl_stop(&f->kubectl, patience_ms, &f->said);
	buf_free(&f->unread);
}

static void feed_start(struct driver *d, struct feed *f, char *kind, char *selector)
{
	AUTO_FD int theirs = -1;

	if (f->kubectl.pid || clock_left(f->start_at) || f->failures >= FEED_FAILURES_MAX)
		return;
	if (fd_pipe(&f->out, &theirs) == 0 &&
	    kubectl_start(d, ARGS("get", kind, selector, "--watch", "--output=json"), -1, theirs,
			  &f->kubectl, &f->said) == 0)
		return;
	fd_drop(&f->out);
	f->failures++;
}

static void feed_read(struct feed *f)
{
	ssize_t n = read(f->out, buf_reserve(&f->unread, CHUNK), CHUNK);

	if (n > 0 && f->unread.len < UNREAD_MAX) {
		buf_resize(&f->unread, f->unread.len + (size_t)n);
		f->failures = 0;
		return;
	}
	feed_stop(f, AGAIN_MS);
	f->failures++;
	f->start_at = clock_ms() + AGAIN_MS;
}

static json_t *feed_next(struct feed *f)
{
	json_error_t end;
	json_t *object =
		json_loadb(buf_text(&f->unread), f->unread.len, JSON_DISABLE_EOF_CHECK, &end);

	if (object)
		buf_consume(&f->unread, (size_t)end.position);
	return object;
}

char *driver_pod_name(const struct driver *d)
{
	return (char *)js_str(json_object_get(d->pod, "metadata"), "name", NULL);
}

json_t *pod_job_look(const struct driver *d)
{
	return kubectl_json(
		d, ARGS("get", "pod", driver_pod_name(d), "--ignore-not-found", "--output=json"),
		NULL, &(struct err){ 0 });
}

static void weigh(struct wait *w, enum outlook outlook, const struct err *why)
{
	if (w->outlook >= OUTLOOK_RUNNING || outlook == OUTLOOK_WAITING)
		return;
	w->outlook = outlook;
	w->hopeful |= outlook == OUTLOOK_HOPEFUL;
	if (outlook == OUTLOOK_DOUBTFUL || outlook == OUTLOOK_FAILED)
		w->why = *why;
	if (outlook == OUTLOOK_DOUBTFUL && !w->doubt_ends) {
		w->doubt_ends = clock_ms() + DOUBT_MS;
		driver_notice(w->d, "the pod has to wait: %s", why->text);
	}
}

static bool is_placed(const json_t *pod)
{
	return js_str(json_object_get(pod, "spec"), "nodeName", NULL);
}

static void take_pod(struct wait *w, json_t *pod)
{
	struct driver *d = w->d;
	struct err why;

	/* From now on it is the pod's events that matter, and not the Job's. */
	if (!d->pod) {
		feed_stop(&w->events, 0);
		w->events.start_at = 0;
	}
	if (!d->pod || is_placed(pod) != is_placed(d->pod)) {
		w->doubt_ends = 0;
		w->hopeful = false;
		w->why = (struct err){ 0 };
	}
	json_decref(d->pod);
	d->pod = pod;
	if (!d->streaming)
		driver_progress(d, is_placed(pod) ? "starting the pod" : "waiting for a node");
	weigh(w, reasons_of_pod(pod, &why), &why);
}

static void take_event(struct wait *w, json_t *event)
{
	struct err why;

	w->started |= js_is(event, "reason", "Started");
	weigh(w, reasons_of_event(event, &why), &why);
	json_decref(event);
}

static void turn(struct wait *w)
{
	struct driver *d = w->d;
	AUTO_FREE char *pods = xasprintf("--selector=" OBJECTS_LABEL "=%s", d->name);
	AUTO_FREE char *events = xasprintf("--field-selector=involvedObject.name=%s",
					   driver_pod_name(d) ? driver_pod_name(d) : d->name);

	feed_start(d, &w->pods, "pods", pods);
	feed_start(d, &w->events, "events", events);
	struct pollfd fds[] = { { w->pods.kubectl.pid ? w->pods.out : -1, POLLIN, 0 },
				{ w->events.kubectl.pid ? w->events.out : -1, POLLIN, 0 },
				kubectl_poll(&w->pods.kubectl),
				kubectl_poll(&w->events.kubectl) };

	driver_wait(d, fds, COUNT(fds), TICK_MS);
	kubectl_listen(&w->pods.kubectl);
	kubectl_listen(&w->events.kubectl);
	if (fds[1].revents)
		feed_read(&w->events);
	for (json_t *event; (event = feed_next(&w->events));)
		take_event(w, event);
	if (fds[0].revents)
		feed_read(&w->pods);
	for (json_t *pod; w->outlook < OUTLOOK_RUNNING && (pod = feed_next(&w->pods));)
		take_pod(w, pod);
}

/* Returns 1 while it is worth waiting. */
static int judge(const struct wait *w, struct err *e)
{
	bool stuck = w->doubt_ends && !w->hopeful && !clock_left(w->doubt_ends);

	if (w->outlook == OUTLOOK_RUNNING)
		return 0;
	if (w->outlook == OUTLOOK_FAILED || stuck)
		return err_set(e, 0, "the pod cannot start: %s", w->why.text);
	if (w->pods.failures >= FEED_FAILURES_MAX)
		return err_set(e, 0, "watch the pod: %s", w->pods.said.text);
	if (driver_time_left(w->d))
		return 1;
	err_set(e, 0, "the pod did not start within %s",
		units_show_time(w->d->setup->plan.start_ms).text);
	if (*w->why.text)
		return err_hint(e, "%s", w->why.text);
	if (w->events.failures >= FEED_FAILURES_MAX)
		return err_hint(e, "its events cannot be read: %s", w->events.said.text);
	return err_hint(e, "if the cluster is only slow, raise kubernetes.start-timeout");
}

/* An API server that does not know the field drops it without a word. */
static int check_user_namespace(const struct driver *d, struct err *e)
{
	if (d->setup->user_namespace != USER_NAMESPACE_ALWAYS ||
	    json_is_false(json_object_get(json_object_get(d->pod, "spec"), "hostUsers")))
		return 0;
	return err_set(e, 0,
		       "this cluster has no user namespaces for pods, and "
		       "kubernetes.user-namespace is `always`");
}

/* Nothing is sent to a pod that the cluster has changed. */
static int approach(struct driver *d, struct err *e)
{
	if (check_user_namespace(d, e) < 0 || objects_check(d->job, d->pod, e) < 0)
		return -1;
	driver_progress(d, "connecting to the pod");
	d->streaming = true;
	exec_stream_tend(d);
	proof_list_policies(d);
	kubectl_inquire(d,
			ARGS("patch", "job", d->name, "--type=merge", "--output=json",
			     "--patch={\"spec\":{\"activeDeadlineSeconds\":null}}"),
			&d->adoption);
	return 0;
}

/*
 * The kubelet says in an event that it has started the container, and only after its next look at
 * the runtime, up to a second later, in the pod's status. The init is sent meanwhile.
 */
static int await_pod(struct driver *d, struct err *e)
{
	struct wait w = { .d = d, .events.start_at = clock_ms() + QUIET_MS };
	int result;

	do {
		turn(&w);
		result = judge(&w, e);
		if (!d->streaming && (result == 0 || (result > 0 && w.started && d->pod)) &&
		    approach(d, e) < 0)
			result = -1;
	} while (result > 0);
	feed_stop(&w.pods, 0);
	feed_stop(&w.events, 0);
	return result;
}

/* The user may switch to another context or namespace while the session runs. */
static void pin(struct driver *d, const json_t *made)
{
	const char *namespace = js_str(json_object_get(made, "metadata"), "namespace", NULL);
	AUTO_BUF struct buf out = { 0 };

	if (!d->namespace && namespace)
		d->namespace = xstrdup(namespace);
	if (!d->context &&
	    kubectl_run(d, ARGS("config", "current-context"), NULL, &out, &(struct err){ 0 }) ==
		    0 &&
	    out.len)
		d->context = xstrdup(text_trim(out.data));
}

static int try_job(struct driver *d, bool user_namespace, struct err *e)
{
	AUTO_FREE char *name = objects_name(d->setup->plan.session);

	js_drop(&d->job);
	js_drop(&d->pod);
	d->job = objects_job(&d->setup->plan, name, user_namespace);
	driver_progress(d, "making the pod");
	AUTO_JSON json_t *made = kubectl_json(
		d, ARGS("create", "--filename=-", "--validate=false", "--output=json"), d->job, e);

	if (!made)
		return err_wrap(e, "make the pod's Job");
	d->name = mem_take(&name);
	pin(d, made);
	return !d->script && upload_prepare(d, true, e) < 0 ? -1 : await_pod(d, e);
}

/* Until then it counts against a quota, and takes room on its node. */
static void await_deletion(struct driver *d)
{
	while (d->pod && driver_time_left(d)) {
		AUTO_JSON json_t *pod = pod_job_look(d);

		if (!pod || json_is_null(pod))
			return;
		driver_pause(d, AGAIN_MS);
	}
}

/* gVisor and Kata keep users apart by themselves, and mostly refuse the field. */
int pod_job_start(struct driver *d, struct err *e)
{
	enum user_namespace wish = d->setup->user_namespace;
	bool tries = wish == USER_NAMESPACE_AUTO && !*d->setup->plan.runtime_class;
	int result = try_job(d, tries || wish == USER_NAMESPACE_ALWAYS, e);

	if (result < 0 && tries && !d->streaming && reasons_blame_user_namespace(e)) {
		driver_notice(d,
			      "the cluster cannot give the pod a user namespace, so it has none; "
			      "to start sooner, set kubernetes.user-namespace to `never`");
		pod_job_delete(d);
		await_deletion(d);
		result = try_job(d, false, e);
	}
	return result;
}

int pod_job_adopt(struct driver *d, struct err *e)
{
	AUTO_JSON json_t *job = kubectl_answer(d, &d->adoption, e);

	return job ? 0 : err_wrap(e, "lift the deadline of the pod's Job");
}

/* If this fails, the pod ends by itself, and the cluster collects the rest. */
void pod_job_delete(struct driver *d)
{
	AUTO_FREE char *name = mem_take(&d->name);

	if (name)
		kubectl_run(d, ARGS("delete", "job", name, "--wait=false", "--ignore-not-found"),
			    NULL, NULL, &(struct err){ 0 });
}
