/*
 * Preloaded under a runsc older than March 2023, which refuses AT_NO_AUTOMOUNT in statx. Without
 * it, `ls -l` and `stat` from coreutils 9 fail on every file. The flag means nothing in gVisor.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int statx(int dir, const char *path, int flags, unsigned mask, struct statx *out)
{
	return (int)syscall(SYS_statx, dir, path, flags & ~AT_NO_AUTOMOUNT, mask, out);
}
