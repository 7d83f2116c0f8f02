/* What a sandbox is doing, and what that costs the host. */
#include <string.h>
#include <unistd.h>

#include "backends/linux/program.h"
#include "backends/linux/watch.h"
#include "backends/sandbox/query.h"

/* Shared pages are apportioned by walking them, which is too slow for a great many processes. */
enum { APPORTIONED_MAX = 32, LOOK_MS = 1000, FAMILY_MAX = 1000 };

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

static json_t *list_family(const struct buf *seen)
{
	struct reader r = { .at = (const uint8_t *)buf_text(seen), .left = seen->len };
	json_t *list = json_array();

	while (r.left && json_array_size(list) < FAMILY_MAX) {
		json_int_t pid = reader_u32(&r), parent = reader_u32(&r), kb = reader_u32(&r);
		struct reader words = reader_field(&r, 4, GUEST_LOOK_MAX);
		struct sandbox_program program;

		if (r.bad)
			break;
		program_name(&program, "", (const char *)words.at, words.left);
		json_array_append_new(list, json_pack("{sI sI sI so}", "pid", pid, "parent", parent,
						      "memory", kb * 1024, "command",
						      js_text(program.command)));
	}
	return list;
}

json_t *sandbox_activity(struct sandbox *box)
{
	AUTO_QUERY struct query survey = { 0 };
	json_t *activity = json_object();
	struct err ignored;

	query_ask(&survey, LOOK_FAMILY, "");
	if (query_run(&survey, box, LOOK_MS, &ignored) == 0)
		json_object_set_new(activity, "processes", list_family(&survey.items[0].seen));
	watch_describe(box->watch, activity);
	return activity;
}
