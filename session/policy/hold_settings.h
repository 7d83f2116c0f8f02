/* What a git setting can make the host do. Whatever is not known to be harmless is held. */
#pragma once

#include "base/gitconfig.h"

enum hold_setting {
	HOLD_RUNS, /* It may name a program, or loosen a protection. */
	HOLD_HARMLESS,
	HOLD_TAME,     /* Harmless with this value, which may override one that is not. */
	HOLD_REMOTE,   /* Harmless, but for where hold_settings_local_path leads. */
	HOLD_WORKTREE, /* Harmless, but for where its path leads. */

	/* These are held, and so is what their paths lead to. */
	HOLD_INCLUDE,
	HOLD_HOOKS,
	HOLD_TEMPLATE,
	HOLD_MONITOR,
};

enum hold_setting hold_settings_judge(const struct gitconfig_entry *entry);

/* The path that a remote's URL names on this machine, to be freed; or NULL. */
char *hold_settings_local_path(const char *url);

/* Whether git has a merge strategy of that name. It runs any other as a program. */
bool hold_settings_own_strategy(const char *name);

/* Config text with only those of a file's settings that lead to other files. To be freed. */
char *hold_settings_leads(const char *bytes, size_t size);
