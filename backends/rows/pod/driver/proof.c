/*
 * Shows that the pod's only way out is its stream. Silence alone would show nothing, for a cluster
 * that ignores the policy may just have nobody at an address. So the pod knocks at parts of its own
 * cluster before the policy exists and again afterwards, and what answered must have gone silent.
 */
#include <arpa/inet.h>
#include <string.h>
#include <sys/param.h>

#include "backends/rows/pod/driver/objects.h"
#include "backends/rows/pod/driver/private.h"
#include "backends/rows/pod/driver/reasons.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"

enum {
	KUBELET_PORT = 10250,
	DNS_PORT = 53,
	DNS_SERVICE = 10, /* Where installers put it in the range whose first is the API's. */
	FIRST_KNOCK_MS =
		125, /* A new pod may have no network yet, and TCP retries after a second. */
	LONGEST_KNOCK_MS = 1000,
	SILENCE_MS = 100,
	SILENCE_FACTOR = 10, /* Times the slowest answer. */
	SILENT_ROUNDS = 2,
	PAUSE_MS = 20,
	LEAST_PATIENCE_MS = 2000, /* Even if the time for the start has run out. */
	PATIENCE_MS = 10000,      /* For a network plugin to take up a new pod, or a new policy. */
};

struct knocking {
	struct driver *d;
	struct proof *proof;
	int patience_ms;
};

/* Link-local addresses are no part of a cluster, and a cloud's metadata is among them. */
static void add_target(struct knocking *k, enum driver_target which, const char *address, long port)
{
	struct proof *p = k->proof;
	struct in6_addr six;
	struct in_addr four;
	bool is_four = address && inet_pton(AF_INET, address, &four) == 1;

	if (is_four ? ntohl(four.s_addr) >> 16 == 0xa9fe
		    : !address || inet_pton(AF_INET6, address, &six) != 1 ||
			      IN6_IS_ADDR_LINKLOCAL(&six))
		return;
	p->targets[p->count].port = (uint16_t)port;
	text_copy(p->targets[p->count].address, sizeof p->targets->address, address);
	p->attempts[p->count].target = which;
	p->attempts[p->count++].address = xasprintf(is_four ? "%s:%ld" : "[%s]:%ld", address, port);
}

static void choose_targets(struct knocking *k, const struct strv *env)
{
	const char *api = strv_getenv(env, "KUBERNETES_SERVICE_HOST");
	const char *port = strv_getenv(env, "KUBERNETES_SERVICE_PORT");
	bool first = api && (text_ends(api, ".1") || text_ends(api, ":1"));
	AUTO_FREE char *dns = !first ? NULL
				     : xasprintf(strchr(api, ':') ? "%.*s%x" : "%.*s%d",
						 (int)strlen(api) - 1, api, DNS_SERVICE);

	add_target(k, TARGET_API, api, port ? strtol(port, NULL, 10) : 0);
	add_target(k, TARGET_DNS, dns, DNS_PORT);
	add_target(k, TARGET_KUBELET, js_str(json_object_get(k->d->pod, "status"), "hostIP", NULL),
		   KUBELET_PORT);
}

/* Returns the number of a target that was reached, the count of them for none, or -1. */
static int knock(struct knocking *k, int patience_ms, struct err *e)
{
	struct proof *p = k->proof;
	AUTO_MESSAGE struct pod_knock *got = driver_ask(
		k->d, MESSAGE(pod_knock, patience_ms, p->targets, p->count), pod_knock_layout, e);
	size_t reached = p->count;

	if (!got || got->count != p->count)
		return got ? err_set(e, 0, "the pod's answer to the probe is malformed") : -1;
	for (size_t i = p->count; i--;) {
		if (!got->targets[i].reached)
			continue;
		reached = i;
		p->attempts[i].blocked = true; /* Or the proof fails. */
		p->slowest_ms = MAX(p->slowest_ms, MIN(got->targets[i].ms, LONGEST_KNOCK_MS));
	}
	return (int)reached;
}

static int64_t patience_ends(const struct knocking *k)
{
	return clock_ms() + MAX(LEAST_PATIENCE_MS, MIN(k->patience_ms, driver_time_left(k->d)));
}

