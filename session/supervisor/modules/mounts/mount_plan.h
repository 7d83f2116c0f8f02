/*
 * What the sandbox sees of the host, while it is being planned. Each step adds mounts to the plan.
 */
#pragma once

#include "backends/image/image.h"
#include "session/records/project.h"
#include "session/supervisor/core/session.h"

struct mount_plan {
	struct session *session;
	struct launch *plan;
	const char *home; /* The user's real home, link-free. The private one takes its place. */
	char *homes;      /* Holds each project's private home. */
	bool new_home;    /* The session's own was made at this start. */
	struct project project;
	struct strv writable;     /* Host directories that this session's agent can change. */
	struct strv own;          /* bellglass's directories, link-free. They need not exist. */
	struct strv credentials;  /* Where the places that hold them lead, link-free. */
	struct strv programs;     /* Beside the command, those that must run inside. */
	struct strv scanned;      /* Program directories whose links have been followed. */
	struct strv environments; /* Python's virtual ones. */
	struct strv remote;       /* Mounts in which nothing may be looked up. */
	struct strv covered;      /* Files that are shown as masked copies, by each name. */
	struct dotfiles *dotfiles;
};

/*
 * Resolves an absolute path, but through no link that an agent could have made: one in a writable
 * directory, or in a project that has had a session. Such a link fails with e->code EPERM.
 * A path that leads into v->remote fails with EREMOTE.
 */
char *mount_plan_resolve(const struct mount_plan *v, const char *path, struct err *e);

/* Whether `path` inside is the host's file of that name, be it masked. */
bool mount_plan_shows(const struct mount_plan *v, const char *path);

bool mount_plan_writable(const struct mount_plan *v, const char *path);
bool mount_plan_owns(const struct mount_plan *v, const char *path);

/* Whether an agent, of this session or an earlier one, could have written a link-free path. */
bool mount_plan_exposed(const struct mount_plan *v, const char *real);

/* Whether no agent has worked in this project. Ask before home_plan. */
bool mount_plan_untouched(const struct mount_plan *v);

/*
 * Where the user has what belongs at a path in the private home. That is the same path, unless a
 * variable such as CODEX_HOME has moved it. Inside, all is in its usual place.
 */
char *mount_plan_outside(const struct mount_plan *v, const char *path);

/* Fills `credentials`. People link ~/.ssh and the like into their dotfiles, or to another disk. */
void mount_plan_find_credentials(struct mount_plan *v);

/* Whether a link-free path is, holds or lies in a place where credentials are kept. */
bool mount_plan_credential(const struct mount_plan *v, const char *real);

/* Mounts `real` at its own path, and also at `spelled` if that leads there by a link not shown. */
void mount_plan_bind(struct mount_plan *v, enum mount_kind kind, enum mount_role role,
		     const char *real, const char *spelled);

/*
 * Shows a path that the user did not name, read-only, unless it is missing or could hold
 * credentials. Returns it resolved if it can now be seen, else NULL.
 */
char *mount_plan_offer(struct mount_plan *v, enum mount_role role, const char *path);

/* Writes a file for this session and shows it, read-only, at target. */
int mount_plan_write(struct mount_plan *v, const char *target, const char *text, struct err *e);

/* Whether a session with these settings has a home of its own, and not its project's. */
bool home_is_own(const struct settings *settings);

/* Whether that home starts as a copy of the project's, and making it so, once the rest is planned.
 */
bool home_starts_from_project(const struct settings *settings);
void home_start(struct mount_plan *v, int project, int own);

/* Whether what is put at this path in the private home would be seen there. */
bool home_has_room(const struct mount_plan *v, const char *path);

/* The steps, in the order that they run. */
int rootfs_plan(struct mount_plan *v, struct image *image, struct err *e);
int system_plan(struct mount_plan *v, struct err *e);
int home_plan(struct mount_plan *v, struct err *e);
void repository_plan(struct mount_plan *v);
void toolchain_plan(struct mount_plan *v);
void pointers_plan(struct mount_plan *v, struct strv *folders); /* Adds program directories. */
int pointers_check(struct mount_plan *v, struct err *e);
void home_show(struct mount_plan *v);
int home_keep(struct mount_plan *v, struct err *e);
int hide_plan(struct mount_plan *v, struct err *e);
void system_yield(struct mount_plan *v);
int home_clear_way(struct mount_plan *v, struct err *e);
