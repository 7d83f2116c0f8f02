#include "base/unix.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"

/* An address holds 108 bytes, so it names the socket through a descriptor for its directory. */
static int address_of(const char *path, struct sockaddr_un *address)
{
	AUTO_FREE char *parent = paths_parent(path);
	AUTO_FD int dir = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0)
		return -1;
	address->sun_family = AF_UNIX;
	int len = snprintf(address->sun_path, sizeof address->sun_path, "/proc/self/fd/%d/%s", dir,
			   paths_last(path));
	if ((size_t)len >= sizeof address->sun_path) {
		errno = ENAMETOOLONG;
		return -1;
	}
	return fd_take(&dir);
}

int unix_listen(const char *path)
{
	struct sockaddr_un address = { 0 };
	AUTO_FD int dir = address_of(path, &address);
	AUTO_FD int sock =
		dir < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (sock < 0)
		return -1;
	unlinkat(dir, paths_last(path), 0);
	/* bind gives the file the socket's own mode, so it is never open to others. */
	if (fchmod(sock, 0600) < 0 || bind(sock, (struct sockaddr *)&address, sizeof address) < 0 ||
	    listen(sock, SOMAXCONN) < 0)
		return -1;
	return fd_take(&sock);
}

static int connect_with(const char *path, int flags)
{
	struct sockaddr_un address = { 0 };
	AUTO_FD int dir = address_of(path, &address);
	AUTO_FD int sock = dir < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);

	if (sock < 0 || connect(sock, (struct sockaddr *)&address, sizeof address) < 0)
		return -1;
	return fd_take(&sock);
}

int unix_connect(const char *path)
{
	return connect_with(path, 0);
}

int unix_try_connect(const char *path)
{
	return connect_with(path, SOCK_NONBLOCK);
}
