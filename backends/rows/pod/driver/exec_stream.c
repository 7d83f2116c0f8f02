/* Keeps a `kubectl exec` under the pod's link, for as long as there is a pod. */
#include <event2/event.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "backends/rows/pod/driver/objects.h"
#include "backends/rows/pod/driver/private.h"
#include "backends/rows/pod/driver/reasons.h"
#include "backends/tunnel/host/messages.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/units.h"

enum {
	PIPE_SIZE = 256 << 10,
	LAST_WORDS_MS = 500,
	FIRST_TRIES = 3,
	PAUSE_MS = 250,
	PAUSE_MOST_MS = 8000,
	STOPPING_TRIES = 5,
	UNTOLD_MS = 5000,
};

#define DROPPED "the pod's stream has dropped; the agent goes on, and bellglass keeps trying"

static void on_joined(void *arg, UNUSED struct message *m)
{
	struct driver *d = arg;

	if (d->away != AWAY_UNTOLD)
		driver_notice(d, "the pod's stream is back");
	d->joined = true;
	d->joins++;
	d->away = AWAY_UNTOLD;
	d->failures = 0;
}

static void on_dropped(void *d, UNUSED struct message *m)
{
	((struct driver *)d)->dropped = true;
}

/* Only this process has the link's key and its bytes in flight, so no other can take its place. */
static int on_started(void *d, UNUSED struct err *e)
{
	helper_retire(((struct driver *)d)->tunnel);
	return 0;
}

static void on_tunnel_gone(void *d, UNUSED const char *why)
{
	((struct driver *)d)->to_tunnel = NULL;
}

static void on_stopping(void *d, UNUSED struct message *m)
{
	((struct driver *)d)->stopping = true;
}

static void on_unread(void *d, struct message *m)
{
	const struct pod_unread *unread = m->body;

	driver_notice(d, "%.400s is not saved on the host: %s", unread->path,
		      strerror(unread->error));
}

static void on_pod_closed(void *arg, UNUSED const struct err *why)
{
	struct driver *d = arg;

	channel_free(mem_take(&d->to_pod));
}

int exec_stream_prepare(struct driver *d, struct err *e)
{
	static const struct handler from_tunnel[] = { { tunnel_joined_layout, on_joined },
						      { tunnel_lost_layout, on_dropped },
						      { 0 } };
	static const struct helper_spec spec = { .program = "bellglass-tunnel",
						 .title = "the tunnel",
						 .handlers = from_tunnel,
						 .started = on_started,
						 .lost = on_tunnel_gone };
	static const struct handler from_pod[] = { { pod_stopping_layout, on_stopping },
						   { pod_unread_layout, on_unread },
						   { 0 } };
	static const struct channel_owner owner = { .handlers = from_pod, .closed = on_pod_closed };
	AUTO_FD int ours = -1, theirs = -1;
	struct driver_setup *s = d->setup;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	if (helper_start(&d->tunnel, event_base_new(), &spec, d, e) < 0)
		return -1;
	d->to_tunnel = helper_channel(d->tunnel);
	channel_send(d->to_tunnel, MESSAGE(tunnel_setup, s->guest, { theirs }, s->gate));
	fd_drop(&s->guest.fd);
	fd_drop(&s->gate.fd);
	d->to_pod = channel_over(fcntl(ours, F_DUPFD_CLOEXEC, 3), fcntl(ours, F_DUPFD_CLOEXEC, 3),
				 &owner, d);
	channel_limit(d->to_pod, POD_CHANNEL_MAX);
	return 0;
}

void exec_stream_admit_files(struct driver *d)
{
	if (d->to_tunnel)
		channel_send(d->to_tunnel, MESSAGE(tunnel_files, d->setup->files));
	fd_drop(&d->setup->files.fd);
}

static int start_exec(struct driver *d, struct err *e)
{
	AUTO_FD int from = -1, to = -1, in = -1, out = -1;
	char container[] = "--container=" OBJECTS_CONTAINER;

	if (fd_pipe(&in, &to) < 0 || fd_pipe(&from, &out) < 0)
		return err_set(e, errno, "make a pipe");
	fcntl(to, F_SETPIPE_SZ, PIPE_SIZE);
	fcntl(from, F_SETPIPE_SZ, PIPE_SIZE);
	if (kubectl_start(d,
			  ARGS("exec", "--stdin", driver_pod_name(d), container, "--", "sh", "-c",
			       d->script),
			  in, out, &d->exec, e) < 0)
		return -1;
	channel_send(d->to_tunnel, MESSAGE(tunnel_carrier, { from }, { to }));
	channel_flush(d->to_tunnel, LAST_WORDS_MS);
	return 0;
}

