#include "backends/probe/private.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "backends/net/socket_address.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/ipc/await.h"
#include "base/mem.h"

#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define RELEASE "/proc/version"
#define STATISTICS "/proc/stat"
#define HARDWARE "/proc/interrupts"

static const char *const namespaces[] = { "mnt", "net", "pid", "user" };

void probe_ask(struct probe *p, enum inspection kind, const char *subject)
{
	struct guest_inspect *q = &p->questions;

	q->items = xgrow(q->items, &p->room, q->count, sizeof *q->items);
	q->items[q->count++] = (struct guest_question){ kind, xstrdup(subject) };
}

const struct guest_finding *probe_finding(const struct probe *p, enum inspection kind,
					  const char *subject)
{
	static const struct guest_finding unasked = { .error = ENOENT, .text = "" };
	const struct guest_question *q = p->questions.items;

	for (size_t i = 0; i < p->questions.count; i++)
		if (q[i].kind == kind && strcmp(q[i].subject, subject) == 0)
			return &p->findings->items[i];
	return &unasked;
}

struct measured_cell probe_cell(const char *verdict, bool weak, const char *evidence, ...)
{
	va_list args;

	va_start(args, evidence);
	char *text = xvasprintf(evidence, args);
	va_end(args);
	return (struct measured_cell){ verdict, text, weak };
}

void probe_tried(struct probe *p, const char *what, const char *path, const char *result)
{
	struct measurement *m = p->out;

	m->attempts = xgrow(m->attempts, &m->attempt_room, m->attempt_count, sizeof *m->attempts);
	m->attempts[m->attempt_count++] = (struct measured_attempt){ what, xstrdup(path), result };
}

const char *probe_namespace(const struct probe *p, const char *kind)
{
	AUTO_FREE char *path = xasprintf("/proc/self/ns/%s", kind);

	return probe_finding(p, INSPECT_LINK, path)->text;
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

		probe_ask(p, INSPECT_LINK, path);
	}
	probe_ask(p, INSPECT_READ, BOOT_ID);
	probe_ask(p, INSPECT_READ, RELEASE);
	probe_ask(p, INSPECT_IDENTITY, HARDWARE);
	probe_ask(p, INSPECT_ROUTE, "");
	if (p->subject->node)
		probe_ask(p, INSPECT_READ, STATISTICS);
	if (*canary)
		probe_ask(p, INSPECT_CONNECT, canary);
	filesystem_ask(p);
	privilege_ask(p);
}

/* A kernel is taken for the host's unless it shows that it is another. */
static bool same_boot(const struct probe *p)
{
	const char *theirs = probe_finding(p, INSPECT_READ, BOOT_ID)->text;
	AUTO_BUF struct buf boot = { 0 }, release = { 0 };
	struct err ignored;

	if (*theirs && file_read(AT_FDCWD, BOOT_ID, 64, &boot, &ignored) == 0)
		return strcmp(theirs, buf_text(&boot)) == 0;
	theirs = probe_finding(p, INSPECT_READ, RELEASE)->text;
	return !*theirs || file_read(AT_FDCWD, RELEASE, 1024, &release, &ignored) < 0 ||
	       strcmp(theirs, buf_text(&release)) == 0;
}

/* A node's kernel is older than any sandbox on it. Both times are in whole seconds. */
static bool booted_for_sandbox(const struct probe *p)
{
	const char *statistics = probe_finding(p, INSPECT_READ, STATISTICS)->text;
	int64_t booted = strtoll(program_status(statistics, "btime").text, NULL, 10);

	return p->subject->node->since_ms > 0 && booted >= p->subject->node->since_ms / 1000 - 1;
}

static struct measured_cell judge_kernel(const struct probe *p)
{
	const char *boot = probe_finding(p, INSPECT_READ, BOOT_ID)->text;
	bool has_hardware = probe_finding(p, INSPECT_IDENTITY, HARDWARE)->error == 0;
	char release[64] = "?";

	if (sscanf(probe_finding(p, INSPECT_READ, RELEASE)->text, "%*s %*s %63s", release) != 1)
		release[0] = '?';
	if (p->one_kernel)
		return probe_cell("shared", false, "Linux %s, with the host's boot id %.8s",
				  release, boot);
	if (has_hardware && p->subject->node && !booted_for_sandbox(p))
		return probe_cell("shared", false,
				  "Linux %s, with boot id %.8s: its node's, which ran before it",
				  release, boot);
	if (has_hardware)
		return probe_cell("separate", false,
				  "Linux %s, with boot id %.8s and interrupts of its own", release,
				  boot);
	return probe_cell(
		"isolated", false,
		"it claims Linux %s and drives no hardware: a kernel in user space answers",
		release);
}

static struct measured_cell judge_node_network(struct probe *p, const struct measured_node *node)
{
	for (size_t i = 0; i < node->attempt_count; i++)
		probe_tried(p, node->attempts[i].what, node->attempts[i].path,
			    node->attempts[i].result);
	return probe_cell(p->subject->has_gate ? "own" : "none", false, "%s", node->network);
}

/* The proof is a connection that arrived at the host's own socket, not the guest's word. */
static struct measured_cell judge_network(struct probe *p, int canary)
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
	if (p->subject->node)
		return judge_node_network(p, p->subject->node);
	if (!p->subject->has_gate && probe_finding(p, INSPECT_ROUTE, "")->error != 0)
		return probe_cell("none", false, "%.40s, with no route out", namespace);
	return probe_cell("own", false, "%.40s; the host's loopback was not reached", namespace);
}

static int judge(struct probe *p, int canary, struct err *e)
{
	if (p->findings->count != p->questions.count)
		return err_set(e, 0, "the sandbox's answer to the probe is malformed");
	p->one_kernel = same_boot(p);
	p->out->kernel = judge_kernel(p);
	if (filesystem_judge(p, e) < 0)
		return -1;
	p->out->network = judge_network(p, canary);
	return privilege_judge(p, e);
}

int probe_measure(const struct probe_subject *subject, int timeout_ms, struct measurement *out,
		  struct err *e)
{
	struct probe p = { .subject = subject, .out = out };
	uint16_t port = 0;
	AUTO_FD int canary = endpoint_listen(&port);
	AUTO_FREE char *port_text = canary < 0 ? xstrdup("") : xasprintf("%u", port);

	ask(&p, port_text);
	p.findings = channel_await(subject->guest, MESSAGE_AT(guest_inspect, &p.questions),
				   guest_findings_layout, timeout_ms, e);
	int result = p.findings ? judge(&p, canary, e) : -1;

	message_free(p.findings);
	while (p.questions.count)
		free(p.questions.items[--p.questions.count].subject);
	free(p.questions.items);
	return result;
}

void probe_free(struct measurement *m)
{
	free(m->filesystem.evidence);
	free(m->network.evidence);
	free(m->kernel.evidence);
	free(m->privilege.evidence);
	while (m->attempt_count)
		free(m->attempts[--m->attempt_count].path);
	free(m->attempts);
}
