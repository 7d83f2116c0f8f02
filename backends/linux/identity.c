#include "backends/linux/identity.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

/* Above the ranges that distributions give to users and containers. */
enum { SPARE_IDS = 0x70000000 };

static void read_lines(const char *path, struct strv *out)
{
	AUTO_BUF struct buf text = { 0 };
	struct err ignored;

	file_read(AT_FDCWD, path, 16 << 20, &text, &ignored);
	strv_split(out, buf_text(&text), "\n");
}

/* Whether an id exists in the caller's own user namespace. */
static bool exists(unsigned long id)
{
	AUTO_STRV struct strv lines = { 0 };

	read_lines("/proc/self/uid_map", &lines);
	for (size_t i = 0; i < lines.count; i++) {
		char *rest;
		unsigned long first = strtoul(lines.items[i], &rest, 10);

		rest += strspn(rest, " ");
		if (id >= first && id - first < strtoul(rest + strcspn(rest, " "), NULL, 10))
			return true;
	}
	return false;
}

struct identity identity_choose(struct account inside)
{
	struct identity who = { .inside = inside, .host = { geteuid(), getegid() } };
	uid_t spare = SPARE_IDS + 2 * (uid_t)getpid();

	if (who.host.uid != 0)
		return who;
	if (!exists(spare + 1))
		spare = IDENTITY_NOBODY - 1;
	who.privileged = exists(spare + 1);
	if (who.privileged)
		who.host = (struct account){ spare, spare };
	return who;
}

void identity_keep_root(struct identity *who)
{
	who->host = (struct account){ geteuid(), getegid() };
}

int identity_check_nesting(const struct identity *who, const struct launch *plan, struct err *e)
{
	if (!(plan->weaken & WEAKEN_NESTING) || who->host.uid != 0)
		return 0;
	return err_set(e, 0,
		       "the agent would be the host's root here, and --weaken nesting would let it "
		       "out; start bellglass as an ordinary user, or use a virtual machine row");
}

static int write_map(pid_t pid, const char *file, const char *text, struct err *e)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, file);

	return file_poke(AT_FDCWD, path, text, e);
}

/* The first id that /etc/subuid or /etc/subgid gives to the caller, or 0. */
static unsigned long subordinate(const char *path)
{
	const struct passwd *user = getpwuid(geteuid());
	AUTO_FREE char *by_name = xasprintf("%s:", user ? user->pw_name : "");
	AUTO_FREE char *by_number = xasprintf("%u:", geteuid());
	AUTO_STRV struct strv lines = { 0 };

	read_lines(path, &lines);
	for (size_t i = 0; i < lines.count; i++)
		if (text_starts(lines.items[i], by_name) || text_starts(lines.items[i], by_number))
			return strtoul(lines.items[i] + strcspn(lines.items[i], ":") + 1, NULL, 10);
	return 0;
}

int identity_can_map_nobody(const struct launch *plan, struct err *e)
{
	if (identity_choose((struct account){ 0 }).privileged)
		return 0;
	AUTO_FREE char *helper = launch_find_program(plan, "newuidmap");

	if (!helper)
		return err_set(e, 0, "newuidmap is not installed; install the package uidmap");
	if (!subordinate("/etc/subuid") || !subordinate("/etc/subgid"))
		return err_set(e, 0,
			       "this user has no subordinate ids; run `sudo usermod --add-subuids "
			       "200000-265535 --add-subgids 200000-265535 $USER`");
	return 0;
}

/* kind is "uid" or "gid". */
static int map_by_helper(const char *kind, pid_t pid, unsigned inside, unsigned host,
			 const struct launch *plan, struct err *e)
{
	AUTO_FREE char *name = xasprintf("new%smap", kind), *ranges = xasprintf("/etc/sub%s", kind);
	AUTO_FREE char *helper = launch_find_program(plan, name);
	AUTO_FREE char *words = xasprintf("%d %u %u 1 %d %lu 1", pid, inside, host, IDENTITY_NOBODY,
					  subordinate(ranges));
	AUTO_STRV struct strv argv = { 0 };
	AUTO_BUF struct buf said = { 0 };

	if (!helper)
		return err_set(e, ENOENT, "run %s", name);
	strv_add(&argv, helper);
	strv_split(&argv, words, " ");
	int status = child_run(&(struct child_job){ .argv = argv.items, .errors = &said }, e);

	return status > 0 ? err_set(e, 0, "%s failed: %.300s", name,
				    said.len ? text_trim(said.data) : "")
			  : status;
}

