/* What the user has asked of a pod, beyond the plan that every row gets. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* kubectl's HOME, for a session that has a throw-away one. */
#define POD_HOME_VARIABLE "BELLGLASS_KUBECTL_HOME"

enum user_namespace { USER_NAMESPACE_AUTO, USER_NAMESPACE_ALWAYS, USER_NAMESPACE_NEVER };
enum { POD_PORTS_MAX = 32 };

struct pod_options {
	const char *image;                               /* As the cluster pulls it, or NULL. */
	const char *context, *namespace, *runtime_class; /* NULL is the default of each. */
	enum user_namespace user_namespace;
	int64_t start_ms;              /* How long the pod may take to start. */
	int64_t linger_ms;             /* How long it lives on without its stream. */
	uint16_t ports[POD_PORTS_MAX]; /* Those that the settings' rules name. */
	size_t port_count;

	/* Hears where the pod is, with the defaults filled in. */
	void (*placed)(void *arg, const char *context, const char *namespace);
	void *arg;
};
