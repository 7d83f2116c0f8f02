/*
 * What the supervisor and the guest init say to each other, as frames on a link. Numbers are
 * big-endian and four bytes wide unless marked; a field is such a length and then that many bytes.
 * The host trusts none of it.
 */
#pragma once

enum { GUEST_VERSION = 1, GUEST_LOOK_MAX = 1 << 20 };

enum frame_type {
	/* The link's own. The id is a stream's. */
	FRAME_DATA = 1,
	FRAME_CREDIT, /* How many bytes have been delivered. */
	FRAME_END,    /* The sender has no more data. */
	FRAME_STOP,   /* The sender can deliver no more. */

	/* Requests from the host. Each gets a FRAME_REPLY with its id: an errno, then the rest. */
	/*
	 * Version; fields with two seccomp filters for tasks, either of which may be empty. A task
	 * gets the second, which notifies, and if that cannot be loaded the first.
	 */
	FRAME_HELLO,
	FRAME_LOOK, /* Any number of (look, field). Reply: as many of (errno, field). */
	/*
	 * Terminal (0 or 1), rows, columns; a field with the directory; a count and fields for the
	 * arguments, then for the environment. The id becomes the task's. Reply: whether it was
	 * exec that failed; the terminal or three pipes, then the second filter's listener.
	 */
	FRAME_SPAWN,
	FRAME_DIAL,   /* A loopback port. Reply: the socket. */
	FRAME_LISTEN, /* A loopback port, or a larger number and a field with a socket's path. */
	FRAME_HUSH,   /* After the reply the guest is silent, and so can be saved. */
	FRAME_WAKE,   /* Ends the silence. */
	/*
	 * Ends it in a restored guest: what link_describe gives, then a count and the host's tasks.
	 * Reply: the same from the guest. Each side drops what the other does not have.
	 */
	FRAME_REJOIN,

	/* From the host, with no reply. The id is a task's, or a port. */
	FRAME_RESIZE, /* Rows, columns. */
	FRAME_SIGNAL, /* Its number. */
	FRAME_UNLISTEN,
	FRAME_REPLAY, /* Any number of (served, field with a path): see backends/sandbox/replay.h.
		       */

	/* From the guest. */
	FRAME_REPLY,
	FRAME_EXITED,   /* The id is a task's. Its status, as a shell gives it. */
	FRAME_ACCEPTED, /* The id is FRAME_LISTEN's number. The socket. */
};

/* What FRAME_LOOK can ask. The field is a path unless it says otherwise. */
enum look {
	LOOK_READ,      /* The start of a file. */
	LOOK_LINK,      /* A link's text. */
	LOOK_MARK,      /* What mark_of gives. */
	LOOK_WRITABLE,  /* Nothing but the errno. */
	LOOK_CONNECT,   /* A loopback port in decimal. Nothing but the errno. */
	LOOK_ROUTE,     /* No field. Whether there is a route to the internet; no packet is sent. */
	LOOK_CALLS,     /* No field. A line "NAME ERRNO" for each dangerous system call. */
	LOOK_PROCESSES, /* No field. How many there are, in decimal. */
	LOOK_FAMILY,    /* No field. For each of the sandbox's: pid, parent, kB, a field with its
			   words. */
	LOOK_OPEN,     /* For each file in use below it: a pid, and fields with program and path. */
	LOOK_OWNER,    /* A socket's inode in decimal. The pid of a holder, in decimal. */
	LOOK_UNLINKED, /* No field. The name of a deleted file in use that is not in memory, if any.
			*/
};
