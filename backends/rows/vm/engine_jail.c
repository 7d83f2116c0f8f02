#include "backends/rows/vm/engine_jail.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>

#include "backends/guest/messages.h"
#include "backends/linux/syscall_filter.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/ipc/await.h"
#include "base/mem.h"
#include "base/paths.h"

struct entry {
	const struct engine_jail_spec *spec;
	int sock; /* Its end of the channel. */
};

static int enter_tree(struct tree *tree, struct err *e)
{
	if (tree_open(tree, e) < 0)
		return -1;
	AUTO_FD int root = tree_new_root("/", e);

	if (root < 0 || tree_build(tree, root, e) < 0 || tree_mount_seal(root, e) < 0)
		return -1;
	return tree_pivot(root, e);
}

static int enter(void *arg, UNUSED int init, struct err *e)
{
	const struct entry *entry = arg;
	const struct engine_jail_spec *spec = entry->spec;

	if ((spec->tree && enter_tree(spec->tree, e) < 0) ||
	    (spec->set_up && spec->set_up(spec->arg, e) < 0))
		return -1;
	fcntl(entry->sock, F_SETFD, 0);
	return 0;
}

static int choose_limits(const struct engine_jail_spec *spec, struct engine_jail *jail,
			 struct err *e)
{
	jail->drops = spec->who != NULL;
	jail->capabilities = spec->capabilities;
	if (spec->env)
		strv_add_all(&jail->env, spec->env);
	if (spec->keeps_groups && syscall_filter_keeping_groups(&jail->groups_filter, e) < 0)
		return -1;
	return spec->who ? syscall_filter_confining(0, 0, &jail->filter, e) : 0;
}

int engine_jail_start(struct sandbox *box, const struct engine_jail_spec *spec,
		      struct engine_jail *out, struct err *e)
{
	/* Its end fails the next call, and the guest's end is noticed by itself. */
	static const struct channel_owner owner = { 0 };
	AUTO_FD int ours = -1, theirs = -1;
	struct namespaces child;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	AUTO_FREE char *number = xasprintf("%d", theirs);
	struct namespaces_spec namespaces = {
		.namespaces = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS,
		.who = spec->who,
		.network = spec->network,
		.stdio = { -1, box->log },
		.argv = (char *[]){ "bellglass-init", "jail", number, NULL },
		.enter = enter,
		.arg = &(struct entry){ spec, theirs },
	};
	int started = namespaces_start(box, &namespaces, &child, e);

	out->pid = child.pid;
	if (started < 0 || namespaces_finish(box, &child, e) < 0)
		return -1;
	out->channel = channel_new(fd_take(&ours), &owner, NULL);
	return choose_limits(spec, out, e);
}

static int call(const struct engine_jail *jail, struct message m, struct err *e)
{
	AUTO_MESSAGE void *reply =
		channel_await(jail->channel, m, done_layout, NAMESPACES_START_MS, e);

	if (!reply && (e->code == EPIPE || e->code == ETIMEDOUT))
		return err_set(e, 0, "the process that holds the engine's jail has gone");
	return reply ? 0 : -1;
}

int engine_jail_run(const struct engine_jail *jail, char *const argv[], const int *fds,
		    size_t count, struct err *e)
{
	AUTO_STRV struct strv words = { 0 };
	struct engine_fd given[ENGINE_FDS];
	struct engine_limits limits = { jail->drops,
					jail->capabilities,
					{ jail->groups_filter.data, jail->groups_filter.len },
					{ jail->filter.data, jail->filter.len },
					jail->env };

	strv_add_all(&words, argv);
	for (size_t i = 0; i < count; i++)
		given[i].is.fd = fds[i];
	return call(jail, MESSAGE(engine_run, words, given, count, limits), e);
}

int engine_jail_signal(const struct engine_jail *jail, int number, struct err *e)
{
	return call(jail, MESSAGE(engine_signal, number), e);
}

void engine_jail_stop(struct engine_jail *jail)
{
	child_kill(jail->pid);
	channel_free(jail->channel);
	buf_free(&jail->filter);
	buf_free(&jail->groups_filter);
	strv_free(&jail->env);
	*jail = (struct engine_jail){ 0 };
}

static void add_if_there(struct tree *tree, const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);

	if (real && strcmp(real, path) != 0 && paths_within(real, "/usr"))
		tree_add(tree, TREE_LINK, ROLE_SYSTEM, real, path);
	else if (real)
		tree_add(tree, TREE_RO, ROLE_SYSTEM, real, path);
}

void engine_jail_add_system(struct tree *tree, const char *program)
{
	static const char *const system[] = {
		"/usr", "/lib", "/lib64", "/nix/store", "/etc/alternatives", "/etc/ld.so.cache"
	};
	static const char *const beside[] = { "lib", "lib64", "share/qemu" };
	AUTO_FREE char *bin = paths_parent(program), *prefix = paths_parent(bin);

	tree_add(tree, TREE_DEVICE, ROLE_SYSTEM, "/dev/null", "/dev/null");
	tree_add(tree, TREE_DEVICE, ROLE_SYSTEM, "/dev/urandom", "/dev/urandom");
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
