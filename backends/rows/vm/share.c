#include "backends/rows/vm/share.h"

#include <linux/capability.h>
#include <string.h>

#include "backends/rows/vm/engine_jail.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/unix.h"

#define TREE "/export/tree"
#define IMAGE "/export/image"

struct share {
	struct sandbox *box;
	struct identity who;
	struct engine_jail engine_jail;
	int socks[SHARES];
};

char *share_program(const struct launch *plan, struct err *e)
{
	static const char *const packaged[] = { "/usr/libexec/virtiofsd", "/usr/lib/virtiofsd",
						"/usr/lib/qemu/virtiofsd" };
	AUTO_FREE char *found = launch_find_program(plan, "virtiofsd");
	char *path = found ? realpath(found, NULL) : NULL;

	for (size_t i = 0; !path && i < COUNT(packaged); i++)
		path = realpath(packaged[i], NULL);
	if (!path) {
		err_set(e, 0, "virtiofsd is not installed");
		err_install(e, "virtiofsd");
	}
	return path;
}

/* It needs to be root of its user namespace, but not to mount, nor to look into the engine jail. */
static const uint32_t capabilities = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER |
				     1U << CAP_DAC_READ_SEARCH | 1U << CAP_FSETID |
				     1U << CAP_SETGID | 1U << CAP_SETUID | 1U << CAP_SETPCAP |
				     1U << CAP_SYS_CHROOT | 1U << CAP_MKNOD | 1U << CAP_SETFCAP;

static int jail(struct share *s, const char *program, struct err *e)
{
	const struct launch *plan = s->box->plan;
	AUTO_TREE struct tree tree = { .scratch = plan->scratch };

	engine_jail_add_system(&tree, program);
	tree_add(&tree, TREE_PROC, ROLE_SYSTEM, NULL, "/proc");
	if (plan->image)
		tree_add(&tree, TREE_RO, ROLE_TOOLCHAIN, plan->image, IMAGE);
	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++) {
		AUTO_FREE char *target = xasprintf(TREE "%s", m->target);

		/* The guest has its own, and could fill these. */
		if (m->kind != MOUNT_TMPFS)
			tree_add_mount(&tree, m, target);
	}
	tree_prepare(&tree, &s->who);
	/*
	 * QEMU's virtiofsd gives up if it cannot drop its supplementary groups, which an ordinary
	 * user's namespace forbids. They are that user's own, so it is told that it has.
	 */
	struct engine_jail_spec spec = { &s->who, &tree, CAPTURE_NONE, .capabilities = capabilities,
					 .keeps_groups = true };

	/* Else glibc counts the CPUs at its ninth thread, and virtiofsd's own filter kills it. */
	spec.env = (char *[]){ "MALLOC_ARENA_MAX=8", NULL };
	return engine_jail_start(s->box, &spec, &s->engine_jail, e);
}

/* QEMU's own virtiofsd, which QEMU 8 dropped, and the standalone one take different options. */
static void add_options(struct strv *argv, const char *help, enum share_kind kind, const char *dir)
{
	/* A held write keeps its thread until the user answers. By default there is only one. */
	if (kind == SHARE_FILES)
		strv_add(argv, "--thread-pool-size=16");
	if (!strstr(help, "--shared-dir")) {
		strv_split(argv,
			   "--fd=3 --rlimit-nofile=0 -o sandbox=chroot,log_level=err,no_xattr -o",
			   " ");
		strv_addf(argv, "source=%s,%s", dir,
			  kind == SHARE_BASE ? "cache=always"
					     : "cache=auto,timeout=0,no_readdirplus");
		return;
	}
	strv_split(argv,
		   "--fd=3 --rlimit-nofile=0 --sandbox=chroot --log-level=error "
		   "--inode-file-handles=never",
		   " ");
	strv_addf(argv, "--shared-dir=%s", dir);
	strv_add(argv, kind == SHARE_BASE ? "--cache=always" : "--cache=never");
	if (kind == SHARE_FILES && strstr(help, "--allow-mmap"))
		strv_add(argv, "--allow-mmap");
	/* An overlay does not see into the mounts below its lower layer. */
	if (strstr(help, "--no-announce-submounts"))
		strv_add(argv, "--no-announce-submounts");
}

static int serve(struct share *s, const char *program, const char *help, enum share_kind kind,
		 struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/virtiofs", s->box->plan->scratch);
	AUTO_FD int listener = unix_listen(path);
	AUTO_STRV struct strv argv = { 0 };

	if (listener < 0 || (s->socks[kind] = unix_connect(path)) < 0 || unlink(path) < 0)
		return err_set(e, errno, "make the socket %s", path);
	strv_add(&argv, program);
	add_options(&argv, help, kind, kind == SHARE_BASE && s->box->plan->image ? IMAGE : TREE);
	return engine_jail_run(&s->engine_jail, argv.items, &listener, 1, e);
}

struct share *share_start(struct sandbox *box, struct err *e)
{
	struct share *s = xcalloc(1, sizeof *s);
	AUTO_FREE char *program = share_program(box->plan, e);
	AUTO_BUF struct buf help = { 0 };
	struct child_job ask = { .argv = (char *[]){ program, "--help", NULL }, .out = &help };

	*s = (struct share){ box, identity_choose((struct account){ 0 }), .socks = { -1, -1 } };
	if (!program || child_run(&ask, e) < 0 || jail(s, program, e) < 0 ||
	    serve(s, program, buf_text(&help), SHARE_BASE, e) < 0 ||
	    serve(s, program, buf_text(&help), SHARE_FILES, e) < 0) {
		share_stop(s);
		return NULL;
	}
	/*
	 * Where root's files cannot be shown as another user's, this is the more privileged part.
	 */
	if (s->who.host.uid == 0)
		box->subject = s->engine_jail.pid;
	box->who = s->who;
	box->served = (struct served_tree){ s->engine_jail.pid, TREE, .tag = "files" };
	return s;
}

void share_stop(struct share *s)
{
	if (!s)
		return;
	engine_jail_stop(&s->engine_jail);
	for (size_t i = 0; i < COUNT(s->socks); i++)
		fd_drop(&s->socks[i]);
	free(s);
}

int share_take(struct share *s, enum share_kind kind)
{
	return fd_take(&s->socks[kind]);
}
