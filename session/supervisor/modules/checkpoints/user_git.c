/* Git is asked, in the real workspace, since only it knows which includes apply. It runs nothing.
 */
#include "session/supervisor/modules/checkpoints/user_git.h"

#include <event2/event.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/timer.h"
#include "session/records/project.h"
#include "session/supervisor/modules/checkpoints/state.h"

#define WANTED "^(user\\.(name|email)|core\\.(hookspath|fsmonitor|excludesfile)|include.*\\.path)$"
#define EXCLUDES "core.excludesfile\n"

enum { PATIENCE_MS = 5000, SETTINGS_MAX = 64 << 10, EXCLUDES_MAX = 256 << 10, NONE_SET = 1 };

struct user_git {
	struct operation *op;
	struct child_watch *git;
	struct event *deadline;
	int out;
};

static char *excludes_path(const struct session *s, const struct strv *settings)
{
	AUTO_FREE char *home = paths_home(&(struct err){ 0 });
	const char *xdg = getenv("XDG_CONFIG_HOME");

	for (size_t i = settings->count; i--;) {
		if (!text_starts(settings->items[i], EXCLUDES))
			continue;
		const char *path = settings->items[i] + strlen(EXCLUDES);

		return *path == '/' ? xstrdup(path) : xasprintf("%s/%s", s->workspace, path);
	}
	return xdg && *xdg ? xasprintf("%s/git/ignore", xdg)
			   : xasprintf("%s/.config/git/ignore", home ? home : "");
}

/* Opening a pipe or a device could block, and neither has a size. */
static int read_excludes(struct operation *op, struct err *e)
{
	AUTO_FREE char *path = excludes_path(op->session, &op->job.git_settings);
	AUTO_BUF struct buf text = { 0 };
	struct stat st;

	if (!op->job.branch || stat(path, &st) < 0 || !S_ISREG(st.st_mode) || !st.st_size)
		return 0;
	if (file_read(AT_FDCWD, path, EXCLUDES_MAX, &text, e) < 0)
		return -1;
	op->job.git_excludes = buf_take(&text);
	return 0;
}

static void on_exited(void *arg, int status)
{
	struct session *s = arg;
	AUTO_FREE struct user_git *asked = mem_take(&s->checkpoints->user_git);
	AUTO_FD int out = asked->out;
	AUTO_BUF struct buf text = { 0 };
	struct err e = { 0 };

	event_free(asked->deadline);
	lseek(out, 0, SEEK_SET);
	int result =
		status == 0 || status == NONE_SET
			? file_slurp(out, "your git settings", SETTINGS_MAX, &text, &e)
			: err_set(&e, 0, "`git config` fails in the workspace; run it to see why");

	for (size_t at = 0; result == 0 && at < text.len; at += strlen(text.data + at) + 1)
		strv_add(&asked->op->job.git_settings, text.data + at);
	operation_continue(asked->op, result < 0 || read_excludes(asked->op, &e) < 0 ? &e : NULL);
}

static void on_overdue(UNUSED int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;

	on_exited(s, child_watch_finish(s->checkpoints->user_git->git, 0));
}

void user_git_finish(struct session *s)
{
	if (s->checkpoints->user_git)
		on_exited(s, child_watch_finish(s->checkpoints->user_git->git, PATIENCE_MS));
}

/* Root may apply in another user's repository. */
static pid_t start_git(const struct session *s, char *git, int out, struct err *e)
{
	static const char *const unset[] = { "GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR",
					     "GIT_CONFIG" };
	char *argv[] = { git,      "--no-pager", "-c",          "safe.directory=*",
			 "config", "--null",     "--type=path", "--get-regexp",
			 WANTED,   NULL };
	AUTO_STRV struct strv env = { 0 };
	AUTO_PROJECT struct project project = { 0 };

	project_find(s->workspace, &project);
	child_environment(NULL, &env);
	for (size_t i = 0; i < COUNT(unset); i++)
		strv_setenv(&env, unset[i], NULL);
	return child_spawn(
		&(struct child_job){ argv, env.items, .dir = project.top ? s->workspace : "/" },
		out, -1, e);
}

void user_git_ask(struct operation *op, operation_step *next)
{
	struct session *s = op->session;
	AUTO_FREE char *git = child_find("git", NULL);
	AUTO_FD int out = memfd_create("git settings", MFD_CLOEXEC);
	struct err e = { 0 };
	pid_t pid = !git      ? 0
		    : out < 0 ? err_set(&e, errno, "ask git for your settings")
			      : start_git(s, git, out, &e);
	struct child_watch *watch = pid > 0 ? child_watch(s->loop, pid, on_exited, s, &e) : NULL;

	op->next = next;
	if (!watch) {
		child_kill(pid);
		operation_continue(op, git ? &e : NULL);
		return;
	}
	struct user_git *asked = s->checkpoints->user_git = xcalloc(1, sizeof *asked);

	*asked = (struct user_git){ op, watch, evtimer_new(s->loop, on_overdue, s), fd_take(&out) };
	timer_start(asked->deadline, PATIENCE_MS);
	/* Without a sandbox nothing else needs the loop, which may have stopped. */
	if (!s->box)
		user_git_finish(s);
}

void user_git_locate(const struct session *s, struct real_repository *out)
{
	AUTO_PROJECT struct project p = { 0 };

	project_find(s->workspace, &p);
	if (p.top && !paths_within(p.common_dir, s->workspace))
		*out = (struct real_repository){ mem_take(&p.top), mem_take(&p.git_dir),
						 mem_take(&p.common_dir) };
}

void user_git_forget(struct real_repository *repository)
{
	free(repository->top);
	free(repository->git_dir);
	free(repository->common_dir);
}
