#include "backends/rows/pod/driver/reasons.h"

#include <string.h>

#include "backends/tunnel/pod_channel.h"
#include "base/mem.h"

static const json_t *member(const json_t *object, const char *outer, const char *inner)
{
	return json_object_get(json_object_get(object, outer), inner);
}

static const json_t *condition(const json_t *pod, const char *type, const char *status)
{
	const json_t *all = member(pod, "status", "conditions");

	for (size_t i = 0; i < json_array_size(all); i++)
		if (js_is(json_array_get(all, i), "type", type) &&
		    js_is(json_array_get(all, i), "status", status))
			return json_array_get(all, i);
	return NULL;
}

static const json_t *state(const json_t *pod, const char *which)
{
	return member(json_array_get(member(pod, "status", "containerStatuses"), 0), "state",
		      which);
}

static void quote(const json_t *object, struct err *e)
{
	const char *message = js_str(object, "message", "");

	err_set(e, 0, "%.60s%s%.500s", js_str(object, "reason", "no reason given"),
		*message ? ": " : "", message);
}

static void explain_exit(const json_t *terminated, struct err *e)
{
	int64_t status = js_int(terminated, "exitCode", 0);

	quote(terminated, e);
	if (js_is(terminated, "reason", "OOMKilled"))
		err_hint(e, "it ran out of memory, so raise --memory");
	else if (status == POD_EXIT_ABANDONED)
		err_set(e, 0, "its stream stayed away for longer than kubernetes.linger");
	else if (strstr(js_str(terminated, "message", ""), "not found"))
		err_hint(e, "the image needs sh, sleep, head and chmod");
	else
		err_hint(e, "its first process ended with status %d", (int)status);
}

bool reasons_ended(const json_t *pod, struct err *e)
{
	const json_t *status = json_object_get(pod, "status");
	const json_t *disrupted = condition(pod, "DisruptionTarget", "True");
	bool over = js_is(status, "phase", "Failed") || js_is(status, "phase", "Succeeded");
	bool deleted = member(pod, "metadata", "deletionTimestamp");

	/* A disruption that was announced can still be called off. */
	if (js_is(status, "reason", "Evicted") || (over && js_str(status, "reason", NULL)) ||
	    (over && !disrupted && !deleted && !state(pod, "terminated")))
		quote(status, e);
	else if (disrupted && (over || deleted))
		quote(disrupted, e);
	else if (deleted)
		err_set(e, 0, "it was deleted");
	else if (state(pod, "terminated"))
		explain_exit(state(pod, "terminated"), e);
	else
		return false;
	return true;
}

bool reasons_evicted(const json_t *pod)
{
	return js_is(json_object_get(pod, "status"), "reason", "Evicted") ||
	       condition(pod, "DisruptionTarget", "True");
}

enum outlook reasons_of_pod(const json_t *pod, struct err *e)
{
	const json_t *waiting = state(pod, "waiting");
	const json_t *unplaced = condition(pod, "PodScheduled", "False");
	const char *reason = js_str(waiting, "reason", "");

	if (reasons_ended(pod, e))
		return OUTLOOK_FAILED;
	if (state(pod, "running"))
		return OUTLOOK_RUNNING;
	if (member(pod, "status", "nominatedNodeName") && unplaced)
		return OUTLOOK_HOPEFUL;
	if (unplaced && js_is(unplaced, "reason", "Unschedulable")) {
		quote(unplaced, e);
		return OUTLOOK_DOUBTFUL;
	}
	if (!strstr(reason, "Err") && !strstr(reason, "BackOff") && !strstr(reason, "Invalid"))
		return OUTLOOK_WAITING;
	quote(waiting, e);
	return OUTLOOK_FAILED;
}

enum outlook reasons_of_event(const json_t *event, struct err *e)
{
	const char *message = js_str(event, "message", "");

	if (js_is(event, "reason", "TriggeredScaleUp") || js_is(event, "reason", "Nominated") ||
	    js_is(event, "reason", "Pulling"))
		return OUTLOOK_HOPEFUL;
	/* The pod's own status has the scheduler's reason, and has it only while it holds. */
	if (!js_is(event, "type", "Warning") || js_is(event, "reason", "FailedScheduling"))
		return OUTLOOK_WAITING;
	quote(event, e);
	/* A new namespace is given its account, and the counts of its quota, in a moment. */
	if (js_is(event, "reason", "FailedCreate") && !strstr(message, "service account") &&
	    !strstr(message, "status unknown"))
		return OUTLOOK_FAILED;
	return reasons_blame_user_namespace(e) ? OUTLOOK_FAILED : OUTLOOK_DOUBTFUL;
}

bool reasons_blame_user_namespace(const struct err *e)
{
	static const char *const signs[] = { "user namespace", "usernamespace", "userns",
					     "hostUsers",      "idmap",         "id-map",
					     "uid_map",        "uid mapping" };

	for (size_t i = 0; i < COUNT(signs); i++)
		if (strcasestr(e->text, signs[i]))
			return true;
	return false;
}

static bool has_text(const json_t *array, const char *text)
{
	for (size_t i = 0; text && i < json_array_size(array); i++) {
		const char *item = json_string_value(json_array_get(array, i));

		if (item && strcmp(item, text) == 0)
			return true;
	}
	return false;
}

/* An operator that is not known counts as a match, which can only refuse a start. */
static bool meets(const json_t *expression, const json_t *labels)
{
	const char *value = js_str(labels, js_str(expression, "key", ""), NULL);
	bool listed = has_text(json_object_get(expression, "values"), value);

	if (js_is(expression, "operator", "In"))
		return listed;
	if (js_is(expression, "operator", "NotIn"))
		return !listed;
	if (js_is(expression, "operator", "Exists"))
		return value;
	return !value || !js_is(expression, "operator", "DoesNotExist");
}

static bool selects(const json_t *selector, const json_t *labels)
{
	const json_t *expressions = json_object_get(selector, "matchExpressions");
	const char *key;
	json_t *value;

	json_object_foreach (json_object_get(selector, "matchLabels"), key, value)
		if (!json_equal(value, json_object_get(labels, key)))
			return false;
	for (size_t i = 0; i < json_array_size(expressions); i++)
		if (!meets(json_array_get(expressions, i), labels))
			return false;
	return true;
}

int reasons_of_policies(const json_t *list, const json_t *pod, const char **closing, struct err *e)
{
	const json_t *items = json_object_get(list, "items");

	*closing = NULL;
	for (size_t i = 0; i < json_array_size(items); i++) {
		const json_t *spec = json_object_get(json_array_get(items, i), "spec");
		const json_t *types = json_object_get(spec, "policyTypes");
		const char *name =
			js_str(json_object_get(json_array_get(items, i), "metadata"), "name", "");
		bool egress = has_text(types, "Egress");
		bool out = egress && json_array_size(json_object_get(spec, "egress"));
		bool in = has_text(types, "Ingress") &&
			  json_array_size(json_object_get(spec, "ingress"));

		if (!selects(json_object_get(spec, "podSelector"),
			     member(pod, "metadata", "labels")))
			continue;
		if (out || in)
			return err_set(e, 0,
				       "the NetworkPolicy %.100s lets traffic %s the pod, past the "
				       "gate; have it leave out pods with the label "
				       "app.kubernetes.io/managed-by=bellglass, or use another "
				       "namespace",
				       name, out ? "out of" : "into");
		*closing = egress ? name : *closing;
	}
	return 0;
}
