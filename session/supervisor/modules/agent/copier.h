/*
 * The agent's own settings, copied from the user's home to the session's with their secrets masked.
 * The supervisor reads only files that this session's agent cannot write.
 */
#pragma once

#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

struct copier {
	struct mount_plan *v;
	int home; /* The session's. */
	size_t files;
	struct strv done; /* Paths below the home. */
	const char *file; /* The settings that are being copied, below the home. */
};

/* Copies what home.copy names. Settings wait in setup->carried for the broker's placeholders. */
int copier_plan(struct mount_plan *v, struct err *e);
int copier_write(struct session *s, struct err *e);

/* Where a path of the user's leads, or NULL if it is missing or may not be copied. */
char *copier_resolve(const struct copier *c, const char *path);

/* Copies a file or a folder that lies below the home. */
void copier_tree(struct copier *c, const char *below);

/* Brings in what a setting points to: each script that a command names, or else one path. */
void copier_follow(struct copier *c, const char *text, bool is_command);

/* A whole text of settings, masked. */
char *copier_mask_text(struct copier *c, const char *text);

/*
 * What takes the place of one string of the settings, or NULL if it stays. `providers` is the
 * file's table of model providers, or NULL.
 */
char *copier_mask_string(struct copier *c, const struct strv *path, const json_t *providers,
			 const char *text);
