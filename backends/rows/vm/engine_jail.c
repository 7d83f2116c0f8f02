#include "backends/rows/vm/engine_jail.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "backends/linux/namespaces.h"
#include "backends/linux/syscall_filter.h"
#include "backends/linux/tree_mount.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/jail.h"
#include "base/mem.h"
#include "base/paths.h"

/* An order is a program's words, each ended by a NUL, or a NUL and a signal for all programs. */
enum { ORDER_MAX = 32 << 10, PATIENCE_MS = 60000, FIRST_FD = 3, HIGH_FD = 64 };

struct post {
	const struct engine_jail_spec *spec;
	int orders;
};

static int become(const struct engine_jail_spec *spec, char *const argv[], int *fds, size_t count,
		  struct err *e)
{
	struct rlimit files;

	for (size_t i = 0; i < count; i++)
		fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, HIGH_FD);
	for (size_t i = 0; i < count; i++)
		if (dup2(fds[i], FIRST_FD + (int)i) < 0)
			return err_set(e, errno, "hand %s its descriptors", argv[0]);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(SIGCHLD, SIG_DFL);
	if (spec->confine && spec->confine(spec->arg, e) < 0)
		return -1;
	execve(argv[0], argv, environ);
	return err_set(e, errno, "run %s", argv[0]);
}

static void run(const struct engine_jail_spec *spec, const char *words, size_t size, int *fds,
		size_t count, struct err *e)
{
	AUTO_STRV struct strv argv = { 0 };
	AUTO_FD int heard = -1, said = -1;

	for (size_t at = 0; at < size; at += strlen(words + at) + 1)
		strv_add(&argv, words + at);
	/* Not libc's fork, whose idea of this process is still the supervisor. */
	long pid = fd_pipe(&heard, &said) < 0 ? -1 : syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L);

	if (pid == 0) {
		said = fcntl(said, F_DUPFD_CLOEXEC, 2 * HIGH_FD);
		become(spec, argv.items, fds, count, e);
		fd_write_all(said, e, sizeof *e);
		_exit(125);
	}
	if (pid < 0)
		err_set(e, errno, "start %s", words);
	fd_drop(&said);
	if (pid > 0)
		fd_read_full(heard, e, sizeof *e);
}

static _Noreturn void serve(const struct post *post)
{
	for (;;) {
		char words[ORDER_MAX + 1] = "";
		int fds[FD_PASS_MAX];
		size_t count = COUNT(fds);
		ssize_t size = fd_receive(post->orders, words, ORDER_MAX, fds, &count);
		struct err e = { 0 };

		if (size <= 0)
			_exit(0);
		if (*words)
			run(post->spec, words, (size_t)size, fds, count, &e);
		else if (getpid() == 1 && kill(-1, words[1]) == 0 && words[1] == SIGKILL)
			waitpid(-1, NULL, 0); /* With SIGCHLD ignored, until none is left. */
		while (count)
			close(fds[--count]);
		fd_send(post->orders, &e, sizeof e, NULL, 0);
	}
}

static int enter_tree(struct tree *tree, struct err *e)
{
	if (tree_open(tree, e) < 0)
		return -1;
	AUTO_FD int root = tree_new_root("/", e);

	if (root < 0 || tree_build(tree, root, e) < 0 || tree_mount_seal(root, e) < 0)
		return -1;
	return tree_pivot(root, e);
}

/* It keeps capabilities that its programs lack, which is what keeps them out of its memory. */
static int enter(void *arg, struct err *e)
{
	const struct post *post = arg;
	const struct engine_jail_spec *spec = post->spec;

	prctl(PR_SET_NAME, "bg-warden");
	jail_forget_environment();
	if ((spec->tree && enter_tree(spec->tree, e) < 0) ||
	    (spec->furnish && spec->furnish(spec->arg, e) < 0))
		return -1;
	signal(SIGCHLD, SIG_IGN);
	fd_close_others(&post->orders, 1);
	serve(post);
}

