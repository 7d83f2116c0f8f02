#include "backends/linux/identity.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/id_map.h"
#include "base/mem.h"
#include "base/text.h"

/* Above the ranges that distributions give to users and containers. */
enum { SPARE_IDS = 0x70000000 };

/* Root's sessions share one range for their other ids, as a user's do, so that files keep them. */
enum { ROOTS_RANGE = 0x71000000, OTHERS_MAX = 65535 };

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

struct id_range {
	unsigned long first, count;
};

/* The first range that /etc/subuid or /etc/subgid gives to the caller, or zeros. */
static struct id_range subordinate(const char *path)
{
	const struct passwd *user = getpwuid(geteuid());
	AUTO_FREE char *by_name = xasprintf("%s:", user ? user->pw_name : "");
	AUTO_FREE char *by_number = xasprintf("%u:", geteuid());
	AUTO_STRV struct strv lines = { 0 };

	read_lines(path, &lines);
	for (size_t i = 0; i < lines.count; i++) {
		char *rest = lines.items[i];

		if (!text_starts(rest, by_name) && !text_starts(rest, by_number))
			continue;
		unsigned long first = strtoul(rest + strcspn(rest, ":") + 1, &rest, 10);

		return (struct id_range){ first, *rest ? strtoul(rest + 1, NULL, 10) : 0 };
	}
	return (struct id_range){ 0 };
}

int identity_can_map_nobody(const struct launch *plan, struct err *e)
{
	if (identity_choose((struct account){ 0 }).privileged)
		return 0;
	AUTO_FREE char *helper = launch_find_program(plan, "newuidmap");

	if (!helper)
		return err_set(e, 0, "newuidmap is not installed; install the package uidmap");
	if (!subordinate("/etc/subuid").count || !subordinate("/etc/subgid").count)
		return err_set(e, 0,
			       "this user has no subordinate ids; run `sudo usermod --add-subuids "
			       "200000-265535 --add-subgids 200000-265535 $USER`");
	return 0;
}

unsigned identity_count_others(const struct launch *plan)
{
	if (geteuid() == 0)
		return exists(ROOTS_RANGE + OTHERS_MAX) ? OTHERS_MAX : 0;
	if (identity_can_map_nobody(plan, &(struct err){ 0 }) < 0)
		return 0;
	unsigned long users = subordinate("/etc/subuid").count;
	unsigned long groups = subordinate("/etc/subgid").count;

	return (unsigned)MIN(MIN(users, groups), OTHERS_MAX);
}

/* kind is "uid" or "gid". */
static int map_by_helper(const char *kind, pid_t pid, const char *map, const struct launch *plan,
			 struct err *e)
{
	AUTO_FREE char *name = xasprintf("new%smap", kind);
	AUTO_FREE char *helper = launch_find_program(plan, name);
	AUTO_FREE char *words = xasprintf("%d %s", pid, map);
	AUTO_STRV struct strv argv = { 0 };
	AUTO_BUF struct buf said = { 0 };

	if (!helper)
		return err_set(e, ENOENT, "run %s", name);
	strv_add(&argv, helper);
	strv_split(&argv, words, " \n");
	int status = child_run(&(struct child_job){ .argv = argv.items, .errors = &said }, e);

	return status > 0 ? err_set(e, 0, "%s failed: %.300s", name,
				    said.len ? text_trim(said.data) : "")
			  : status;
}

static int map_one(const struct identity *who, const char *kind, pid_t pid, unsigned inside,
		   unsigned host, const struct launch *plan, struct err *e)
{
	AUTO_FREE char *file = xasprintf("%s_map", kind), *ranges = xasprintf("/etc/sub%s", kind);
	AUTO_BUF struct buf map = { 0 };
	bool helped = (who->nobody || who->others) && !who->privileged;
	unsigned long first = helped ? subordinate(ranges).first : ROOTS_RANGE;
	/* Where the range is too short to reach nobody, its last id stands for nobody. */
	bool apart = who->nobody && who->others < IDENTITY_NOBODY;
	unsigned others = who->others - (apart && who->others);

	buf_printf(&map, "%u %u 1\n", inside, host);
	if (others)
		buf_printf(&map, "1 %lu %u\n", first, others);
	if (apart)
		buf_printf(&map, "%d %lu 1\n", IDENTITY_NOBODY,
			   helped ? first + others : identity_choose(who->inside).host.uid + 1);
	return helped ? map_by_helper(kind, pid, buf_text(&map), plan, e)
		      : write_map(pid, file, buf_text(&map), e);
}

int identity_map(const struct identity *who, pid_t pid, const struct launch *plan, struct err *e)
{
	if (!who->privileged && !who->nobody && !who->others &&
	    write_map(pid, "setgroups", "deny", e) < 0)
		return -1;
	if (map_one(who, "uid", pid, who->inside.uid, who->host.uid, plan, e) < 0)
		return -1;
	return map_one(who, "gid", pid, who->inside.gid, who->host.gid, plan, e);
}

static _Noreturn void remove_as_root(const char *path, int sock)
{
	struct err e;
	char go;

	prctl(PR_SET_DUMPABLE, 1);
	_exit(unshare(CLONE_NEWUSER) < 0 || write(sock, "", 1) != 1 || read(sock, &go, 1) != 1 ||
	      file_remove_tree(AT_FDCWD, path, &e) < 0);
}

int identity_remove_tree(const char *path, struct err *e)
{
	struct identity who = identity_choose((struct account){ 0 });
	AUTO_FD int ours = -1, theirs = -1;
	char ready;

	if (file_remove_tree(AT_FDCWD, path, e) == 0)
		return 0;
	who.others = geteuid() == 0 ? 0 : identity_count_others(NULL);
	if (who.others && fd_pair(&ours, &theirs) == 0) {
		pid_t pid = child_fork("bellglass-rm", &theirs, 1, e);

		if (pid == 0)
			remove_as_root(path, theirs);
		fd_drop(&theirs);
		if (pid > 0 && fd_read_full(ours, &ready, 1) == 1 &&
		    identity_map(&who, pid, NULL, e) == 0)
			fd_send(ours, "", 1, NULL, 0);
		fd_drop(&ours);
		if (pid > 0)
			child_wait(pid, -1);
	}
	/* If anything is left, this says why. */
	return file_remove_tree(AT_FDCWD, path, e);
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
	return id_map_write(uids, gids, e);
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

/* The other ids of root's sessions are on the disk as they are. */
static int write_idmap(pid_t pid, const char *file, unsigned owner, unsigned as, struct err *e)
{
	AUTO_BUF struct buf map = { 0 };

	buf_printf(&map, "%u %u 1\n", owner, as);
	if (owner < ROOTS_RANGE && identity_count_others(NULL))
		buf_printf(&map, "%d %d %d\n", ROOTS_RANGE, ROOTS_RANGE, OTHERS_MAX);
	return write_map(pid, file, buf_text(&map), e);
}

/* Until it is reaped, a process that has ended still has its namespace and its maps. */
int identity_idmap(struct account owner, struct account as, struct err *e)
{
	_Alignas(16) char stack[16384];
	pid_t pid = clone(end_at_once, stack + sizeof stack,
			  CLONE_NEWUSER | CLONE_VM | CLONE_FILES | CLONE_VFORK | SIGCHLD, NULL);

	if (pid < 0)
		return err_set(e, errno, "make a user namespace");
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/user", pid);
	int fd = -1;

	if (write_idmap(pid, "uid_map", owner.uid, as.uid, e) == 0 &&
	    write_idmap(pid, "gid_map", owner.gid, as.gid, e) == 0 &&
	    (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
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
