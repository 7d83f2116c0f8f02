#include "backends/sandbox/nesting.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "backends/probe/probe.h"
#include "base/fd.h"
#include "base/mem.h"

enum { HELD_MAX = 32 };

struct held_call {
	int listener;
	uint64_t id;
};

bool nesting_call(int number)
{
	static const int calls[] = { SYS_unshare,    SYS_clone,         SYS_setns,     SYS_mount,
				     SYS_umount2,    SYS_pivot_root,    SYS_open_tree, SYS_fsopen,
				     SYS_move_mount, SYS_mount_setattr, SYS_fspick };

	for (size_t i = 0; i < COUNT(calls); i++)
		if (calls[i] == number)
			return true;
	return false;
}

void nesting_note_address(struct sandbox *box, pid_t pid, const struct sockaddr_storage *to)
{
	const struct sockaddr_un *local = (const void *)to;
	struct sandbox_program by = { 0 };

	if (to->ss_family != AF_UNIX || !box->hooks.nesting || box->measured.privilege.weak ||
	    (strcmp(local->sun_path, "/var/run/docker.sock") != 0 &&
	     strcmp(local->sun_path, "/run/docker.sock") != 0))
		return;
	program_describe(pid, &by);
	box->hooks.nesting(box->hooks.arg, false, &by);
}

/*
 * The root of a new namespace can set a file's capabilities. In a session of root's they count on
 * the host too, and only the guard would refuse them.
 */
static bool could_empower_files(const struct launch *plan)
{
	return geteuid() == 0 && launch_writes_unguarded(plan);
}

/* The flags are in a register, so the caller cannot change them once they have been judged. */
bool nesting_attend(struct sandbox *box, int listener, const struct seccomp_notif *call)
{
	bool makes = call->data.nr == SYS_unshare || call->data.nr == SYS_clone;
	bool first = !box->nesting_calls.len;
	struct sandbox_program by = { 0 };

	if (!box->hooks.nesting || !(makes || (box->nested && nesting_call(call->data.nr))))
		return false;
	program_describe((pid_t)call->pid, &by);
	/* Landlock forbids mounts for good, and root can map itself only with CAP_SETFCAP. */
	if (!makes || call->data.args[0] & CLONE_NEWNS || box->row->root_inside ||
	    could_empower_files(box->plan)) {
		box->hooks.nesting(box->hooks.arg, false, &by);
		return false;
	}
	if (box->nesting_calls.len >= HELD_MAX * sizeof(struct held_call))
		return false;
	struct held_call held = { fcntl(listener, F_DUPFD_CLOEXEC, 3), call->id };

	if (held.listener < 0)
		return false;
	buf_add(&box->nesting_calls, &held, sizeof held);
	if (first)
		box->hooks.nesting(box->hooks.arg, true, &by);
	return true;
}

void sandbox_answer_nesting(struct sandbox *box, bool allowed)
{
	struct held_call *held = (void *)box->nesting_calls.data;

	if (allowed && !box->nested)
		privilege_add_nesting(&box->measured.privilege);
	box->nested |= allowed;
	for (size_t i = 0; i < box->nesting_calls.len / sizeof *held; i++) {
		struct seccomp_notif_resp verdict = {
			.id = held[i].id,
			.error = allowed ? 0 : -EPERM,
			.flags = allowed ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0,
		};

		ioctl(held[i].listener, SECCOMP_IOCTL_NOTIF_SEND, &verdict);
		fd_drop(&held[i].listener);
	}
	buf_free(&box->nesting_calls);
}

bool sandbox_nested(const struct sandbox *box)
{
	return box && box->nested;
}
