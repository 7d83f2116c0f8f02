/* The user's corrections to what is masked in one tree. */
#pragma once

#include "base/ipc/message.h"
#include "session/policy/mask.h"

struct mask_config {
	struct strv choices; /* Globs for variables, after "+" to hide or "-" to show. */
	struct strv files;   /* Paths in the tree that are .env files too. */
	struct strv skip;    /* Globs for whole paths, as they are inside. */
	char *target;        /* The tree's path inside. */
};
LAYOUT(mask_config, FIELD(choices), FIELD(files), FIELD(skip), FIELD(target))

void mask_config_free(struct mask_config *config);

/* As mask_formats_by_name, with the user's files. Ask mask_config_skips too. */
unsigned mask_config_formats(const struct mask_config *config, const char *path);
bool mask_config_skips(const struct mask_config *config, const char *path);

/* Borrows config. */
struct mask_policy mask_config_policy(const struct mask_config *config);

/* As mask_may_hold and mask_holds_secrets. The config can only make them true. */
bool mask_config_may_hold(const struct mask_config *config, const char *path, off_t size);
bool mask_config_holds_secrets(const struct mask_config *config, const char *path,
			       const void *bytes, size_t size);
