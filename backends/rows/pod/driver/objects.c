#include "backends/rows/pod/driver/objects.h"

#include <ctype.h>
#include <sodium.h>
#include <string.h>

#include "base/mem.h"

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE NULL
#endif

enum { STEM_MAX = 30, KEPT_SECONDS = 60, SPARE_SECONDS = 30 };
enum { LEAST_MEMORY = 256 << 20, LEAST_MILLICORES = 50 };

char *objects_name(const char *session)
{
	AUTO_FREE char *stem = xstrndup(session, STEM_MAX);

	for (unsigned char *c = (unsigned char *)stem; *c; c++)
		*c = *c < 0x80 && isalnum(*c) ? (unsigned char)tolower(*c) : '-';
	return xasprintf("bellglass-%s-%08x", stem, randombytes_random());
}

static json_t *labels(const char *name)
{
	return json_pack("{ss ss ss}", "app.kubernetes.io/managed-by", "bellglass", OBJECTS_LABEL,
			 name, "sidecar.istio.io/inject", "false");
}

/* The image's shell waits for the init to be sent, and then becomes it. */
static json_t *first_command(const struct pod_plan *plan)
{
	AUTO_FREE char *script =
		xasprintf("trap exit TERM; trap 'kill $!; exec " POD_INIT " pod %lld' USR1; "
			  "sleep %lld & : >" POD_WAITING "; wait",
			  (long long)(plan->linger_ms + 999) / 1000,
			  (long long)plan->start_ms / 1000 + SPARE_SECONDS);

	return json_pack("[sss]", "sh", "-c", script);
}

char *objects_join_script(size_t size, bool gzipped)
{
	return xasprintf("f=" POD_INIT ".$$; head -c %zu %s>$f && chmod 700 $f && exec $f join $f; "
			 "s=$?; rm -f $f; exit $s",
			 size, gzipped ? "| gzip -d " : "");
}

static void add_volume(json_t *volumes, json_t *mounts, const char *path)
{
	AUTO_FREE char *name = xasprintf("files-%zu", json_array_size(volumes));

	json_array_append_new(volumes, json_pack("{ss s{}}", "name", name, "emptyDir"));
	json_array_append_new(mounts,
			      json_pack("{ss so}", "name", name, "mountPath", js_text(path)));
}

/* An annotation, through the downward API, takes no object of its own and no further rights. */
static void add_files(const struct strv *files, json_t *volumes, json_t *mounts, json_t *notes)
{
	AUTO_JSON json_t *items = json_array();

	for (size_t i = 0; i + 1 < files->count; i += 2) {
		AUTO_FREE char *key = xasprintf("bellglass-file-%zu", i / 2);
		AUTO_FREE char *field = xasprintf("metadata.annotations['%s']", key);

		js_set_text(notes, key, files->items[i + 1]);
		json_array_append_new(items, json_pack("{ss s{ss}}", "path", key, "fieldRef",
						       "fieldPath", field));
		json_array_append_new(mounts,
				      json_pack("{ss ss ss sb}", "name", "etc", "mountPath",
						files->items[i], "subPath", key, "readOnly", true));
	}
	if (files->count)
		json_array_append_new(volumes, json_pack("{ss s{sO}}", "name", "etc", "downwardAPI",
							 "items", items));
}

/* A limit is its own request. With neither, the pod would be the first to be evicted. */
static json_t *resources(const struct pod_plan *plan)
{
	json_t *limits = json_object(), *requests = json_object();

	json_object_set_new(
		plan->memory ? limits : requests, "memory",
		json_sprintf("%lld", (long long)(plan->memory ? plan->memory : LEAST_MEMORY)));
	json_object_set_new(
		plan->millicores ? limits : requests, "cpu",
		json_sprintf("%lldm",
			     (long long)(plan->millicores ? plan->millicores : LEAST_MILLICORES)));
	return json_pack("{so so}", "limits", limits, "requests", requests);
}

static json_t *container(const struct pod_plan *plan, json_t *mounts)
{
	return json_pack("{ss so so ss so so ss s{sb s{s[s]}}}", "name", OBJECTS_CONTAINER, "image",
			 js_text(plan->image), "command", first_command(plan), "workingDir", "/",
			 "volumeMounts", mounts, "resources", resources(plan),
			 "terminationMessagePolicy", "FallbackToLogsOnError", "securityContext",
			 "allowPrivilegeEscalation", false, "capabilities", "drop", "ALL");
}

