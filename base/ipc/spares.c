#include "base/ipc/spares.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "base/paths.h"

struct spares {
	struct spares *next;
	const char *name;
	struct spare spare;
};

int spares_open(const char *name, struct err *e)
{
	AUTO_FREE char *path = paths_program(name, e);
	int program = path ? open(path, O_PATH | O_CLOEXEC) : -1;

	return program < 0 && path ? err_set(e, errno, "open %s", path) : program;
}

/* The sanitizers' options and the loader's path are no secrets, and it may not run without. */
static _Noreturn void become(const char *name, int opened, int sock, int delay_ms)
{
	static const char *const kept[] = { "LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS" };
	struct strv all = { 0 }, env = { 0 };
	int program = fcntl(opened, F_DUPFD_CLOEXEC, JAILED_SOCKET + 1);

	if (getenv(kept[0]))
		child_environment(NULL, &all);
	for (size_t i = 0; i < COUNT(kept); i++)
		strv_setenv(&env, kept[i], i ? getenv(kept[i]) : strv_getenv(&all, kept[i]));
	if (delay_ms)
		usleep((useconds_t)delay_ms * 1000);
	if (dup2(sock, JAILED_SOCKET) >= 0 && fcntl(JAILED_SOCKET, F_SETFD, 0) == 0)
		fexecve(program, (char *[]){ (char *)name, NULL },
			env.items ? env.items : (char *[]){ NULL });
	perror(name);
	_exit(127);
}

int spares_spawn(const char *name, int delay_ms, struct spare *out, struct err *e)
{
	AUTO_FD int ours = -1, theirs = -1;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	pid_t pid = child_fork(name, (int[]){ theirs, out->program }, 2, e);

	if (pid == 0)
		become(name, out->program, theirs, delay_ms);
	if (pid < 0)
		return -1;
	out->pid = pid;
	out->sock = fd_take(&ours);
	return 0;
}

void spares_add(struct spares **all, const char *name)
{
	struct err ignored;
	struct spares it = { *all, name, { .program = spares_open(name, &ignored) } };

	if (it.spare.program >= 0 && spares_spawn(name, 0, &it.spare, &ignored) == 0)
		*all = xmemdup(&it, sizeof it);
	else
		fd_drop(&it.spare.program);
}

bool spares_take(struct spares **all, const char *name, struct spare *out)
{
	while (all && *all && strcmp((*all)->name, name) != 0)
		all = &(*all)->next;
	if (!all || !*all)
		return false;
	AUTO_FREE struct spares *it = *all;

	*all = it->next;
	*out = it->spare;
	return true;
}

void spares_free(struct spares **all)
{
	for (struct spare left; *all && spares_take(all, (*all)->name, &left);) {
		child_kill(left.pid);
		close(left.sock);
		close(left.program);
	}
}
