/* The guest's memory, /tmp included, is one file of the Sentry's, for which no process is charged.
 */
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backends/rows/oci/gvisor.h"
#include "base/fd.h"
#include "base/mem.h"

#define MEMORY_FILE "/memfd:runsc-memory"

enum { FDS_MAX = 256 }; /* It is opened before any file of the guest's. */

/* The Sentry may be another user, whose /proc is closed to us, but its user namespace is ours. */
int64_t gvisor_memory_used(struct sandbox *box)
{
	AUTO_FD int sentry = (int)syscall(SYS_pidfd_open, box->subject, 0);

	for (int theirs = 0; sentry >= 0 && theirs < FDS_MAX; theirs++) {
		AUTO_FD int fd = (int)syscall(SYS_pidfd_getfd, sentry, theirs, 0);
		char path[32], name[sizeof MEMORY_FILE] = "";
		struct stat st;

		snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
		if (fd >= 0 && readlink(path, name, sizeof name - 1) > 0 &&
		    strcmp(name, MEMORY_FILE) == 0 && fstat(fd, &st) == 0)
			return st.st_blocks * S_BLKSIZE;
	}
	return 0;
}
