/* A sandbox, planned as data. The session fills it in; a row applies all of it or does not start.
 */
#pragma once

#include <stdbool.h>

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
	ROLE_GUARD, /* Protects part of another mount. Reapplied by sandbox_refresh. */
	ROLE_USER,  /* Asked for with an option. */
};

struct mount {
	enum mount_kind kind;
	enum mount_role role;
	char *source; /* On the host: absolute, with no link in it. NULL for TMPFS and HIDE. */
	char *target; /* Inside. */
};

struct launch {
	char *name;      /* The session's. */
	char *workspace; /* The working directory, at the same path inside. */
	char *home;      /* $HOME inside. */
	char *scratch;   /* A private host directory for the row's files, removed at the end. */
	bool network;    /* False: no network path at all. */
	struct strv env; /* The whole environment of a row that contains. */

	/* A row adds /proc and /dev. Parents are mounted first; at one target the last wins. */
	struct mount *mounts;
	size_t mount_count, mount_room;
};

void launch_mount(struct launch *plan, enum mount_kind kind, enum mount_role role,
		  const char *source, const char *target);
void launch_free(struct launch *plan);
