/* The transport that mounts a jailed file server in the directory's place. */
#include <sys/mman.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/fileserver/messages.h"
#include "session/supervisor/modules/guard/private.h"

/*
 * The FUSE device stays in the queue of `mounted`, so the mount outlives a server. Its programs
 * then wait for the next one, and the real directory is never what lies underneath.
 */
struct served {
	int mounted, row_end, memory, device;
	char *drafts;
};

static int set_up(struct guarded_tree *t, struct guard_tree tree, struct err *e)
{
	const struct served *v = t->process->state;

	if (t->process->replaced && session_confirm_workspace(t->session, e) < 0)
		return -1;
	guarded_send(t, MESSAGE(fileserver_setup, tree, { v->mounted }, { v->memory }, v->drafts,
				backend_account(t->session->row).uid == 0,
				backend_nests(t->session->row)));
	return 0;
}

/* Once the last server is gone too, whoever waits for it gets an error. */
static void let_go(struct guarded_tree *t)
{
	struct served *v = t->process->state;

	if (t->process->helper)
		helper_watch(t->process->helper, -1);
	fd_drop(&v->device);
	fd_drop(&v->mounted);
}

static void on_waiting(void *arg, struct message *m)
{
	const struct guarded_tree *t = arg;

	t->process->waiting = ((struct fileserver_waiting *)m->body)->count;
}

static int open_tree(struct guarded_tree *t, struct mount *mount, struct err *e)
{
	struct served *v = t->process->state = xcalloc(1, sizeof *v);
	int pair[2] = { -1, -1 };
	int paired = socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, pair);

	*v = (struct served){
		.mounted = pair[0],
		.row_end = pair[1],
		.memory = memfd_create("requests", MFD_CLOEXEC),
		.device = -1,
		.drafts = xasprintf("%s/drafts-XXXXXX", t->session->plan.scratch),
	};
	if (paired < 0 || v->memory < 0 || !mkdtemp(v->drafts))
		return err_set(e, errno, "prepare the file server");
	mount->server = v->row_end;
	if (guard_process_start(t, e) < 0)
		return -1;
	arrival_ready(t, NULL);
	return 0;
}

/* A server that is stopped would not tell of a request. */
static int start(struct guarded_tree *t, struct err *e)
{
	struct served *v = t->process->state;

	v->device = launch_peek_served(v->mounted, &(struct mount_served){ 0 });
	if (v->device < 0)
		return err_set(e, errno, "the row has not mounted the file server");
	helper_watch(t->process->helper, v->device);
	return 0;
}

static void close_tree(struct guarded_tree *t)
{
	struct served *v = t->process->state;

	guard_process_stop(t);
	let_go(t);
	fd_drop(&v->row_end);
	fd_drop(&v->memory);
	free(v->drafts);
	free(v);
}

static const struct handler handlers[] = { { fileserver_waiting_layout, on_waiting }, { 0 } };

const struct transport served_transport = {
	.name = "served",
	.program = "bellglass-fileserver",
	.title = "the file server",
	.journal_kind = "file-server",
	.handlers = handlers,
	.open = open_tree,
	.set_up = set_up,
	.start = start,
	.retired = let_go,
	.close = close_tree,
};
