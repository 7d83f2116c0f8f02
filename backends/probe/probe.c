#include "backends/probe/probe.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "backends/net/socket_address.h"
#include "backends/sandbox/guest_channel.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define RELEASE "/proc/version"
#define HARDWARE "/proc/interrupts"

static const char *const namespaces[] = { "mnt", "net", "pid", "user" };

json_t *probe_cell(const char *verdict, bool weak, const char *evidence, ...)
{
	va_list args;

	va_start(args, evidence);
	AUTO_FREE char *text = xvasprintf(evidence, args);
	va_end(args);
	return json_pack("{ss so sb}", "verdict", verdict, "evidence", js_text(text), "weak", weak);
}

void probe_tried(struct probe *p, const char *what, const char *path, const char *result)
{
	json_array_append_new(p->reach, json_pack("{ss so ss}", "what", what, "path", js_text(path),
						  "result", result));
}

const char *probe_namespace(const struct probe *p, const char *kind)
{
	AUTO_FREE char *path = xasprintf("/proc/self/ns/%s", kind);

	return query_text(&p->inside, LOOK_LINK, path);
}

bool probe_shares(const struct probe *p, const char *kind)
{
	AUTO_FREE char *path = xasprintf("/proc/self/ns/%s", kind);
	char ours[64] = "";

	return p->one_kernel && readlink(path, ours, sizeof ours - 1) > 0 &&
	       strcmp(ours, probe_namespace(p, kind)) == 0;
}

static void ask(struct probe *p, const char *canary)
{
	for (size_t i = 0; i < COUNT(namespaces); i++) {
		AUTO_FREE char *path = xasprintf("/proc/self/ns/%s", namespaces[i]);

		query_ask(&p->inside, LOOK_LINK, path);
	}
	query_ask(&p->inside, LOOK_READ, BOOT_ID);
	query_ask(&p->inside, LOOK_READ, RELEASE);
	query_ask(&p->inside, LOOK_MARK, HARDWARE);
	query_ask(&p->inside, LOOK_ROUTE, "");
	if (*canary)
		query_ask(&p->inside, LOOK_CONNECT, canary);
	files_ask(p);
	privilege_ask(p);
}

/* A kernel is taken for the host's unless it shows that it is another. */
static bool same_boot(const struct probe *p)
{
	const char *theirs = query_text(&p->inside, LOOK_READ, BOOT_ID);
	AUTO_BUF struct buf boot = { 0 }, release = { 0 };
	struct err ignored;

	if (*theirs && file_read(AT_FDCWD, BOOT_ID, 64, &boot, &ignored) == 0)
		return strcmp(theirs, buf_text(&boot)) == 0;
	theirs = query_text(&p->inside, LOOK_READ, RELEASE);
	return !*theirs || file_read(AT_FDCWD, RELEASE, 1024, &release, &ignored) < 0 ||
	       strcmp(theirs, buf_text(&release)) == 0;
}

static json_t *judge_kernel(const struct probe *p)
{
	const char *boot = query_text(&p->inside, LOOK_READ, BOOT_ID);
	char release[64] = "?";

	if (sscanf(query_text(&p->inside, LOOK_READ, RELEASE), "%*s %*s %63s", release) != 1)
		release[0] = '?';
	if (p->one_kernel)
		return probe_cell("shared", false, "Linux %s, with the host's boot id %.8s",
				  release, boot);
	if (query_error(&p->inside, LOOK_MARK, HARDWARE) == 0)
		return probe_cell("separate", false,
				  "Linux %s, with boot id %.8s and interrupts of its own", release,
				  boot);
	return probe_cell(
		"isolated", false,
		"it claims Linux %s and drives no hardware: a kernel in user space answers",
		release);
}

/* The proof is a connection that arrived at the host's own socket, not the guest's word. */
static json_t *judge_network(struct probe *p, int canary)
{
	AUTO_FD int visitor = canary < 0 ? -1 : accept4(canary, NULL, NULL, SOCK_CLOEXEC);
	const char *namespace = p->one_kernel ? probe_namespace(p, "net") : "a stack of its own";

	probe_tried(p, "a localhost service", "127.0.0.1",
		    canary < 0    ? "absent"
		    : visitor < 0 ? "blocked"
				  : "reached");
	if (visitor >= 0)
		return probe_cell("caller", true, "a service on the host's loopback was reached");
	if (probe_shares(p, "net"))
		return probe_cell("caller", true, "%.40s is the caller's namespace", namespace);
	if (!p->box->listeners.count && query_error(&p->inside, LOOK_ROUTE, "") != 0)
		return probe_cell("none", false, "%.40s, with no route out", namespace);
	return probe_cell("own", false, "%.40s; the host's loopback was not reached", namespace);
}

static json_t *judge(struct probe *p, int canary, struct err *e)
{
	AUTO_JSON json_t *kernel = judge_kernel(p);
	AUTO_JSON json_t *filesystem = files_judge(p, e);

	if (!filesystem)
		return NULL;
	AUTO_JSON json_t *network = judge_network(p, canary);
	AUTO_JSON json_t *privilege = privilege_judge(p, js_is(kernel, "verdict", "separate"), e);

	if (!privilege)
		return NULL;
	return json_pack("{so sb si sO sO sO sO sO}", "engine", js_text(p->box->engine), "emulated",
			 p->box->emulated, "uid", privilege_uid(p), "filesystem", filesystem,
			 "network", network, "kernel", kernel, "privilege", privilege, "reach",
			 p->reach);
}

json_t *probe_measure(struct sandbox *box, struct err *e)
{
	struct probe p = { .box = box, .reach = json_array() };
	json_t *measured = NULL;
	uint16_t port = 0;
	AUTO_FD int canary = endpoint_listen(&port);
	AUTO_FREE char *port_text = canary < 0 ? xstrdup("") : xasprintf("%u", port);

	ask(&p, port_text);
	if (query_run(&p.inside, box, GUEST_CHANNEL_PATIENCE_MS, e) == 0) {
		p.one_kernel = same_boot(&p);
		measured = judge(&p, canary, e);
	}
	query_free(&p.inside);
	json_decref(p.reach);
	return measured;
}
