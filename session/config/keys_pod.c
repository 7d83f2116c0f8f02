/* The keys of the row `kubernetes`. */
#include <string.h>

#include "base/units.h"
#include "session/config/schema.h"

static int check_word(const char *value, struct err *e)
{
	return !*value || strpbrk(value, " \t\r\n") ? err_set(e, 0, "give one name, with no spaces")
						    : 0;
}

static int check_name(const char *value, struct err *e)
{
	if (*value && !value[strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789-.")])
		return 0;
	return err_set(e, 0, "such a name has only small letters, digits, hyphens and dots");
}

static int check_time(const char *value, struct err *e)
{
	int64_t ms;

	if (units_time(value, &ms, e) < 0)
		return -1;
	return ms < 1000 || ms > 7 * 86400000 ? err_set(e, 0, "give a time from 1s to 7d") : 0;
}

const struct setting_spec pod_keys[] = {
	{ .key = "kubernetes.context",
	  .option = "context",
	  .value = "NAME",
	  .help = "The kubeconfig's context for a pod. Default: the current one" },
	{ .key = "kubernetes.namespace",
	  .option = "namespace",
	  .value = "NAME",
	  .check = check_name,
	  .help = "The namespace of a pod. Default: the context's" },
	{ .key = "kubernetes.runtime-class",
	  .option = "runtime-class",
	  .value = "NAME",
	  .check = check_name,
	  .help = "A pod's RuntimeClass, such as one for gVisor or Kata" },
	{ .key = "kubernetes.image",
	  .value = "IMAGE",
	  .check = check_word,
	  .help = "A pod's image, which other rows ignore" },
	{ .key = "kubernetes.user-namespace",
	  .value = "auto|always|never",
	  .fallback = "auto",
	  .help = "Whether a pod gets hostUsers: false" },
	{ .key = "kubernetes.start-timeout",
	  .value = "TIME",
	  .type = SETTING_TIME,
	  .fallback = "5m",
	  .check = check_time,
	  .help = "How long a pod may take to start" },
	{ .key = "kubernetes.linger",
	  .value = "TIME",
	  .type = SETTING_TIME,
	  .fallback = "1h",
	  .check = check_time,
	  .help = "How long a pod lives on after its stream has dropped" },
	{ 0 },
};
