#include "session/supervisor/modules/checkpoints/activity.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/supervisor/modules/checkpoints/staged.h"
#include "session/supervisor/modules/guard/mapped.h"

enum { HOST_SEARCH_MS = 3, OPEN_FILES_MAX = 4096, OPEN_EACH_MAX = 512, OPEN_SEARCH_MS = 500 };

void activity_mapped(struct session *s, struct strv *out)
{
	AUTO_PIDS struct pids all = { 0 };

	mapped_add_inside(s, s->workspace, false, out);
	int64_t deadline = clock_ms() + HOST_SEARCH_MS;

	process_tree_all(&all);
	for (size_t i = all.count; i-- && clock_ms() <= deadline;)
		mapped_add(s->workspace, all.items[i], false, out);
}

static char *program_of(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/comm", pid);
	AUTO_BUF struct buf name = { 0 };

	file_read(AT_FDCWD, path, 64, &name, &(struct err){ 0 });
	return xstrndup(buf_text(&name), strcspn(buf_text(&name), "\n"));
}

static void list_open(const char *root, pid_t pid, struct strv *out)
{
	AUTO_FREE char *folder = xasprintf("/proc/%d/fd", pid);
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

static void add_file(struct job *job, const char *path, const char *program, pid_t pid, bool inside)
{
	if (job->open_count < OPEN_FILES_MAX)
		job->open[job->open_count++] =
			(struct open_file){ xstrdup(path), xstrdup(program), pid, inside };
}

static void add_open(const char *root, pid_t pid, struct job *job)
{
	AUTO_STRV struct strv paths = { 0 };

	list_open(root, pid, &paths);
	AUTO_FREE char *program = paths.count ? program_of(pid) : NULL;

	/* bellglass's own hold a file only for a program inside, which is listed itself. */
	for (size_t i = 0; i < paths.count && !text_starts(program, "bellglass"); i++)
		add_file(job, paths.items[i], program, pid, false);
}

void activity_open_files(struct session *s, const struct sandbox_file *inside, size_t count,
			 struct job *job)
{
	AUTO_PIDS struct pids own = { 0 }, all = { 0 };
	AUTO_FREE char *root = staged_host_path(s, s->workspace);
	int64_t deadline = clock_ms() + OPEN_SEARCH_MS;

	job->open = xcalloc(OPEN_FILES_MAX, sizeof *job->open);
	for (size_t i = 0; i < count; i++)
		add_file(job, inside[i].path, inside[i].program, inside[i].pid, true);
	if (s->box)
		sandbox_processes(s->box, &own);
	for (size_t i = 0; i < own.count; i++)
		add_open(s->workspace, own.items[i], job);
	process_tree_all(&all);
	for (size_t i = all.count; i-- && clock_ms() <= deadline;)
		if (!pids_has(&own, all.items[i]))
			add_open(root, all.items[i], job);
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
	AUTO_PIDS struct pids pids = { 0 };
	uint64_t clocks = 0;

	if (!s->box)
		return 1;
	if (backend_contains(s->row))
		sandbox_processes(s->box, &pids);
	for (size_t i = 0; i < pids.count; i++) {
		pid_t pid = pids.items[i];
		clockid_t clock;

		if (clock_getcpuclockid(pid, &clock) != 0)
			return 0;
		clocks += (uint64_t)read_clock(clock) * (2 * (uint64_t)pid + 1);
	}
	return clocks;
}

static void add_span(struct idleness *i, int64_t from, int64_t until)
{
	if (i->count && i->spans[i->count - 1].from == from)
		i->count--;
	if (i->count == IDLE_SPANS_MAX)
		memmove(i->spans, i->spans + 1, --i->count * sizeof *i->spans);
	i->spans[i->count++] = (struct idle_span){ from, until };
}

void idleness_load(struct idleness *i, const json_t *stored)
{
	json_int_t from, until;
	json_t *span;
	size_t at;

	*i = (struct idleness){ .since = js_int(stored, "idle_since", 0), .clocks = 1 };
	json_array_foreach (json_object_get(stored, "idle"), at, span)
		if (json_unpack(span, "[II]", &from, &until) == 0)
			add_span(i, from, until);
}

void idleness_save(const struct idleness *i, const struct session *s, json_t *stored)
{
	json_t *spans = json_array();

	for (const struct idle_span *span = i->spans; span < i->spans + i->count; span++)
		json_array_append_new(
			spans, json_pack("[II]", (json_int_t)span->from, (json_int_t)span->until));
	json_object_set_new(stored, "idle", spans);
	js_set_int(stored, "idle_since", s->box ? 0 : i->since);
}

/*
 * A file's time can lag by a tick, so a span ends by the coarse clock and begins by the fine one.
 */
void idleness_sample(struct idleness *i, struct session *s)
{
	int64_t until = read_clock(CLOCK_REALTIME_COARSE);
	uint64_t clocks = hash_clocks(s);

	if (i->since && clocks && clocks == i->clocks)
		add_span(i, i->since, until);
	else
		i->since = read_clock(CLOCK_REALTIME);
	i->clocks = clocks;
}

void idleness_interrupt(struct idleness *i, struct session *s)
{
	idleness_sample(i, s);
	i->since = 0;
}
