/* What a sandbox costs the host. */
#include "backends/sandbox/resources.h"

#include <string.h>
#include <unistd.h>

#include "backends/linux/program.h"
#include "backends/sandbox/backend.h"

/* Shared pages are apportioned by walking them, which is too slow for a great many processes. */
enum { APPORTIONED_MAX = 32 };

/* A parent's times include those of the children that it has reaped. */
static int64_t cpu_ms_of(pid_t pid)
{
	enum { FIRST_TIME = 12, TIMES = 4 };
	AUTO_STRV struct strv fields = { 0 };
	char stat[1024];
	int64_t ticks = 0;

	program_read(pid, "stat", stat, sizeof stat);
	const char *after_name = strrchr(stat, ')');

	strv_split(&fields, after_name ? after_name : "", " ");
	for (size_t i = FIRST_TIME; i < FIRST_TIME + TIMES && i < fields.count; i++)
		ticks += strtoll(fields.items[i], NULL, 10);
	return ticks * 1000 / sysconf(_SC_CLK_TCK);
}

static int64_t memory_of(pid_t pid, bool apportion)
{
	char text[4096];

	if (apportion && program_read(pid, "smaps_rollup", text, sizeof text))
		return strtoll(program_status(text, "Pss:").text, NULL, 10) * 1024;
	program_read(pid, "status", text, sizeof text);
	return strtoll(program_status(text, "RssAnon:").text, NULL, 10) * 1024;
}

int64_t resources_cpu_ms(const struct sandbox *box)
{
	AUTO_PIDS struct pids all = { 0 };
	int64_t cpu_ms = 0;

	sandbox_processes(box, &all);
	for (size_t i = 0; i < all.count; i++)
		cpu_ms += cpu_ms_of(all.items[i]);
	return cpu_ms;
}

struct sandbox_usage sandbox_usage(const struct sandbox *box)
{
	AUTO_PIDS struct pids all = { 0 };
	struct sandbox_usage usage = { 0 };

	sandbox_processes(box, &all);
	for (size_t i = 0; i < all.count; i++) {
		usage.cpu_ms += cpu_ms_of(all.items[i]);
		usage.memory += memory_of(all.items[i], all.count <= APPORTIONED_MAX);
	}
	return usage;
}