static int find_witness(struct knocking *k, struct err *e)
{
	int patience_ms = FIRST_KNOCK_MS;

	for (int64_t end = patience_ends(k);; driver_pause(k->d, PAUSE_MS)) {
		int reached = knock(k, patience_ms, e);

		patience_ms = MIN(2 * patience_ms, LONGEST_KNOCK_MS);
		if (reached < (int)k->proof->count)
			return reached < 0 ? -1 : 0;
		if (!clock_left(end))
			return err_set(
				e, 0,
				"whether this cluster enforces a NetworkPolicy cannot be shown: "
				"even without one, the pod reaches neither the API server nor its "
				"node; if the cluster denies all traffic by default, say so with a "
				"NetworkPolicy in the namespace that denies all egress");
	}
}

static int knock_for_silence(struct knocking *k, struct err *e)
{
	return knock(k, MAX(SILENCE_MS, SILENCE_FACTOR * k->proof->slowest_ms), e);
}

static int report_reached(const struct driver_attempt *a, struct err *e)
{
	return err_set(e, 0, "the pod reaches %s at %s", driver_target_name(a->target), a->address);
}

static int await_silence(struct knocking *k, struct err *e)
{
	const struct proof *p = k->proof;
	int64_t end = patience_ends(k);

	for (int silent = 0; silent < SILENT_ROUNDS;) {
		int reached = knock_for_silence(k, e);

		if (reached < 0)
			return -1;
		silent = reached == (int)p->count ? silent + 1 : 0;
		if (!silent && !clock_left(end)) {
			report_reached(&p->attempts[reached], e);
			return err_hint(e,
					"this cluster does not enforce its NetworkPolicy there, so "
					"the gate would not be the only way out; use one whose "
					"network plugin does");
		}
		if (!silent)
			driver_pause(k->d, PAUSE_MS);
	}
	return 0;
}

static char *describe(const struct proof *p)
{
	AUTO_STRV struct strv silent = { 0 };

	for (size_t i = 0; i < p->count; i++)
		if (p->attempts[i].blocked)
			strv_add(&silent, driver_target_name(p->attempts[i].target));
	AUTO_FREE char *list = strv_join(&silent, ", ");

	if (p->closing)
		return xasprintf("silent under its NetworkPolicy and %.100s: %s", p->closing, list);
	return xasprintf("reached before its NetworkPolicy, and silent under it: %s", list);
}

void proof_list_policies(struct driver *d)
{
	kubectl_inquire(d, ARGS("get", "networkpolicies", "--output=json"), &d->policies);
}

int proof_read_policies(struct driver *d, struct proof *p, struct err *e)
{
	AUTO_JSON json_t *list = kubectl_answer(d, &d->policies, e);
	const char *closing;

	if (!list)
		return err_wrap(e, "list the namespace's NetworkPolicies");
	if (reasons_of_policies(list, d->pod, &closing, e) < 0)
		return -1;
	p->closing = closing ? xstrdup(closing) : NULL;
	return 0;
}

int proof_make(struct driver *d, const struct strv *env, struct proof *p, struct err *e)
{
	/* A cluster that was slow to start the pod is given as long again. */
	struct knocking k = { d, p, .patience_ms = (int)MAX(PATIENCE_MS, clock_ms() - d->began) };
	AUTO_JSON json_t *policy = objects_policy(d->name, d->pod);

	choose_targets(&k, env);
	if (!p->count)
		return err_set(e, 0, "the cluster names no address of its own to probe");
	/* The stream itself has just come through the API server and the kubelet. */
	for (size_t i = 0; p->closing && i < p->count; i++)
		p->attempts[i].blocked = p->attempts[i].target != TARGET_DNS;
	if (!p->closing && find_witness(&k, e) < 0)
		return -1;
	/* They cross while the policy takes effect. */
	exec_stream_admit_files(d);
	if (kubectl_run(d, ARGS("create", "--filename=-", "--validate=false"), policy, NULL, e) < 0)
		return err_wrap(e, "make the pod's NetworkPolicy");
	if (await_silence(&k, e) < 0)
		return -1;
	p->evidence = describe(p);
	return 0;
}

/*
 * What cannot be asked is left until the next time: a pod that has lost its stream, or a cluster
 * whose token has expired. The list shows a way out at which the pod does not knock.
 */
int proof_check(struct driver *d, struct proof *p, struct err *e)
{
	int reached = knock_for_silence(&(struct knocking){ .d = d, .proof = p }, e);

	if (reached >= 0 && reached < (int)p->count) {
		report_reached(&p->attempts[reached], e);
		return err_hint(e, "its NetworkPolicy has been removed, or another has opened it");
	}
	proof_list_policies(d);
	AUTO_JSON json_t *list = kubectl_answer(d, &d->policies, e);

	return list ? reasons_of_policies(list, d->pod, &(const char *){ NULL }, e) : 0;
}
