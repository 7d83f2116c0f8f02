/*
 * Starts Firecracker in a jail. Its own jailer needs root, and a Firecracker that is static since
 * nothing else is copied in. Otherwise it gets the jail that QEMU gets.
 */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "backends/rows/vm/boot/elf.h"
#include "backends/rows/vm/firecracker.h"
#include "base/clock.h"
#include "base/coroutine.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/unix.h"

#define API "api"
#define ID "bellglass"

/* It stays while one Firecracker gives way to the next, and only the monitor's user may open it. */
static int make_tap(void *arg, struct err *e)
{
	const struct vm *m = arg;

	if (!m->box->plan->network)
		return 0;
	AUTO_FD int tap = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
	struct ifreq request = { .ifr_name = FIRECRACKER_TAP,
				 .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };

	if (tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0 ||
	    ioctl(tap, TUNSETOWNER, (unsigned long)(m->jailer ? m->who.host.uid : 0)) < 0 ||
	    ioctl(tap, TUNSETPERSIST, 1UL) < 0)
		return err_set(e, errno, "make the guest's tap device");
	return capture_face(FIRECRACKER_TAP, e);
}

static bool is_static(const char *program)
{
	AUTO_FD int fd = open(program, O_RDONLY | O_CLOEXEC);
	AUTO_STRV struct strv needs = { 0 }, paths = { 0 };
	struct stat st;
	void *bytes = fstat(fd, &st) < 0
			      ? MAP_FAILED
			      : mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (bytes == MAP_FAILED)
		return false;
	bool script = *(const char *)bytes == '#';

	elf_needs(bytes, (size_t)st.st_size, &needs, &paths);
	munmap(bytes, (size_t)st.st_size);
	return !script && !needs.count;
}

static char *chroot_base(const struct vm *m)
{
	return xasprintf("%s-jail", m->path);
}

/* Each start gets an empty root, in which the jailer can make its devices. */
static int lay_out_chroot(void *arg, struct err *e)
{
	const struct vm *m = arg;
	AUTO_FREE char *base = chroot_base(m);
	AUTO_FREE char *path = xasprintf("%s/%s/" ID "/root", base, paths_last(m->program));
	AUTO_TREE struct tree tree = { 0 };

	if (namespaces_join(m->engine_jail.pid, "mnt", e) < 0)
		return -1;
	umount2(base, MNT_DETACH); /* The last start's. */
	if (mount("jail", base, "tmpfs", MS_NOSUID, "mode=0755") < 0)
		return err_set(e, errno, "mount a tmpfs on %s", base);
	if (file_make_dirs(AT_FDCWD, path, 0755, e) < 0)
		return -1;
	AUTO_FD int root = open(path, O_PATH | O_CLOEXEC);

	jail_add_files(m, &tree);
	tree_sort(&tree);
	return tree_open(&tree, e) < 0 ? -1 : tree_build(&tree, root, e);
}

int jailer_prepare(struct vm *m, struct err *e)
{
	struct engine_jail_spec spec = { .network = capture_mode_for(m->box->plan, CAPTURE_GUEST),
					 .set_up = make_tap,
					 .arg = m };
	AUTO_FREE char *base = chroot_base(m);

	if (m->who.privileged && is_static(m->program))
		m->jailer = launch_find_program(m->box->plan, "jailer");
	if (!m->jailer)
		return jail_monitor(m, CAPTURE_GUEST, make_tap, e);
	return file_make_dirs(AT_FDCWD, base, 0700, e) < 0
		       ? -1
		       : engine_jail_start(m->box, &spec, &m->engine_jail, e);
}

static void add_command(const struct vm *m, struct strv *argv)
{
	AUTO_FREE char *base = chroot_base(m);

	strv_add(argv, m->jailer ? m->jailer : m->program);
	if (m->jailer) {
		strv_add_all(argv, (char *[]){ "--id", ID, "--exec-file", m->program,
					       "--chroot-base-dir", base, "--uid", NULL });
		strv_addf(argv, "%u", m->who.host.uid);
		strv_add(argv, "--gid");
		strv_addf(argv, "%u", m->who.host.gid);
		strv_add(argv, "--");
	}
	strv_split(argv, "--level Error --api-sock " JAILED_DIR "/" API, " ");
}

/* Once connected the socket loses its name, so nothing else can ever reach the API. */
int jailer_launch(struct vm *m, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/" API, m->path);
	AUTO_STRV struct strv argv = { 0 };
	struct child_work lay_out = { .run = lay_out_chroot, .arg = m, .keep = (int[]){ -1 } };
	int64_t deadline = clock_ms() + m->patience_ms;

	add_command(m, &argv);
	unlinkat(m->dir, API, 0);
	if ((m->jailer && namespaces_run(&lay_out, e) < 0) ||
	    engine_jail_run(&m->engine_jail, argv.items, NULL, 0, e) < 0)
		return -1;
	for (;; coroutine_wait(-1, 0, 1)) {
		AUTO_PIDS struct pids running = { 0 };

		process_tree_descendants(m->engine_jail.pid, &running);
		if (!running.count)
			return err_set(e, 0, "Firecracker has stopped");
		m->box->subject = running.items[0];
		if ((m->control = unix_connect(path)) >= 0)
			break;
		if (!clock_left(deadline))
			return err_set(e, ETIMEDOUT, "wait for Firecracker");
	}
	unlinkat(m->dir, API, 0);
	return 0;
}
