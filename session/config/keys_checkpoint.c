/* The keys of checkpoints. */
#include <string.h>

#include "session/config/schema.h"

static int check_glob(const char *glob, struct err *e)
{
	AUTO_STRV struct strv parts = { 0 };

	strv_split(&parts, glob, "/");
	if (!parts.count || strv_has(&parts, "..") ||
	    strcmp(parts.items[parts.count - 1], ".") == 0)
		return err_set(e, 0,
			       "'%s' names nothing in the workspace; write a glob such as "
			       "'*.log' or 'data/raw'",
			       glob);
	return 0;
}

const struct setting_spec checkpoint_keys[] = {
	{ "checkpoint.skip", "skip", "GLOB", "Leave these paths out of checkpoints", SETTING_TEXT,
	  .many = true, .check = check_glob },
	{ "checkpoint.cover", "cover", "GLOB",
	  "Take these paths into checkpoints, caches and large "
	  "files too",
	  SETTING_TEXT, .many = true, .check = check_glob },
	{ "checkpoint.staged", "staged", NULL,
	  "Give the agent a copy of the workspace; `apply` brings its changes over",
	  .type = SETTING_BOOL },
	{ "checkpoint.share", NULL, "auto|always|never",
	  "Let a staged session share unchanged files; auto copies a small tree",
	  .fallback = "auto" },
	{ "checkpoint.max-file", NULL, "SIZE", "Leave larger files out of checkpoints",
	  SETTING_SIZE, .fallback = "100M" },
	{ "checkpoint.prompts", NULL, NULL, "Take a checkpoint whenever you submit a prompt",
	  SETTING_BOOL, .fallback = "true" },
	{ "checkpoint.quiet", NULL, "TIME",
	  "Take one when files have rested this long; 0 for never", SETTING_TIME,
	  .fallback = "15s" },
	{ "checkpoint.timeout", NULL, "TIME",
	  "The longest wait for the store, and the longest freeze", SETTING_TIME,
	  .fallback = "2m" },
	{ "checkpoint.keep", NULL, "TIME",
	  "How long automatic checkpoints and ended sessions' are kept", SETTING_TIME,
	  .fallback = "30d" },
	{ "checkpoint.max-store", NULL, "SIZE",
	  "Past this size, a workspace's oldest of those go sooner", SETTING_SIZE,
	  .fallback = "5G" },
	{ 0 },
};
