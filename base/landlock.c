#include "base/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/fd.h"

/* What kernels newer than the oldest supported headers add, and the ABI that added it. */
#define FS_REFER (1ULL << 13)          /* 2 */
#define FS_TRUNCATE (1ULL << 14)       /* 3 */
#define FS_RESOLVE_UNIX (1ULL << 16)   /* 9 */
#define SCOPE_SOCKETS_AND_SIGNALS 3ULL /* 6 */
struct ruleset {
	uint64_t handled_fs, handled_net, scoped;
};

#define FS_OF_FILES                                                                                \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_WRITE_FILE |                              \
	 LANDLOCK_ACCESS_FS_READ_FILE | FS_TRUNCATE | FS_RESOLVE_UNIX)

int landlock_abi(void)
{
	long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

	return abi < 0 ? 0 : (int)abi;
}

bool landlock_bars_moves(void)
{
	return landlock_abi() == 1;
}

static uint64_t handled(int abi)
{
	return (FS_REFER - 1) | (abi >= 2 ? FS_REFER : 0) | (abi >= 3 ? FS_TRUNCATE : 0) |
	       (abi >= 9 ? FS_RESOLVE_UNIX : 0);
}

static uint64_t rights_of(enum landlock_access access)
{
	switch (access) {
	case LANDLOCK_LIST:
		return LANDLOCK_ACCESS_FS_READ_DIR;
	case LANDLOCK_READ:
		return LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_READ_FILE;
	case LANDLOCK_RUN:
		return rights_of(LANDLOCK_READ) | LANDLOCK_ACCESS_FS_EXECUTE;
	case LANDLOCK_WRITE:
		return ~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK |
			 FS_RESOLVE_UNIX);
	case LANDLOCK_CONNECT:
		return FS_RESOLVE_UNIX;
	}
	return 0;
}

int landlock_begin(struct err *e)
{
	int abi = landlock_abi();
	struct ruleset wanted = {
		.handled_fs = handled(abi),
		.scoped = abi >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0,
	};

	if (abi == 0)
		return err_set(e, 0,
			       "this kernel has no Landlock; it needs Linux 5.13 or later, with "
			       "landlock in its lsm= boot parameter");
	/* An older kernel takes the longer struct as long as what it does not know is zero. */
	int ruleset = (int)syscall(SYS_landlock_create_ruleset, &wanted, sizeof wanted, 0);
	return ruleset < 0 ? err_set(e, errno, "create a Landlock ruleset") : ruleset;
}

int landlock_allow_fd(int ruleset, int fd, enum landlock_access access, struct err *e)
{
	struct landlock_path_beneath_attr rule = {
		.allowed_access = rights_of(access) & handled(landlock_abi()),
		.parent_fd = fd,
	};
	struct stat st;

	if (fstat(fd, &st) == 0 && !S_ISDIR(st.st_mode))
		rule.allowed_access &= FS_OF_FILES;
	if (rule.allowed_access &&
	    syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
		return err_set(e, errno, "add a Landlock rule");
	return 0;
}

int landlock_allow(int ruleset, const char *path, enum landlock_access access, struct err *e)
{
	AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);

	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
		return 0;
	if (fd < 0)
		return err_set(e, errno, "open %s", path);
	return landlock_allow_fd(ruleset, fd, access, e) < 0 ? err_wrap(e, "%s", path) : 0;
}

int landlock_enforce(int ruleset, struct err *e)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
		return err_set(e, errno, "enforce Landlock");
	return 0;
}
