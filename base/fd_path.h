/* A path by which the file behind a descriptor, even an O_PATH one, can be opened or changed. */
#pragma once

#include <stdio.h>

struct fd_path {
	char text[32];
};

static inline struct fd_path fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
	return path;
}
