/*
 * Before Linux 5.19, Landlock fails every rename and link from one directory to another with EXDEV.
 * There a jail that may write gets a mover: a child outside Landlock, which does those two things
 * and nothing else, and only if both ends lie in the jail's writable paths.
 *
 * jail_move.c stands in for libc's rename, link and their kin. So libraries are served too, and no
 * caller has to know.
 */
#pragma once

#include <fcntl.h>
#include <limits.h>

#include "base/jail.h"

/* The only flags with which a mover opens anything, once it is confined. */
#define JAIL_MOVER_OPEN (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/*
 * Comes with two descriptors, and is answered by an errno value. A link's first is the file itself.
 * Each of the others is the directory that holds the name.
 */
struct jail_move {
	unsigned is_link, flags;
	char from[NAME_MAX + 1], to[NAME_MAX + 1];
};

/* Returns the socket to a new mover, once that has called `confine`. It dies with this process. */
int jail_mover_start(const struct jail *jail, int (*confine)(const struct jail *, struct err *),
		     struct err *e);

/* From now on, this process asks the mover whenever the kernel says EXDEV. Takes the socket. */
void jail_move_through(int sock);
