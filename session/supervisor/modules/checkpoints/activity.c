#include "session/supervisor/modules/checkpoints/activity.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "backends/sandbox/blocking.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/supervisor/modules/checkpoints/staged.h"
#include "session/supervisor/modules/guard/mapped.h"

enum {
	HOST_SEARCH_MS = 3,
	SPANS_MAX = 256,
	OPEN_FILES_MAX = 4096,
	OPEN_EACH_MAX = 512,
	OPEN_SEARCH_MS = 500
};

json_t *activity_mapped(struct session *s)
{
	AUTO_STRV struct strv paths = { 0 }, others = { 0 };

	mapped_add_inside(s, s->workspace, false, &paths);
	int64_t deadline = clock_ms() + HOST_SEARCH_MS;

	dir_list_path("/proc", &others);
	for (size_t i = others.count; i-- && clock_ms() <= deadline;) {
		long long pid = strtoll(others.items[i], NULL, 10);

		if (pid > 0)
			mapped_add(s->workspace, pid, false, &paths);
	}
	return js_texts(paths.items);
}

static char *program_of(const char *pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%s/comm", pid);
	AUTO_BUF struct buf name = { 0 };

	file_read(AT_FDCWD, path, 64, &name, &(struct err){ 0 });
	return xstrndup(buf_text(&name), strcspn(buf_text(&name), "\n"));
}

static void list_open(const char *root, const char *pid, struct strv *out)
{
	AUTO_FREE char *folder = xasprintf("/proc/%s/fd", pid);
	AUTO_STRV struct strv fds = { 0 };
	char path[PATH_MAX];

	dir_list_path(folder, &fds);
	for (size_t i = 0; i < fds.count && out->count < OPEN_EACH_MAX; i++) {
		AUTO_FREE char *link = xasprintf("%s/%s", folder, fds.items[i]);
		ssize_t length = readlink(link, path, sizeof path - 1);

		path[length < 0 ? 0 : length] = '\0';
		if (paths_within(path, root) && path[strlen(root)] &&
		    !strv_has(out, path + strlen(root) + 1))
			strv_add(out, path + strlen(root) + 1);
	}
}

static void add_open(const char *root, const char *pid, json_t *out)
{
	AUTO_STRV struct strv paths = { 0 };

	list_open(root, pid, &paths);
	AUTO_FREE char *program = paths.count ? program_of(pid) : NULL;

	/* bellglass's own hold a file only for a program inside, which is listed itself. */
	for (size_t i = 0; i < paths.count && !text_starts(program, "bellglass"); i++)
		json_array_append_new(out, json_pack("{so so sI}", "path", js_text(paths.items[i]),
						     "program", js_text(program), "pid",
						     (json_int_t)strtoll(pid, NULL, 10)));
}

json_t *activity_open_files(struct session *s)
{
	AUTO_JSON json_t *inside = json_array();
	AUTO_STRV struct strv pids = { 0 }, all = { 0 };
	int64_t deadline = clock_ms() + OPEN_SEARCH_MS;
	json_t *out = json_array();

	if (s->box)
		sandbox_pids(s->box, inside);
	for (size_t i = 0; i < json_array_size(inside); i++)
		strv_addf(&pids, "%lld", (long long)json_integer_value(json_array_get(inside, i)));
	for (size_t i = 0; i < pids.count && json_array_size(out) < OPEN_FILES_MAX; i++)
		add_open(s->workspace, pids.items[i], out);
	AUTO_FREE char *root = staged_host_path(s, s->workspace);

	dir_list_path("/proc", &all);
	for (size_t i = all.count;
	     i-- && clock_ms() <= deadline && json_array_size(out) < OPEN_FILES_MAX;)
		if (strtoll(all.items[i], NULL, 10) > 0 && !strv_has(&pids, all.items[i]))
			add_open(root, all.items[i], out);
	return out;
}

static int64_t read_clock(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Changes whenever any process of the sandbox has run. 0 if that cannot be known. */
static uint64_t hash_clocks(struct session *s)
{
	AUTO_JSON json_t *pids = json_array();
	uint64_t clocks = 0;

	if (!s->box)
		return 1;
	if (backend_contains(s->row))
		sandbox_pids(s->box, pids);
	for (size_t i = 0; i < json_array_size(pids); i++) {
		pid_t pid = (pid_t)json_integer_value(json_array_get(pids, i));
		clockid_t clock;

		if (clock_getcpuclockid(pid, &clock) != 0)
			return 0;
		clocks += (uint64_t)read_clock(clock) * (2 * (uint64_t)pid + 1);
	}
	return clocks;
}

static void extend(struct idleness *i, int64_t until)
{
	json_t *last = json_array_get(i->spans, json_array_size(i->spans) - 1);

	if (json_integer_value(json_array_get(last, 0)) == i->since) {
		json_array_set_new(last, 1, json_integer(until));
		return;
	}
	if (json_array_size(i->spans) >= SPANS_MAX)
		json_array_remove(i->spans, 0);
	json_array_append_new(i->spans, json_pack("[II]", (json_int_t)i->since, (json_int_t)until));
}

/*
 * A file's time can lag by a tick, so a span ends by the coarse clock and begins by the fine one.
 */
void idleness_sample(struct idleness *i, struct session *s)
{
	int64_t until = read_clock(CLOCK_REALTIME_COARSE);
	uint64_t clocks = hash_clocks(s);

	if (i->since && clocks && clocks == i->clocks)
		extend(i, until);
	else
		i->since = read_clock(CLOCK_REALTIME);
	i->clocks = clocks;
}

void idleness_interrupt(struct idleness *i, struct session *s)
{
	idleness_sample(i, s);
	i->since = 0;
}
