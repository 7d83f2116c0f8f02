/*
 * Carrying the user's configuration in. A file arrives masked, as a copy that this session alone
 * has and may write. The private home holds only a link to it, so no later session loads it.
 */
#pragma once

#include "session/policy/mask.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

#define DOTFILES_FOLDER "/run/bellglass/config"

/* A command with a password in it that masking does not see, as a pattern for fnmatch. */
#define DOTFILES_SSHPASS "*sshpass*[ \t]-p*"

/* The first and the last step of planning. dotfiles_open comes before the private home is made. */
int dotfiles_open(struct mount_plan *v, struct err *e);
void dotfiles_report(struct mount_plan *v);

/* Tells the broker of the masked values. */
void dotfiles_offer(struct dotfiles *c);

/* Removes the copies. Accepts NULL. */
void dotfiles_free(struct dotfiles *c);

/* Says that something is not inside: once for a project, and then in `doctor`. */
PRINTF(2, 3) void dotfiles_miss(struct mount_plan *v, const char *fmt, ...);

/* A path as a config spells it, with "~/" or "$HOME/" filled in. NULL if it is relative. */
char *dotfiles_expand(const struct mount_plan *v, const char *path);

/* Whether the user has hidden this link-free path. */
bool dotfiles_hidden(const struct mount_plan *v, const char *real);

/* A file's text and its link-free path, both to be freed. NULL if it is absent or is refused. */
char *dotfiles_read(struct mount_plan *v, const char *path, char **real);

/* The text with a placeholder for each secret. `formats` is as for mask_find. */
char *dotfiles_mask(struct mount_plan *v, const char *path, unsigned formats, const char *text);

/* Writes a copy into DOTFILES_FOLDER. Returns its path inside, to be freed. */
char *dotfiles_put(struct mount_plan *v, const char *name, const char *text, struct err *e);

/* Makes a path below the home lead to a copy. With a NULL text, the file starts absent. */
int dotfiles_link(struct mount_plan *v, const char *below, const char *text, struct err *e);

/*
 * Whether to follow a pointer that lies in the project, where agents write. It is followed only if
 * it was there before the project's first session.
 */
bool dotfiles_predates(struct mount_plan *v, const char *pointer);

/*
 * dotfiles_follow.c: show, read-only, what a setting in the file `origin` names: a path, or the
 * programs in a command. Both come before toolchain_plan. dotfiles_path returns whether it is
 * shown.
 */
bool dotfiles_path(struct mount_plan *v, const char *origin, const char *key, const char *value);
void dotfiles_command(struct mount_plan *v, const char *origin, const char *command);

/* Its mode alone does not tell: people make keys 0700, and on a Windows drive all files are. */
bool dotfiles_is_program(const char *path);

enum wariness {
	IN_CODE,     /* `token = read_token()` is no secret, and nor is a checksum. */
	IN_SETTINGS, /* A secret's name is enough, but not in a rule such as Bash(TOKEN=*). */
	IN_SECRETS,  /* So is a random look. */
};

/* dotfiles_blot.c: mask bytes in place, and return whether they held a secret. */
bool dotfiles_blot(unsigned formats, char *bytes, size_t size, enum wariness wariness);
bool dotfiles_blot_file(const char *path, char *bytes, size_t size);
void dotfiles_blot_value(const struct mask_found *found, const struct mask_value *v, char *bytes);

enum dotfiles_origin {
	DOTFILES_WRITTEN,   /* By the user: any file may hold a secret. */
	DOTFILES_INSTALLED, /* Other people's: only a file with a secret name does. */
};

/*
 * dotfiles_cover.c: mount_plan_offer, with the secrets below `path` masked. Unless `inside` is
 * NULL, it is shown at that place in the home too.
 */
char *dotfiles_show(struct mount_plan *v, enum mount_role role, const char *path,
		    const char *inside, enum dotfiles_origin origin);

/* Whether a folder's name says that it has other people's packages, which are not searched. */
bool dotfiles_is_packages(const char *name);
