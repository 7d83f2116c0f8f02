/* The row with no boundary: the agent is an ordinary process, watched but not contained. */
#include <string.h>

#include "backends/net/socket_address.h"
#include "backends/sandbox/freezer.h"
#include "backends/sandbox/guest_channel.h"
#include "backends/sandbox/namespaces.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"

static int process_available(UNUSED const struct launch *plan, struct err *e)
{
	AUTO_FREE char *init = paths_program("bellglass-init", e);

	return init ? 0 : -1;
}

static int offer_proxy(struct sandbox *box, struct err *e)
{
	static const char *const names[] = { "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY",
					     "http_proxy", "https_proxy", "all_proxy" };
	uint16_t port;
	int sock = endpoint_listen(&port);

	if (sock < 0)
		return err_set(e, errno, "listen for the gate on the loopback");
	listeners_add(&box->listeners, LISTENER_PROXY, sock);
	AUTO_FREE char *url = xasprintf("http://127.0.0.1:%u", port);

	for (size_t i = 0; i < COUNT(names); i++)
		strv_setenv(&box->env, names[i], url);
	strv_setenv(&box->env, "NO_PROXY", "localhost,127.0.0.1,::1");
	strv_setenv(&box->env, "no_proxy", "localhost,127.0.0.1,::1");
	strv_setenv(&box->env, "NODE_USE_ENV_PROXY", "1");
	return 0;
}

static int process_start(struct sandbox *box, struct err *e)
{
	AUTO_FD int ours = -1, theirs = -1;
	struct namespaces child;

	if (!box->plan->network)
		return err_set(e, 0,
			       "it has no boundary, so it cannot enforce --network none; use "
			       "--row confined");
	if (offer_proxy(box, e) < 0)
		return -1;
	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	struct namespaces_spec spec = { .stdio = { theirs, theirs },
					.outlives = true,
					.argv = (char *[]){ "bellglass-init", "reaper", NULL } };
	int started = namespaces_start(box, &spec, &child, e);

	box->pid = child.pid;
	box->engine = xstrdup("none");
	box->watched = true;
	if (started < 0 || namespaces_finish(box, &child, e) < 0)
		return -1;
	guest_channel_attach(box, fd_take(&ours), -1);
	return 0;
}

static void process_stop(struct sandbox *box)
{
	sandbox_end_init(box, true);
}

const struct backend_ops backend_process = {
	.name = "process",
	.summary = "watched, not contained",
	.available = process_available,
	.start = process_start,
	.stop = process_stop,
	.freeze = freezer_trace,
	.thaw = freezer_thaw,
};