/* Only the cluster's word counts. While it cannot be asked, the pod may well be there. */
static bool has_ended(struct driver *d, struct err *why)
{
	AUTO_JSON json_t *pod = pod_job_look(d);

	if (json_is_null(pod))
		err_set(why, 0, "it is no longer in the cluster");
	bool ended = json_is_null(pod) || (pod && reasons_ended(pod, why));

	/* A deletion warns the pod first. One that has just vanished went with its node. */
	d->evicted = ended && (json_is_null(pod) ? !d->warned : reasons_evicted(pod));
	return ended;
}

static void add_subject(const struct driver *d, struct err *why)
{
	err_wrap(why, "pod %s", driver_pod_name(d));
}

static void give_up_if_hopeless(struct driver *d, struct err *said)
{
	int64_t linger_ms = d->setup->plan.linger_ms;
	struct err why;

	if (has_ended(d, &why)) {
		add_subject(d, &why);
		driver_fail(d, &why);
	}
	if (!d->joins && d->failures >= FIRST_TRIES) {
		err_wrap(said, "kubectl exec");
		if (strstr(said->text, "not found"))
			err_hint(said, "the image needs sh, sleep, head and chmod");
		driver_fail(d, said);
	}
	if (d->joins && clock_ms() - d->away_since > linger_ms + POD_SILENCE_MS) {
		err_wrap(said, "it could not be reached for %s, and so has ended itself",
			 units_show_time(linger_ms).text);
		add_subject(d, said);
		driver_fail(d, said);
	}
}

/* Streams are cut for many reasons, so the first new try comes at once and without a word. */
static void take_drop(struct driver *d)
{
	struct err said;

	kubectl_stop(&d->exec, d->joined ? 0 : LAST_WORDS_MS, &said);
	d->dropped = false;
	if (d->joined) {
		d->joined = false;
		d->retry_at = MAX(clock_ms(), d->away_since + PAUSE_MS);
		d->away_since = clock_ms();
		return;
	}
	if (!d->joins && d->gzipped && strstr(said.text, "gzip")) {
		if (upload_prepare(d, false, &said) < 0)
			driver_fail(d, &said);
		return;
	}
	if (!*said.text)
		err_set(&said, 0, "there is no answer");
	d->failures++;
	give_up_if_hopeless(d, &said);
	if (d->joins && d->away != AWAY_EXPLAINED) {
		driver_notice(d, DROPPED ": %s", said.text);
		d->away = AWAY_EXPLAINED;
	}
	d->retry_at = clock_ms() + MIN(PAUSE_MOST_MS, PAUSE_MS << MIN(d->failures - 1, 8));
}

/* The pod has its grace period left, in which the session fetches the last changes. */
static void take_stopping(struct driver *d)
{
	struct err why = { 0, "the cluster is stopping it" };

	d->stopping = false;
	d->warned = true;
	for (int i = 0; !d->told_end && i < STOPPING_TRIES && !has_ended(d, &why); i++)
		poll(NULL, 0, PAUSE_MS);
	add_subject(d, &why);
	driver_report(d, &why);
}

/* An exec to a node that is lost can hang for minutes. Returns the time until it is told, or -1. */
static int mention_absence(struct driver *d)
{
	if (d->joined || !d->joins || d->away != AWAY_UNTOLD)
		return -1;
	if (clock_left(d->away_since + UNTOLD_MS))
		return clock_left(d->away_since + UNTOLD_MS);
	driver_notice(d, DROPPED);
	d->away = AWAY_TOLD;
	return -1;
}

int exec_stream_tend(struct driver *d)
{
	struct err e;

	if (!d->streaming)
		return -1;
	if (!d->to_tunnel)
		driver_fail(d,
			    &(struct err){ 0, "the process that holds the pod's stream has died" });
	kubectl_listen(&d->exec);
	if (d->stopping)
		take_stopping(d);
	if (d->dropped)
		take_drop(d);
	if (!d->exec.pid && !clock_left(d->retry_at) && start_exec(d, &e) < 0)
		driver_fail(d, &e);
	return d->exec.pid ? mention_absence(d) : clock_left(d->retry_at);
}

void exec_stream_end(struct driver *d)
{
	d->streaming = false;
	if (d->to_tunnel && d->joined) {
		channel_send(d->to_tunnel, MESSAGE(tunnel_end, 0));
		channel_flush(d->to_tunnel, LAST_WORDS_MS);
	}
}