static json_t *security(const struct pod_plan *plan)
{
	return json_pack("{sb sI sI s{ss} s[{ss ss}]}", "runAsNonRoot", true, "runAsUser",
			 (json_int_t)plan->uid, "runAsGroup", (json_int_t)plan->gid,
			 "seccompProfile", "type", "RuntimeDefault", "sysctls", "name",
			 "net.ipv4.ip_unprivileged_port_start", "value", "0");
}

static json_t *template(const struct pod_plan *plan, const char *name, bool user_namespace)
{
	json_t *volumes = json_array(), *mounts = json_array();
	json_t *notes =
		json_pack("{ss ss ss}", "cluster-autoscaler.kubernetes.io/safe-to-evict", "false",
			  "karpenter.sh/do-not-disrupt", "true", "linkerd.io/inject", "disabled");

	add_volume(volumes, mounts, POD_FOLDER);
	for (size_t i = 0; i < plan->volumes.count; i++)
		add_volume(volumes, mounts, plan->volumes.items[i]);
	add_files(&plan->files, volumes, mounts, notes);
	json_t *spec = json_pack(
		"{ss sb sb ss s{s[s]} s{ss ss*} so so s[o]}", "restartPolicy", "Never",
		"automountServiceAccountToken", false, "enableServiceLinks", false, "dnsPolicy",
		"None", "dnsConfig", "nameservers", POD_RESOLVER, "nodeSelector",
		"kubernetes.io/os", "linux", "kubernetes.io/arch", ARCHITECTURE, "securityContext",
		security(plan), "volumes", volumes, "containers", container(plan, mounts));

	if (*plan->runtime_class)
		js_set_text(spec, "runtimeClassName", plan->runtime_class);
	if (user_namespace)
		js_set_bool(spec, "hostUsers", false);
	return json_pack("{s{so so} so}", "metadata", "labels", labels(name), "annotations", notes,
			 "spec", spec);
}

json_t *objects_job(const struct pod_plan *plan, const char *name, bool user_namespace)
{
	return json_pack("{ss ss s{ss so} s{si si sI so}}", "apiVersion", "batch/v1", "kind", "Job",
			 "metadata", "name", name, "labels", labels(name), "spec", "backoffLimit",
			 0, "ttlSecondsAfterFinished", KEPT_SECONDS, "activeDeadlineSeconds",
			 (json_int_t)plan->start_ms / 1000 + SPARE_SECONDS, "template",
			 template(plan, name, user_namespace));
}

json_t *objects_policy(const char *name, const json_t *pod)
{
	const json_t *of_pod = json_object_get(pod, "metadata");
	json_t *owner = json_pack("{ss ss ss ss}", "apiVersion", "v1", "kind", "Pod", "name",
				  js_str(of_pod, "name", ""), "uid", js_str(of_pod, "uid", ""));

	return json_pack("{ss ss s{ss so s[o]} s{s{s{ss}} s[ss]}}", "apiVersion",
			 "networking.k8s.io/v1", "kind", "NetworkPolicy", "metadata", "name", name,
			 "labels", labels(name), "ownerReferences", owner, "spec", "podSelector",
			 "matchLabels", OBJECTS_LABEL, name, "policyTypes", "Ingress", "Egress");
}

static bool has_named(const json_t *list, const char *name)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (js_is(json_array_get(list, i), "name", name))
			return true;
	return false;
}

int objects_check(const json_t *job, const json_t *pod, struct err *e)
{
	static const char *const lists[][2] = { { "containers", "container" },
						{ "initContainers", "container" },
						{ "volumes", "volume" } };
	const json_t *asked =
		json_object_get(json_object_get(json_object_get(job, "spec"), "template"), "spec");
	const json_t *got = json_object_get(pod, "spec");

	if (js_bool(got, "hostNetwork") || js_bool(got, "hostPID") || js_bool(got, "hostIPC") ||
	    js_bool(got, "shareProcessNamespace"))
		return err_set(e, 0,
			       "the cluster has made the pod share its network or its processes; "
			       "use a namespace whose pods are left as they are");
	for (size_t i = 0; i < COUNT(lists); i++) {
		const json_t *list = json_object_get(got, lists[i][0]);

		for (size_t k = 0; k < json_array_size(list); k++) {
			const char *name = js_str(json_array_get(list, k), "name", "");

			if (!has_named(json_object_get(asked, lists[i][0]), name))
				return err_set(
					e, 0,
					"the cluster added the %s %.80s to the pod, which "
					"could give the agent a credential or a way out; use "
					"a namespace whose pods are left as they are",
					lists[i][1], name);
		}
	}
	return 0;
}