static int map_one(const struct identity *who, const char *kind, pid_t pid, unsigned inside,
		   unsigned host, const struct launch *plan, struct err *e)
{
	AUTO_FREE char *file = xasprintf("%s_map", kind);
	AUTO_BUF struct buf map = { 0 };

	if (who->nobody && !who->privileged)
		return map_by_helper(kind, pid, inside, host, plan, e);
	buf_printf(&map, "%u %u 1\n", inside, host);
	if (who->nobody)
		buf_printf(&map, "%d %u 1\n", IDENTITY_NOBODY,
			   identity_choose(who->inside).host.uid + 1);
	return write_map(pid, file, buf_text(&map), e);
}

int identity_map(const struct identity *who, pid_t pid, const struct launch *plan, struct err *e)
{
	if (!who->privileged && !who->nobody && write_map(pid, "setgroups", "deny", e) < 0)
		return -1;
	if (map_one(who, "uid", pid, who->inside.uid, who->host.uid, plan, e) < 0)
		return -1;
	return map_one(who, "gid", pid, who->inside.gid, who->host.gid, plan, e);
}

/* Raw calls: libc's would signal every thread that the parent of a raw clone had. */
int identity_assume(const struct identity *who, struct err *e)
{
	struct account id = who->inside;

	if ((who->privileged && syscall(SYS_setgroups, 0, NULL) < 0) ||
	    syscall(SYS_setresgid, id.gid, id.gid, id.gid) < 0 ||
	    syscall(SYS_setresuid, id.uid, id.uid, id.uid) < 0)
		return err_set(e, errno, "become user %u", id.uid);
	return 0;
}

static int step_down(struct account from, struct account to, struct err *e)
{
	AUTO_FREE char *uids = xasprintf("%u %u 1\n", to.uid, from.uid);
	AUTO_FREE char *gids = xasprintf("%u %u 1\n", to.gid, from.gid);

	if (unshare(CLONE_NEWUSER) < 0)
		return err_set(e, errno, "make a nested user namespace");
	if (file_poke(AT_FDCWD, "/proc/self/setgroups", "deny", e) < 0 ||
	    file_poke(AT_FDCWD, "/proc/self/uid_map", uids, e) < 0)
		return -1;
	return file_poke(AT_FDCWD, "/proc/self/gid_map", gids, e);
}

int identity_descend(struct err *e)
{
	struct account own = { geteuid(), getegid() }, root = { 0, 0 };

	return step_down(own, root, e) < 0 ? -1 : step_down(root, own, e);
}

int identity_drop_capabilities(struct err *e)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	for (int cap = 0; prctl(PR_CAPBSET_DROP, cap, 0, 0, 0) == 0; cap++)
		;
	if (errno != EINVAL || syscall(SYS_capset, &header, none) < 0)
		return err_set(e, errno, "drop capabilities");
	return 0;
}

/* It shares the caller's memory, which makes it cheap, so it must touch none. */
__attribute__((no_sanitize("address"))) static int end_at_once(UNUSED void *arg)
{
	return 0;
}

/* Until it is reaped, a process that has ended still has its namespace and its maps. */
int identity_idmap(struct account owner, struct account as, struct err *e)
{
	_Alignas(16) char stack[16384];
	struct identity idmap = { .inside = owner, .host = as, .privileged = true };
	pid_t pid = clone(end_at_once, stack + sizeof stack,
			  CLONE_NEWUSER | CLONE_VM | CLONE_FILES | CLONE_VFORK | SIGCHLD, NULL);

	if (pid < 0)
		return err_set(e, errno, "make a user namespace");
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/user", pid);
	int fd = -1;

	if (identity_map(&idmap, pid, NULL, e) == 0 && (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
		err_set(e, errno, "open %s", path);
	child_wait(pid, -1);
	return fd;
}

static bool sysctl_is(const char *name, const char *value)
{
	AUTO_FREE char *path = xasprintf("/proc/sys/%s", name);
	AUTO_STRV struct strv lines = { 0 };

	read_lines(path, &lines);
	return strv_has(&lines, value);
}

int identity_explain_refusal(struct err *e)
{
	if (geteuid() != 0 && sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1"))
		return err_hint(
			e, "AppArmor restricts user namespaces here. Allow them for bellglass "
			   "alone, with "
			   "a profile that grants it `userns`: `make apparmor` in the source tree "
			   "installs one");
	if (sysctl_is("user/max_user_namespaces", "0"))
		return err_hint(e, "user namespaces are turned off; run `sudo sysctl "
				   "user.max_user_namespaces=15000`");
	if (geteuid() != 0 && sysctl_is("kernel/unprivileged_userns_clone", "0"))
		return err_hint(e, "user namespaces are turned off; run `sudo sysctl "
				   "kernel.unprivileged_userns_clone=1`");
	return err_hint(
		e, "this row needs user namespaces. Inside a container, start the container "
		   "with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
		   "--security-opt systempaths=unconfined`");
}
