/* Unix stream sockets in the filesystem, at paths of any length. These fail with -1 and errno. */
#pragma once

/* The socket is non-blocking and its owner's alone. Whatever was at path is replaced. */
int unix_listen(const char *path);
int unix_connect(const char *path);
/* Never waits, nor does its socket. Fails with EAGAIN while the listener's queue is full. */
int unix_try_connect(const char *path);
