/*
 * As execvpe, but through execveat. A watched task's execve waits for the supervisor, which at this
 * moment is waiting for the task.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backends/guest/init.h"
#include "base/mem.h"

static int try_path(char *path, const struct strv *argv, const struct strv *env)
{
	AUTO_STRV struct strv script = { 0 };

	syscall(SYS_execveat, AT_FDCWD, path, argv->items, env->items, 0);
	if (errno != ENOEXEC)
		return errno;
	strv_add_all(&script, (char *[]){ "sh", path, NULL });
	strv_add_all(&script, argv->items + 1);
	syscall(SYS_execveat, AT_FDCWD, "/bin/sh", script.items, env->items, 0);
	return ENOEXEC;
}

int exec_program(const struct strv *argv, const struct strv *env)
{
	char *name = argv->items[0];
	const char *path = strv_getenv(env, "PATH");
	AUTO_STRV struct strv dirs = { 0 };
	int error = ENOENT;

	if (strchr(name, '/') || !*name)
		return try_path(name, argv, env);
	strv_split(&dirs, path ? path : "/usr/bin:/bin", ":");
	for (size_t i = 0; i < dirs.count; i++) {
		AUTO_FREE char *candidate = xasprintf("%s/%s", dirs.items[i], name);
		int refusal = try_path(candidate, argv, env);

		/* A directory that cannot be searched does not make the program exist. */
		if (refusal != ENOENT && access(candidate, F_OK) == 0)
			error = refusal;
	}
	return error;
}
