/*
 * A sandbox, planned as data. The session fills it in; a row applies all of it or does not start.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/strv.h"

enum mount_kind {
	MOUNT_RO,    /* source, read-only. */
	MOUNT_RW,    /* source, writable. A row adds nosuid and nodev to both. */
	MOUNT_TMPFS, /* An empty writable directory that ends with the session. */
	MOUNT_HIDE,  /* Masks what is at target. Nothing is made if nothing is there. */
	MOUNT_LINK,  /* A symbolic link whose text is source. */
};

/* Why a mount is there, so that a row with a root filesystem of its own can choose among them. */
enum mount_role {
	ROLE_SYSTEM,    /* The host's /usr, /etc and the like. An image replaces these. */
	ROLE_TOOLCHAIN, /* The user's programs. */
	ROLE_SESSION,   /* Made for this session: /tmp, /etc/hosts, the CA bundle. */
	ROLE_HOME,      /* The private home, and what is shown in it. */
	ROLE_WORKSPACE,
	ROLE_HIDDEN, /* Hides part of another mount. */
	ROLE_USER,   /* Asked for with an option. */
};

struct mount {
	enum mount_kind kind;
	enum mount_role role;
	char *source; /* On the host: absolute, with no link in it. NULL for TMPFS and HIDE. */
	char *target; /* Inside. */

	/*
	 * -1, or a datagram socket to a file server, which then stands in for source. The row
	 * mounts a FUSE filesystem and sends a struct mount_served with its device.
	 */
	int server;
};

struct mount_served {
	uint32_t uid, gid; /* Whom the files must appear to belong to. */
};

/* The mtime with which the guest raises an event for a host's edit: see backends/sandbox/replay.h.
 */
enum { REPLAY_SECONDS = 31415926 };

/* Boundaries that the user has removed on purpose. */
enum weaken {
	WEAKEN_HOST_NETWORK = 1,
	WEAKEN_HOME = 2,
	WEAKEN_DOCKER_SOCKET = 4,
	WEAKEN_HOST_PID = 8,
	WEAKEN_PRIVILEGED = 16,
	WEAKEN_WORKSPACE = 32,
	WEAKEN_NESTING = 64,
};

struct account {
	uid_t uid;
	gid_t gid;
};

/* Zero is no limit. */
struct limits {
	int64_t memory;     /* Bytes. */
	int64_t millicores; /* Thousandths of a CPU. */
	int64_t pids;
	int64_t io; /* Bytes a second, each way, on the workspace's disk. */
};

/* A directory on the host in which the writable layer over an image lasts. */
/* Where a virtual machine is shown lower/, and upper/ with the archive that its VM init keeps. */
#define VM_LAYER "/run/bellglass/layer"

struct kept_layer {
	char *path;  /* Holds lower/, upper/ and work/. */
	int readers; /* A lock on lower/. */
	int writer;  /* A lock on upper/; or -1, and then this session's writes are not kept. */
	bool alone;  /* `readers` is exclusive, until upper/ has been merged into lower/. */
};

/* For what `limits` leaves open. They take no cgroup. Zero is no limit. */
struct default_limits {
	int64_t memory, pids;
	int64_t tmpfs;      /* The size of each. */
	int64_t disk_floor; /* See launch_disk_floor. */
};

enum { DISK_FLOOR_BY_SIZE = -1 };

/* How many bytes of a filesystem of this size the sandbox must leave free. */
static inline int64_t launch_disk_floor(int64_t setting, int64_t size)
{
	if (setting != DISK_FLOOR_BY_SIZE)
		return setting;
	return size / 50 < 1 << 30 ? size / 50 : 1 << 30;
}

/* The PATH of a sandbox that is given no other. */
#define LAUNCH_USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct launch {
	char *name;      /* The session's. */
	char *workspace; /* The working directory, at the same path inside. */
	char *home;      /* $HOME inside. */
	char *scratch;   /* A private host directory for the row's files, removed at the end. */
	bool network;    /* False: no network path at all. */
	struct strv env; /* The whole environment of a row that contains. */

	char *image;    /* A directory with a root filesystem, or NULL for the host's. */
	char *image_id; /* A digest of it, for caches; NULL for a plain directory. */
	const struct kept_layer *layer;   /* Borrowed. NULL: the layer ends with the session. */
	const struct vm_options *machine; /* For a row that boots one. Borrowed; may be NULL. */
	const struct pod_options *pod;    /* Likewise, for a row whose sandbox is one. */
	struct saved *saved; /* Borrowed. If set, the sandbox goes on from that memory. */
	struct limits limits;
	struct default_limits defaults;
	unsigned weaken;
	const char *transport; /* How the guard carries the workspace; NULL if there is none. */

	/* A row adds /proc and /dev. Parents are mounted first; at one target the last wins. */
	struct mount *mounts;
	size_t mount_count, mount_room;
};

void launch_mount(struct launch *plan, enum mount_kind kind, enum mount_role role,
		  const char *source, const char *target);
void launch_unmount(struct launch *plan, size_t index);
/* The mount that decides what is at `path` inside, or NULL. */
const struct mount *launch_mount_over(const struct launch *plan, const char *path);
bool launch_is_bind(const struct mount *m);
/* Where `path` appears inside by way of mount number `index`, or NULL if it does not. */
char *launch_seen_at(const struct launch *plan, size_t index, const char *path);
/* Hides a link-free path of the host's wherever it would be seen. */
void launch_hide(struct launch *plan, const char *path);

/* The device that a row has sent to a file server, which stays in the queue. Fails with errno. */
int launch_peek_served(int sock, struct mount_served *out);

/* Adds the host paths that a sandbox of this plan can change. plan may be NULL. */
void launch_writable(const struct launch *plan, struct strv *out);

/*
 * Whether the sandbox can write a directory of the user's with no guard in front. If not, no setuid
 * file or capability of its making is within anyone's reach: the guard drops them, and the private
 * home and the layer lie in a directory that is closed to others.
 */
bool launch_writes_unguarded(const struct launch *plan);

/* A host program that no sandbox of this plan could have written, or NULL. plan may be NULL. */
char *launch_find_program(const struct launch *plan, const char *name);
/* The same, with an error that names the Debian package to install. */
char *launch_need_program(const struct launch *plan, const char *name, const char *package,
			  struct err *e);
/* The host's file that a task's command stands for with that PATH, or NULL. It is never run. */
char *launch_find_command(const struct launch *plan, const char *name, const char *search);

/* The path, free of links if it exists, at which the caller's Docker listens. To be freed. */
char *launch_docker_socket(void);

/* Where a session's private home lies on the host, or NULL if the plan has none. Borrowed. */
const char *home_source(const struct launch *plan);
