#include "session/supervisor/modules/checkpoints/open_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "backends/linux/process_tree.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/timer.h"
#include "session/supervisor/modules/checkpoints/staged.h"
#include "session/supervisor/modules/checkpoints/state.h"

enum { FILES_MAX = 4096, EACH_MAX = 512, SLICE_MS = 2, SANDBOX_MS = 5000, HOST_MS = 500 };

struct open_search {
	struct operation *op;
	struct event *timer;
	char *host_root;  /* Where the host's programs see the workspace. */
	struct pids pids; /* Still to be read, from the end: the sandbox's, then the newest. */
	size_t hosts;     /* How many at the start are the host's. */
	int64_t deadline;

	/* Of the process that is being read, which lies just past the end of pids. */
	DIR *fds;
	size_t first; /* Where its files begin in the job. */
};

static void add_file(struct job *job, const char *path, const char *program, pid_t pid, bool inside)
{
	if (job->open_count < FILES_MAX)
		job->open[job->open_count++] =
			(struct open_file){ xstrdup(path), xstrdup(program), pid, inside };
}

static char *program_of(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/comm", pid);
	AUTO_BUF struct buf name = { 0 };

	file_read(AT_FDCWD, path, 64, &name, &(struct err){ 0 });
	return xstrndup(buf_text(&name), strcspn(buf_text(&name), "\n"));
}

/* Returns whether the process has more to tell. */
static bool read_descriptor(struct open_search *s)
{
	const char *root = s->pids.count < s->hosts ? s->host_root : s->op->session->workspace;
	const struct dirent *fd = readdir(s->fds);
	struct job *job = &s->op->job;
	char link[PATH_MAX] = "";

	if (!fd || readlinkat(dirfd(s->fds), fd->d_name, link, sizeof link - 1) < 0 ||
	    !paths_within(link, root) || !link[strlen(root)])
		return fd;
	const char *path = link + strlen(root) + 1;

	for (size_t i = s->first; i < job->open_count; i++)
		if (strcmp(job->open[i].path, path) == 0)
			return true;
	pid_t pid = s->pids.items[s->pids.count];
	AUTO_FREE char *program = program_of(pid);

	/* bellglass's own hold a file only for a program inside, which is listed itself. */
	if (text_starts(program, "bellglass"))
		return false;
	add_file(job, path, program, pid, false);
	return job->open_count - s->first < EACH_MAX;
}

static void next_process(struct open_search *s)
{
	if (s->pids.count == s->hosts)
		s->deadline = clock_ms() + HOST_MS;
	AUTO_FREE char *path = xasprintf("/proc/%d/fd", s->pids.items[--s->pids.count]);

	s->fds = opendir(path);
	s->first = s->op->job.open_count;
}

static void end_search(struct open_search *s)
{
	struct operation *op = s->op;

	if (!clock_left(s->deadline) && s->pids.count >= s->hosts && !op->job.open_unknown)
		op->job.open_unknown = xstrdup("the sandbox has too many open files to search");
	if (s->fds)
		closedir(s->fds);
	event_free(s->timer);
	pids_free(&s->pids);
	free(s->host_root);
	free(mem_take(&op->session->checkpoints->search));
	op->next(op);
}

/* Without a sandbox nothing else needs the loop, which may have stopped. */
static void read_slice(UNUSED int fd, UNUSED short what, void *arg)
{
	struct open_search *s = arg;
	int64_t pause = s->op->session->box ? clock_ms() + SLICE_MS : INT64_MAX;

	while ((s->fds || s->pids.count) && clock_left(s->deadline)) {
		if (clock_ms() >= pause) {
			timer_start(s->timer, 0);
			return;
		}
		if (!s->fds)
			next_process(s);
		else if (!read_descriptor(s))
			closedir(mem_take(&s->fds));
	}
	end_search(s);
}

/* `inside` is what a guest with a kernel of its own has open. */
static void search_host(void *arg, const struct sandbox_file *inside, size_t count,
			const struct err *why)
{
	struct operation *op = arg;
	struct session *session = op->session;
	struct open_search *s = session->checkpoints->search = xcalloc(1, sizeof *s);
	AUTO_PIDS struct pids own = { 0 }, all = { 0 };

	op->job.open = xcalloc(FILES_MAX, sizeof *op->job.open);
	op->job.open_unknown = why ? xstrdup(why->text) : NULL;
	for (size_t i = 0; i < count; i++)
		add_file(&op->job, inside[i].path, inside[i].program, inside[i].pid, true);
	*s = (struct open_search){ .op = op,
				   .timer = evtimer_new(session->loop, read_slice, s),
				   .host_root = staged_host_path(session, session->workspace),
				   .deadline = clock_ms() + SANDBOX_MS };
	if (session->box)
		sandbox_processes(session->box, &own);
	process_tree_all(&all);
	for (size_t i = 0; i < all.count; i++)
		if (!pids_has(&own, all.items[i]))
			pids_add(&s->pids, all.items[i]);
	s->hosts = s->pids.count;
	for (size_t i = own.count; i--;)
		pids_add(&s->pids, own.items[i]);
	read_slice(-1, 0, s);
}

void open_files_find(struct operation *op, operation_step *next)
{
	op->next = next;
	if (op->session->box)
		sandbox_open_files(op->session->box, op->session->workspace, search_host, op);
	else
		search_host(op, NULL, 0, NULL);
}

void open_files_finish(struct session *s)
{
	if (s->checkpoints->search)
		read_slice(-1, 0, s->checkpoints->search);
}
