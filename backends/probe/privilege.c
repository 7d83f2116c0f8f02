/* The privilege cell. Who the agent is on the host is measured from outside. */
#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <unistd.h>

#include "backends/linux/program.h"
#include "backends/probe/private.h"
#include "base/mem.h"

#define NESTS "it can make user namespaces"
#define STATUS "/proc/self/status"
#define UID_MAP "/proc/self/uid_map"
#define LABEL "/proc/self/attr/current"

void privilege_ask(struct probe *p)
{
	probe_ask(p, INSPECT_READ, STATUS);
	probe_ask(p, INSPECT_READ, UID_MAP);
	probe_ask(p, INSPECT_READ, LABEL);
	probe_ask(p, INSPECT_CALLS, "");
	probe_ask(p, INSPECT_PROCESSES, "");
}

static struct status_value inside(const struct probe *p, const char *key)
{
	return program_status(probe_finding(p, INSPECT_READ, STATUS)->text, key);
}

static int privilege_uid(const struct probe *p)
{
	return (int)strtol(inside(p, "Uid:").text, NULL, 10);
}

/* The first words of a guest's file, or "none". */
static char *words_of(const struct probe *p, const char *path)
{
	AUTO_FREE char *start = xstrndup(probe_finding(p, INSPECT_READ, path)->text, 80);
	AUTO_STRV struct strv words = { 0 };

	strv_split(&words, start, " \n");
	return words.count ? strv_join(&words, " ") : xstrdup("none");
}

static char *answering_calls(const struct probe *p)
{
	AUTO_FREE char *text = xstrndup(probe_finding(p, INSPECT_CALLS, "")->text, 400);
	AUTO_STRV struct strv words = { 0 }, names = { 0 };

	strv_split(&words, text, " \n");
	for (size_t i = 0; i + 1 < words.count; i += 2) {
		long error = strtol(words.items[i + 1], NULL, 10);

		if (error != EPERM && error != ENOSYS && error != EACCES)
			strv_add(&names, words.items[i]);
	}
	return names.count ? strv_join(&names, ", ") : xstrdup("none");
}

static char *evidence(const struct probe *p, unsigned long host_uid,
		      unsigned long long capabilities)
{
	AUTO_FREE char *map = words_of(p, UID_MAP), *label = words_of(p, LABEL);
	AUTO_FREE char *calls = answering_calls(p);

	return xasprintf("uid %d inside, %lu on the %s; uid map %s; capabilities %#llx inside; "
			 "LSM label %s; dangerous calls that answer: %s",
			 privilege_uid(p), host_uid, p->subject->node ? "node" : "host", map,
			 capabilities, label, calls);
}

void privilege_add_nesting(struct measured_cell *cell)
{
	AUTO_FREE char *before = cell->evidence;

	*cell = cell->weak ? probe_cell(cell->verdict, true, "%s; " NESTS, before)
			   : probe_cell("nesting", true, NESTS "; %s", before);
}

static bool shares_kernel(const struct probe *p)
{
	return strcmp(p->out->kernel.verdict, "shared") == 0;
}

/* Nothing of the host's can look at another machine from outside. An id with no map counts as 0. */
static unsigned long uid_on_node(const struct probe *p)
{
	char *at = (char *)probe_finding(p, INSPECT_READ, UID_MAP)->text;
	unsigned long uid = (unsigned long)privilege_uid(p);

	for (unsigned long count = 1; count;) {
		unsigned long first = strtoul(at, &at, 10), outer = strtoul(at, &at, 10);

		count = strtoul(at, &at, 10);
		if (uid >= first && uid - first < count)
			return outer + uid - first;
	}
	return probe_finding(p, INSPECT_READ, UID_MAP)->error ? uid : 0;
}

static struct measured_cell verdict(struct probe *p, const char *status)
{
	unsigned long long capabilities = strtoull(inside(p, "CapEff:").text, NULL, 16);
	bool host_pids = probe_shares(p, "pid");
	unsigned long uid = p->subject->node
				    ? uid_on_node(p)
				    : strtoul(program_status(status, "Uid:").text, NULL, 10);
	AUTO_FREE char *facts = evidence(p, uid, capabilities);
	AUTO_FREE char *count =
		xasprintf("%.8s visible", probe_finding(p, INSPECT_PROCESSES, "")->text);

	probe_tried(p, "the host's processes", count, host_pids ? "reached" : "blocked");
	if (uid == geteuid() && probe_shares(p, "user") && probe_shares(p, "mnt"))
		return probe_cell("caller", true, "%s", facts);
	if (host_pids)
		return probe_cell("exposed", true, "it is among the host's processes; %s", facts);
	if (shares_kernel(p) && capabilities >> CAP_SYS_ADMIN & 1)
		return probe_cell("exposed", true, "it holds CAP_SYS_ADMIN; %s", facts);
	if (p->docker_socket)
		return probe_cell("host-root", true, "the Docker socket gives root; %s", facts);
	if (uid == 0)
		return probe_cell("host-root", true, "%s", facts);
	bool separate_kernel = strcmp(p->out->kernel.verdict, "separate") == 0;

	return probe_cell(separate_kernel ? "guest" : "unprivileged", false, "%s", facts);
}

int privilege_judge(struct probe *p, struct err *e)
{
	char status[4096];

	if (!program_read(p->subject->pid, "status", status, sizeof status))
		return err_set(e, 0, "the sandbox's process cannot be found on the host");
	p->out->uid = privilege_uid(p);
	p->out->privilege = verdict(p, status);
	AUTO_FREE char *calls = answering_calls(p);

	if (shares_kernel(p) && !p->out->privilege.weak && strstr(calls, "unshare"))
		privilege_add_nesting(&p->out->privilege);
	return 0;
}