int engine_jail_start(struct sandbox *box, const struct engine_jail_spec *spec,
		      struct engine_jail *out, struct err *e)
{
	struct namespaces child;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return err_set(e, errno, "make a socket pair");
	AUTO_FD int ours = pair[0], theirs = pair[1];
	struct namespaces_spec namespaces = {
		.namespaces = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS,
		.who = spec->who,
		.network = spec->network,
		.stdio = { -1, box->log },
		.enter = enter,
		.arg = &(struct post){ spec, theirs },
	};

	if (namespaces_start(box, &namespaces, &child, e) < 0 ||
	    namespaces_finish(box, &child, e) < 0) {
		child_kill(child.pid);
		return -1;
	}
	*out = (struct engine_jail){ child.pid, fd_take(&ours) };
	return 0;
}

static int order(const struct engine_jail *w, const struct buf *words, const int *fds, size_t count,
		 struct err *e)
{
	struct err outcome;

	if (words->len > ORDER_MAX)
		return err_set(e, E2BIG, "run %s", words->data);
	if (fd_send(w->orders, words->data, words->len, fds, count) < 0 ||
	    fd_wait(w->orders, POLLIN, PATIENCE_MS) <= 0 ||
	    read(w->orders, &outcome, sizeof outcome) != sizeof outcome)
		return err_set(e, 0, "the process that holds the engine's jail has gone");
	if (!*outcome.text)
		return 0;
	*e = outcome;
	return -1;
}

int engine_jail_run(const struct engine_jail *w, char *const argv[], const int *fds, size_t count,
		    struct err *e)
{
	AUTO_BUF struct buf words = { 0 };

	for (; *argv; argv++)
		buf_add(&words, *argv, strlen(*argv) + 1);
	return order(w, &words, fds, count, e);
}

int engine_jail_signal(const struct engine_jail *w, int number, struct err *e)
{
	char words[] = { '\0', (char)number };

	return order(w, &(struct buf){ .data = words, .len = sizeof words }, NULL, 0, e);
}

void engine_jail_stop(struct engine_jail *w)
{
	if (!w->pid)
		return;
	child_kill(w->pid);
	close(w->orders);
	*w = (struct engine_jail){ 0 };
}

static void add_if_there(struct tree *tree, const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);

	if (real && strcmp(real, path) != 0 && paths_within(real, "/usr"))
		tree_add(tree, PIECE_LINK, ROLE_SYSTEM, real, path);
	else if (real)
		tree_add(tree, PIECE_RO, ROLE_SYSTEM, real, path);
}

void engine_jail_add_system(struct tree *tree, const char *program)
{
	static const char *const system[] = {
		"/usr", "/lib", "/lib64", "/nix/store", "/etc/alternatives", "/etc/ld.so.cache"
	};
	static const char *const beside[] = { "lib", "lib64", "share/qemu" };
	AUTO_FREE char *bin = paths_parent(program), *prefix = paths_parent(bin);

	tree_add(tree, PIECE_DEVICE, ROLE_SYSTEM, "/dev/null", "/dev/null");
	tree_add(tree, PIECE_DEVICE, ROLE_SYSTEM, "/dev/urandom", "/dev/urandom");
	for (size_t i = 0; i < COUNT(system); i++)
		add_if_there(tree, system[i]);
	if (paths_within(program, "/usr") || paths_within(program, "/nix/store"))
		return;
	add_if_there(tree, program);
	for (size_t i = 0; strcmp(prefix, "/") != 0 && i < COUNT(beside); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", prefix, beside[i]);

		add_if_there(tree, path);
	}
}

int engine_jail_filter(struct err *e)
{
	AUTO_BUF struct buf code = { 0 };

	if (syscall_filter_confining(SYSCALL_FILTER_STRICT, 0, &code, e) < 0)
		return -1;
	struct sock_fprog program = { (unsigned short)(code.len / sizeof(struct sock_filter)),
				      (struct sock_filter *)(void *)code.data };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
		return err_set(e, errno, "load the engine's system call filter");
	return 0;
}
