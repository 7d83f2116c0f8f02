/*
 * A git that is running on the host goes on using what it has found: a shell reads a hook as it
 * goes, and a commit runs post-commit from the directory that the config named at its start. So
 * what the agent takes out of git's way stays guarded for a while.
 */
#pragma once

#include "session/guard/holds/hold_lookup.h"

struct hold_recent {
	struct dict files;    /* By hold_lookup_version: until when no write to it is allowed. */
	struct dict nameless; /* The same, for once it has been deleted. */
	struct dict sites;    /* By a made-up site: until when, and its table of leads. */
	int64_t prune_due;
};

/*
 * A version of a file has ceased to be git's, or may at any time. Only if the agent has `displaced`
 * it is it guarded under a name too, because a deleted file's inode soon goes to another.
 */
void hold_recent_add_file(struct hold_recent *r, const char *version, bool program, bool displaced);
bool hold_recent_has_file(const struct hold_recent *r, const struct stat *st);

/* Takes from `before` the leads that a site has lost. Adds their made-up site to `dirty`. */
void hold_recent_add_leads(struct hold_recent *r, const char *site, struct dict *before,
			   const struct dict *now, struct dict *dirty);
bool hold_recent_is_site(const char *site);

/* Forgets what is old, and adds the made-up sites that thereby end to `ended`, as keys. */
void hold_recent_prune(struct hold_recent *r, int64_t now, struct dict *ended);
