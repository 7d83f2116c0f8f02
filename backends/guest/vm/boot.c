/* From a bare kernel to a connection with the host. */
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <linux/vm_sockets.h>

#include "backends/guest/vm/vm_init.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

enum { DEVICE_MS = 20000, PAUSE_MS = 2 };

int boot_make_dirs(const char *path, struct err *e)
{
	AUTO_FREE char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path));

	if (access(path, F_OK) == 0)
		return 0;
	if (*parent && boot_make_dirs(parent, e) < 0)
		return -1;
	return mkdir(path, 0755) < 0 && errno != EEXIST ? err_set(e, errno, "make %s", path) : 0;
}

int boot_write(const char *path, const char *text, struct err *e)
{
	AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	return fd < 0 || fd_write_all(fd, text, strlen(text)) < 0
		       ? err_set(e, errno, "write %s", path)
		       : 0;
}

int boot_mount(const char *type, const char *source, const char *target, unsigned long flags,
	       const char *options, struct err *e)
{
	if (boot_make_dirs(target, e) < 0)
		return -1;
	if (mount(source, target, type, flags, options) == 0)
		return 0;
	if (errno == ENODEV)
		return err_set(e, 0, "its kernel has no %s; choose another with --kernel", type);
	return err_set(e, errno, "mount %s (%s) on %s", source, type, target);
}

/* A driver that does not load is missed later, by whatever needs it. */
static void load_modules(void)
{
	glob_t found;

	if (glob("/modules/*", 0, NULL, &found) != 0)
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		AUTO_FD int fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);

		syscall(SYS_finit_module, fd, "", 0);
		unlink(found.gl_pathv[i]);
	}
	globfree(&found);
}

int boot_kernel(struct err *e)
{
	struct err ignored;

	if (boot_mount("devtmpfs", "dev", "/dev", 0, NULL, e) < 0 ||
	    boot_mount("proc", "proc", "/proc", 0, NULL, e) < 0 ||
	    boot_mount("sysfs", "sys", "/sys", 0, NULL, e) < 0 ||
	    boot_mount("cgroup2", "cgroup", "/cgroup", 0, NULL, e) < 0)
		return -1;
	load_modules();
	boot_write("/proc/sys/fs/inotify/max_user_watches", "4194304", &ignored);
	boot_write("/proc/sys/fs/inotify/max_queued_events", "262144", &ignored);
	boot_write("/proc/sys/net/ipv6/conf/default/accept_dad", "0", &ignored);
	return 0;
}

/* Until it can be written to, a port reads as if the host had gone. */
static int open_port(enum channel_number which)
{
	AUTO_FREE char *pattern = xasprintf("/dev/vport*p%d", which);
	AUTO_FD int fd = -1;
	glob_t found;

	errno = ENODEV;
	if (glob(pattern, 0, NULL, &found) != 0)
		return -1;
	fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
	globfree(&found);
	while (fd >= 0 && !(fd_wait(fd, POLLOUT, -1) & POLLOUT))
		poll(NULL, 0, PAUSE_MS);
	return fd_take(&fd);
}

static int open_vsock(enum channel_number which)
{
	AUTO_FD int sock = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_vm to = { .svm_family = AF_VSOCK,
				  .svm_cid = VMADDR_CID_HOST,
				  .svm_port = which };

	if (sock < 0 || connect(sock, (struct sockaddr *)&to, sizeof to) < 0)
		return -1;
	return fd_take(&sock);
}

int boot_connect(enum transport by, enum channel_number which, struct err *e)
{
	for (int64_t deadline = clock_ms() + DEVICE_MS;; poll(NULL, 0, PAUSE_MS)) {
		int fd = by == BY_SERIAL ? open_port(which) : open_vsock(which);

		if (fd >= 0)
			return fd;
		if (!clock_left(deadline))
			return err_set(e, errno,
				       "its kernel gave no %s; choose another with --kernel",
				       by == BY_SERIAL ? "virtio-serial port" : "vsock");
	}
}

/* Neither end of a channel ever stops reading for long, so a write may block. */
static bool pass(const struct pollfd *from, int to)
{
	char bytes[32 << 10];

	if (!from->revents)
		return true;
	ssize_t n = read(from->fd, bytes, sizeof bytes);

	if (n > 0)
		fd_write_all(to, bytes, (size_t)n);
	return n > 0;
}

void boot_relay(int sock)
{
	struct err e;

	for (int host; (host = boot_connect(BY_VSOCK, PORT_GUEST_CHANNEL, &e)) >= 0; close(host)) {
		struct pollfd ends[] = { { host, POLLIN, 0 }, { sock, POLLIN, 0 } };

		while (poll(ends, COUNT(ends), -1) > 0 && pass(&ends[0], sock))
			if (!pass(&ends[1], host))
				return;
	}
}
